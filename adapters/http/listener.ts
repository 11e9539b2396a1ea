import { once } from 'node:events';
import { type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse, STATUS_CODES } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import type { AgentIngress } from '../../actors/ports/agent.ts';
import type { Address } from '../../actors/ports/runtime.ts';
import type { Site } from '../../actors/ports/site.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { OutputAddress, TaskAddress } from '../../machines/pipelines/values/value.ts';
import { foreignness, hasToken, isLoopback } from './access.ts';
import { takeDrop } from './drop.ts';
import { closeServer, discardRest, type Exchange, patientServer, Stalled, TooLarge } from './exchange.ts';
import { forwardToken } from './forward/token.ts';
import { BadGateway, proxyRequest, proxyWebSocket, type Upstream, upstreamPath } from './proxy.ts';
import { serveSite } from './site.ts';

/** Each holds a socket, a file and its buffers. */
const MOST_UPLOADS = 256;
const STALL_MS = 60_000;

export interface ListenerOptions extends Address {
  readonly token: string;
  readonly allowedHosts: readonly string[];
  readonly maxUploadBytes: number;
  /** How long the sender of a body may be silent. */
  readonly stallMs?: number;
  readonly site?: Site;
  /** In Prometheus' text format. */
  readonly metrics?: () => Promise<string>;
  /** What the agent needs and cannot reach. */
  readonly unreachable?: () => string[];
}

export interface HttpListener {
  readonly url: string;
  /** The site's first page for a browser on this machine, with the token. */
  readonly siteUrl: string;
  close(): Promise<void>;
}

class Denied extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: OutgoingHttpHeaders = {},
  ) {
    super(message);
  }
}

const STATUSES = [
  [TooLarge, 413],
  [Stalled, 408],
  [NotFound, 404],
  [Refused, 400],
  [BadGateway, 502],
  [Unavailable, 503],
] as const;

function statusOf(error: unknown): number {
  if (error instanceof Denied) return error.status;
  return STATUSES.find(([kind]) => error instanceof kind)?.[1] ?? 500;
}

type Target =
  | { readonly kind: 'health' | 'metrics' | 'unknown' }
  | { readonly kind: 'forward'; readonly to: OutputAddress }
  | { readonly kind: 'site'; readonly site: Site; readonly url: URL }
  | { readonly kind: 'drop' | 'route'; readonly to: TaskAddress; readonly rest: string };

function targetOf(url = '', site?: Site): Target {
  if (/^\/healthz(\?|$)/.test(url)) return { kind: 'health' };
  if (/^\/metrics(\?|$)/.test(url)) return { kind: 'metrics' };
  const to = /^\/forward\/(?<pipeline>[\w.-]+)\/(?<task>[\w-]+)\/(?<output>[\w-]+)$/.exec(url)?.groups;
  if (to) return { kind: 'forward', to: to as Record<keyof OutputAddress, string> };
  if (site?.tokenFor(url.replace(/\?.*/s, '')))
    return { kind: 'site', site, url: new URL(url, 'http://agent') };
  const [, kind, pipeline = '', task = '', rest = ''] =
    /^\/(drop|route)\/([^/?]+)\/([^/?]+)(.*)$/.exec(url) ?? [];
  if (kind !== 'route' && !(kind === 'drop' && /^\/?(\?|$)/.test(rest))) return { kind: 'unknown' };
  try {
    return { kind, to: { pipeline: decodeURIComponent(pipeline), task: decodeURIComponent(task) }, rest };
  } catch {
    throw new Refused('the path is not validly percent-encoded');
  }
}

function sendJson(
  response: ServerResponse,
  status: number,
  body: unknown,
  headers: OutgoingHttpHeaders = {},
): void {
  const text = `${JSON.stringify(body)}\n`;
  response.writeHead(status, {
    'content-type': 'application/json',
    'content-length': Buffer.byteLength(text),
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
    ...headers,
  });
  if (response.req.complete) return void response.end(text);
  // The answer is whole without its end, at which Node would close a connection that is not to be kept.
  response.write(text);
  void discardRest(response.req).then(() => response.end());
}

/** For a person who has opened the address in a browser. */
function sendToReader(response: ServerResponse, { status, message, headers }: Denied): void {
  const cause = status === 401 ? 'The token is missing, or is not that of this agent' : 'Troupe refuses this';
  response.writeHead(status, {
    'content-type': 'text/plain; charset=utf-8',
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
    ...headers,
  });
  response.end(`${cause}: ${message}.\n`);
}

function allowOnly(request: IncomingMessage, ...methods: string[]): void {
  if (!methods.includes(request.method ?? ''))
    throw new Denied(405, `use ${methods.join(' or ')}`, { allow: methods.join(', ') });
}

/** The agent's TCP listener: health, metrics, uploads, executors' routes and the inspector. */
export async function listenHttp(ingress: AgentIngress, options: ListenerOptions): Promise<HttpListener> {
  const { token, stallMs = STALL_MS } = options;
  const rules = { token, loopback: false, allowedHosts: [options.host, ...options.allowedHosts] };

  function admit(request: IncomingMessage): Target {
    const foreign = foreignness(request.headers, rules);
    if (foreign) throw new Denied(403, foreign);
    const target = targetOf(request.url, options.site);
    if (target.kind === 'forward') {
      if (hasToken(request.headers, forwardToken(token, target.to))) return target;
      const advice = 'the token is not the one that "troupe forward-token" prints there for this output';
      throw new Denied(401, advice, { 'www-authenticate': 'Bearer' });
    }
    const place = target.kind === 'site' ? target.site.tokenFor(target.url.pathname) : 'header';
    const inQuery = target.kind === 'site' && place === 'query' ? target.url.searchParams.get('token') : null;
    const open = target.kind === 'health' || (['drop', 'metrics'].includes(target.kind) && rules.loopback);
    if (open || place === 'none' || hasToken(request.headers, token, inQuery)) return target;
    const advice =
      place === 'query'
        ? 'open the address that "troupe inspect" prints'
        : 'send "Authorization: Bearer TOKEN", with the file "token" of the state folder';
    throw new Denied(401, advice, { 'www-authenticate': 'Bearer' });
  }

  async function upstreamOf(to: TaskAddress, rest: string): Promise<Upstream & { websockets: boolean }> {
    const { address, prefixRewrite, websockets } = await ingress.route(to);
    return { address, websockets, token, path: upstreamPath(to.task, rest, prefixRewrite) };
  }

  let uploads = 0;
  async function counted<T>(upload: () => Promise<T>): Promise<T> {
    if (uploads >= MOST_UPLOADS)
      throw new Denied(503, `the limit of ${MOST_UPLOADS} uploads at once is reached`, {
        'retry-after': '1',
      });
    uploads += 1;
    return upload().finally(() => (uploads -= 1));
  }

  async function serve(exchange: Exchange): Promise<void> {
    const { request, response } = exchange;
    const target = admit(request);
    switch (target.kind) {
      case 'health': {
        allowOnly(request, 'GET', 'HEAD');
        // Anyone may ask, so the reasons are left to `troupe status`.
        if (ingress.faults().length > 0) return sendJson(response, 503, { status: 'failing' });
        // Still 200: restarting the agent, as a failed probe would, brings no server back.
        const unreachable = options.unreachable?.() ?? [];
        return sendJson(
          response,
          200,
          unreachable.length > 0 ? { status: 'degraded', unreachable } : { status: 'ok' },
        );
      }
      case 'metrics': {
        allowOnly(request, 'GET', 'HEAD');
        const text = await options.metrics?.();
        response.writeHead(200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(text);
        return;
      }
      case 'drop': {
        allowOnly(request, 'POST', 'PUT');
        const query = new URLSearchParams(target.rest.replace(/^\//, ''));
        return sendJson(
          response,
          200,
          await counted(() => takeDrop(ingress, exchange, target.to, query, options.maxUploadBytes)),
        );
      }
      case 'forward': {
        allowOnly(request, 'POST');
        const { receiveParcel } = await import('./forward/receive.ts');
        return sendJson(response, 200, await counted(() => receiveParcel(ingress, target.to, exchange)));
      }
      case 'route':
        return proxyRequest(exchange, await upstreamOf(target.to, target.rest));
      case 'site':
        return serveSite(target.site, target.url, exchange, options.maxUploadBytes);
      case 'unknown':
        throw new NotFound(
          'the paths are /, /healthz, /metrics, /drop/PIPELINE/TASK, /forward/PIPELINE/TASK/OUTPUT and /route/PIPELINE/TASK/...',
        );
    }
  }

  async function upgrade(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    const target = admit(request);
    if (target.kind !== 'route') throw new Refused('only the paths under /route take WebSockets');
    const upstream = await upstreamOf(target.to, target.rest);
    if (!upstream.websockets) throw new Denied(403, "this task's route does not set enableWebsockets");
    await proxyWebSocket(request, client, head, upstream);
  }

  const server = patientServer((exchange) =>
    serve({ ...exchange, stallMs }).catch((error: unknown) => {
      if (exchange.response.headersSent) throw error;
      if (error instanceof Denied && exchange.request.headers.accept?.includes('text/html'))
        return sendToReader(exchange.response, error);
      sendJson(
        exchange.response,
        statusOf(error),
        { error: messageOf(error) },
        error instanceof Denied ? error.headers : {},
      );
    }),
  );

  const upgraded = new Set<Duplex>();
  server.on('upgrade', (request: IncomingMessage, client: Duplex, head: Buffer) => {
    if (request.headers.upgrade?.toLowerCase() !== 'websocket') {
      // Java's client and `curl --http2` offer HTTP/2 this way. Have the request parsed again without the offer.
      client.unshift(Buffer.concat([headWithoutUpgrade(request), head]));
      server.emit('connection', client);
      return;
    }
    upgraded.add(client);
    client.on('error', () => {}).on('close', () => upgraded.delete(client));
    upgrade(request, client, head).catch((error: unknown) => {
      const status = statusOf(error);
      const headers = 'content-type: application/json\r\nconnection: close';
      const body = JSON.stringify({ error: messageOf(error) });
      client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}\n`, () =>
        client.destroy(),
      );
    });
  });

  try {
    // Without a host, Node takes every address also where the kernel has no IPv6.
    await once(server.listen(options.port, options.host === '::' ? undefined : options.host), 'listening');
  } catch (cause) {
    const advice = 'Choose another address with --listen; port 0 picks a free one';
    throw new Refused(`cannot listen on ${options.host}:${options.port}: ${messageOf(cause)}. ${advice}`, {
      cause,
    });
  }
  // Failing to accept one connection, for want of file descriptors, must not end the agent.
  server.on('error', () => {});
  const { address, port, family } = server.address() as AddressInfo;
  rules.loopback = isLoopback(address);

  const url = `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
  const isEverywhere = address === '0.0.0.0' || address === '::';
  return {
    url,
    siteUrl: `${isEverywhere ? `http://127.0.0.1:${port}` : url}/?token=${encodeURIComponent(token)}`,
    close() {
      for (const client of upgraded) client.destroy();
      return closeServer(server);
    },
  };
}

function headWithoutUpgrade({ method, url, httpVersion, headersDistinct }: IncomingMessage): Buffer {
  const headers = Object.entries(headersDistinct)
    .filter(([name]) => name !== 'upgrade')
    .flatMap(([name, values = []]) => values.map((value) => `${name}: ${value}\r\n`));
  return Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${headers.join('')}\r\n`, 'latin1');
}
