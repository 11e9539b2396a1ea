import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { type KubernetesOptions, kubernetesRuntime } from '../../../adapters/runtimes/kubernetes/index.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

export interface ApiRequest {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingMessage['headers'];
  readonly body: any;
  readonly at: number;
}

/** Gives nothing to leave the request to the usual answers. */
type Answer = (request: ApiRequest, response: ServerResponse) => unknown;

/** An API server for answers that the real one does not give on demand. It holds nothing, and accepts anything. */
export async function startStandIn(scope: Scope, answer: Answer = () => undefined) {
  const requests: ApiRequest[] = [];
  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', headers } = incoming;
    const body = method === 'GET' ? undefined : await json(incoming);
    const request = {
      method,
      headers,
      body,
      url: new URL(incoming.url ?? '', 'http://api'),
      at: performance.now(),
    };
    requests.push(request);
    if (answer(request, response)) return;
    if (method !== 'GET') response.end(JSON.stringify(body));
    else if (request.url.searchParams.has('limit')) response.end('{"items": [], "metadata": {}}');
    else response.writeHead(404).end();
  }
  const server = createServer((incoming, response) => void serve(incoming, response)).listen(0, '127.0.0.1');
  scope.defer(() => server.close().closeAllConnections());
  await once(server, 'listening');

  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cluster = { server: `http://${address}`, 'insecure-skip-tls-verify': true };
  const config = {
    clusters: [{ name: 'c', cluster }],
    contexts: [{ name: 'c', context: { cluster: 'c' } }],
    'current-context': 'c',
  };
  const folder = tempDir(scope, { config: JSON.stringify(config) });
  function open(options: Partial<KubernetesOptions> = {}) {
    const usual = { agentName: 'a', stateFolder: folder, stopGraceMs: 0, kubeconfig: `${folder}/config` };
    const runtime = kubernetesRuntime({ ...usual, ...options });
    scope.defer(() => runtime.close());
    return runtime;
  }
  const pods = () =>
    requests
      .filter(({ method, url }) => method === 'POST' && url.pathname.endsWith('/pods'))
      .map(({ body }) => body);
  return { server, cluster, requests, pods, open };
}
