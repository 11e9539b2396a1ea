import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import { request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect } from 'node:tls';
import { cluster } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

export interface ApiProxy {
  kubeconfig: string;
  /** What the API server has sent on watches. */
  watched: string;
  /** `silent` keeps watches open and passes nothing on. `expired` has them ask for a version that is long gone. */
  setWatches(mode: 'sound' | 'silent' | 'expired'): void;
}

/** Stands between an agent and the rig's API server, and spoils its watches. */
export async function startApiProxy(scope: Scope): Promise<ApiProxy> {
  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  const real = config.clusters[0].cluster;
  const ca = readFileSync(real['certificate-authority']);
  const watches = new Set<ServerResponse>();
  let mode = 'sound';

  const server = createServer((incoming, outgoing) => {
    const url = new URL(real.server + incoming.url);
    const isWatch = url.searchParams.has('watch');
    if (isWatch && mode === 'expired') url.searchParams.set('resourceVersion', '1');
    if (isWatch) watches.add(outgoing);
    const headers = { ...incoming.headers, host: url.host };
    const onward = request(url, { method: incoming.method, headers, ca }, (answer) => {
      outgoing.writeHead(answer.statusCode ?? 502).flushHeaders();
      answer.on('error', () => outgoing.destroy()).on('end', () => outgoing.end());
      answer.on('data', (chunk: Buffer) => {
        if (isWatch) proxy.watched += chunk.toString();
        if (!isWatch || mode !== 'silent') outgoing.write(chunk);
      });
    }).on('error', () => outgoing.destroy());
    outgoing.on('close', () => {
      watches.delete(outgoing);
      if (!outgoing.writableFinished) onward.destroy();
    });
    incoming.pipe(onward);
  }).listen(0, '127.0.0.1');
  // `exec` and `attach` are WebSockets.
  server.on('upgrade', ({ method, url, headers }, client) => {
    const { hostname, port } = new URL(real.server);
    const onward = connect({ host: hostname, port: Number(port), ca });
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${String(value)}`);
    onward.write([`${method} ${url} HTTP/1.1`, ...lines, '', ''].join('\r\n'));
    pipeline(client, onward, client, () => client.destroy());
  });
  scope.defer(() => server.close().closeAllConnections());
  await once(server, 'listening');

  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  config.clusters[0].cluster = { server: address, 'insecure-skip-tls-verify': true };
  const proxy: ApiProxy = {
    kubeconfig: join(tempDir(scope, { kubeconfig: JSON.stringify(config) }), 'kubeconfig'),
    watched: '',
    setWatches(next) {
      mode = next;
      if (next !== 'silent') for (const watch of watches) watch.destroy();
    },
  };
  return proxy;
}
