/** One request and its answer. A slow link may take any time, as long as bytes keep moving. */
import http, { type ClientRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { Readable } from 'node:stream';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { messageOf, Postponed, Refused } from '../../../machines/kit/errors.ts';

const CONNECT_MS = 10_000;
const SILENCE_MS = 60_000;
/** What has been sent may still lie in buffers on the way, and get on this slowly. */
const SLOWEST_BYTES_PER_MS = 16;
/** For a server that never says "100 Continue". */
const CONTINUE_MS = 1000;
const CHUNK_BYTES = 2 ** 16;
const LARGEST_ANSWER = 4 * 2 ** 20;
/** The codes of the system and of the resolver. Those of TLS and of the HTTP parser have a "_" in other places. */
const NETWORK_FAULT = /^(?!EPROTO$)E(AI_)?[A-Z]+$|^ERR_SOCKET_|^ERR_STREAM_/;

export interface S3Request {
  readonly method: string;
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
}

export interface S3Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

export function outageAt({ origin }: URL, reason: string, waitMs = 1000, mostTimes?: number): Postponed {
  return new Postponed(`waits for ${origin}: ${reason}`, waitMs, mostTimes);
}

export async function exchange(
  { method, url, headers, body }: S3Request,
  { resolve, signal }: Pick<WholeStepRun, 'resolve' | 'signal'>,
): Promise<S3Answer> {
  const isSecure = url.protocol === 'https:';
  const named = {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || (isSecure ? 443 : 80)),
  };
  const { host, port } = (await resolve(named)) ?? named;
  // A server that refuses while a large body is on its way hangs up, and that would pass for an outage.
  const asksFirst = body.length > CHUNK_BYTES;
  const request = (isSecure ? https : http).request(url, {
    method,
    hostname: host,
    port,
    signal,
    agent: false,
    timeout: CONNECT_MS,
    servername: isIP(named.host) ? undefined : named.host,
    headers: {
      ...headers,
      host: url.host,
      'content-length': body.length,
      ...(asksFirst && { expect: '100-continue' }),
    },
  });
  try {
    return await new Promise<S3Answer>((answered, failed) => {
      request.setTimeout(SILENCE_MS, () =>
        failed(Object.assign(new Error('it does not answer'), { code: 'ETIMEDOUT' })),
      );
      request
        .on('error', failed)
        .on('response', (response) => void answerOf(response).then(answered, failed));
      request.on('finish', () =>
        request.setTimeout(SILENCE_MS + Math.ceil(body.length / SLOWEST_BYTES_PER_MS)),
      );
      if (asksFirst) sendWhenAsked(request, body);
      else request.end(body);
    });
  } catch (error) {
    signal.throwIfAborted();
    const cause: unknown = error instanceof AggregateError ? error.errors[0] : error;
    const { code = '' } = cause as NodeJS.ErrnoException;
    if (code === 'ENOTFOUND')
      throw outageAt(url, `no host named ${host} is known; if that is mistyped, mend the option "endpoint"`);
    if (NETWORK_FAULT.test(code)) throw outageAt(url, messageOf(cause));
    throw new Refused(`the request to ${url.origin} failed: ${messageOf(cause).trim()}`, { cause });
  } finally {
    request.destroy();
  }
}

function sendWhenAsked(request: ClientRequest, body: Uint8Array): void {
  function* chunks(): Generator<Uint8Array> {
    for (let at = 0; at < body.length; at += CHUNK_BYTES) yield body.subarray(at, at + CHUNK_BYTES);
  }
  const forget = (): void => {
    clearTimeout(timer);
    request.off('continue', send);
  };
  const send = (): void => {
    forget();
    Readable.from(chunks()).pipe(request);
  };
  const timer = setTimeout(send, CONTINUE_MS);
  request.on('continue', send).on('response', forget).on('close', forget);
}

async function answerOf(response: IncomingMessage): Promise<S3Answer> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    text += chunk;
    if (text.length > LARGEST_ANSWER) throw new Error('its answer is too long to be that of S3');
  }
  return { status: response.statusCode ?? 0, headers: response.headers, text };
}
