import { once } from 'node:events';
import {
  type ClientRequest,
  request as httpRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
} from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Address } from '../../actors/ports/runtime.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import { TOKEN_HEADER } from './access.ts';
import { type Exchange, inviteBody } from './exchange.ts';

const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-authorization',
  'proxy-authenticate',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
  'expect',
];

/** An executor's pages get an origin of their own, so that their scripts cannot act as ours. */
const SANDBOX = 'sandbox allow-scripts allow-forms allow-popups allow-downloads';

export class BadGateway extends Error {}

export interface Upstream {
  readonly address: Address;
  readonly path: string;
  /** Kept from the executor. */
  readonly token: string;
}

/** The executor sees `/TASK/rest`, with `/TASK` replaced by `prefixRewrite` if there is one. */
export function upstreamPath(task: string, rest: string, prefixRewrite = `/${task}`): string {
  const prefix = prefixRewrite.startsWith('/') ? prefixRewrite : `/${prefixRewrite}`;
  return prefix.endsWith('/') && rest.startsWith('/') ? prefix + rest.slice(1) : prefix + rest;
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const named = (headers.connection ?? '').toLowerCase().split(/\s*,\s*/);
  return Object.fromEntries(
    Object.entries(headers).filter(
      ([name]) => name === 'content-length' || !(HOP_BY_HOP.includes(name) || named.includes(name)),
    ),
  );
}

function dial(
  request: IncomingMessage,
  upstream: Upstream,
  added: IncomingHttpHeaders,
  signal: AbortSignal,
): ClientRequest {
  const headers = Object.entries(endToEnd(request.headers)).filter(
    ([name, value]) => name !== TOKEN_HEADER && !String(value).includes(upstream.token),
  );
  return httpRequest({
    ...upstream.address,
    method: request.method,
    path: upstream.path,
    headers: { ...Object.fromEntries(headers), ...added },
    agent: false,
    signal,
  }).on('error', () => {});
}

const noAnswer = (cause: unknown): Error =>
  new BadGateway(`the task's executor did not answer: ${messageOf(cause)}`);

export async function proxyRequest(exchange: Exchange, upstream: Upstream): Promise<void> {
  const { request, response, signal } = exchange;
  const framing = request.headers['transfer-encoding'] ? { 'transfer-encoding': 'chunked' } : {};
  const outgoing = dial(request, upstream, framing, signal);
  inviteBody(exchange);
  request.pipe(outgoing);
  const [answer] = (await once(outgoing, 'response').catch((cause: unknown) => {
    throw noAnswer(cause);
  })) as [IncomingMessage];
  const policies = [answer.headers['content-security-policy'] ?? [], SANDBOX].flat().join(', ');
  response.writeHead(answer.statusCode ?? 502, {
    ...endToEnd(answer.headers),
    'content-security-policy': policies,
  });
  response.flushHeaders();
  await pipeline(answer, response);
}

/** Rejects only while nothing has been written to `client`. */
export function proxyWebSocket(
  request: IncomingMessage,
  client: Duplex,
  head: Buffer,
  upstream: Upstream,
): Promise<void> {
  const left = new AbortController();
  client.on('close', () => left.abort());
  if (client.destroyed) left.abort();
  const outgoing = dial(request, upstream, { connection: 'Upgrade', upgrade: 'websocket' }, left.signal);
  return new Promise((resolve, reject) => {
    outgoing.on('error', (cause) => reject(noAnswer(cause)));
    outgoing.on('response', (answer) => {
      answer.destroy();
      reject(new BadGateway(`the task's executor answered ${answer.statusCode} to the WebSocket request`));
    });
    outgoing.on('upgrade', (answer, executor, early) => {
      const headers = answer.rawHeaders
        .map((part, index) => part + (index % 2 === 0 ? ': ' : '\r\n'))
        .join('');
      client.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n`, 'latin1');
      client.write(early);
      executor.write(head);
      // Either failure has already closed both sockets.
      void Promise.allSettled([pipeline(client, executor), pipeline(executor, client)]);
      resolve();
    });
    outgoing.end();
  });
}
