import { once } from 'node:events';
import http from 'node:http';
import type net from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Scope } from '../suite.ts';

export async function listen(scope: Scope, server: net.Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => server.close());
  const address = { host: '127.0.0.1', port: (server.address() as net.AddressInfo).port };
  return { address, url: `http://127.0.0.1:${address.port}` };
}

export async function serve(scope: Scope, answer: (response: http.ServerResponse, path: string) => unknown) {
  const seen: { method?: string; url?: string; headers: http.IncomingHttpHeaders; body: Buffer }[] = [];
  const server = http.createServer((request, response) => {
    const { method, url = '', headers } = request;
    void buffer(request).then((body) => {
      seen.push({ method, url, headers, body });
      answer(response, url);
    });
  });
  scope.defer(() => server.closeAllConnections());
  return { seen, ...(await listen(scope, server)) };
}
