import { once } from 'node:events';
import type { Server } from 'node:http';
import { text } from 'node:stream/consumers';
import type { AgentControl } from '../../actors/ports/agent.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { bodyOf, type Exchange, patientServer, uploadLimit } from './exchange.ts';
import { decodeRequest, encodeFailure, METHODS, OUTCOME, PREFIX } from './protocol.ts';

const REQUEST_LIMIT = { bytes: 64 * 1024 * 1024, name: 'the limit on one command' };
/** Room in the query of a `push` for the longest name and keys, percent-encoded. */
const HEAD_BYTES = 400_000;

type Method = (request: object, signal: AbortSignal) => unknown;

/** Serves `control` to whoever can reach the socket, which the state folder's mode decides. */
export function controlServer(control: AgentControl, maxUploadBytes: number): Server {
  async function* answer(exchange: Exchange): AsyncIterable<string | Uint8Array> {
    const url = new URL(exchange.request.url ?? '', 'http://agent');
    const name = url.pathname.slice(PREFIX.length) as keyof AgentControl;
    if (
      exchange.request.method !== 'POST' ||
      !url.pathname.startsWith(PREFIX) ||
      !Object.hasOwn(METHODS, name)
    )
      throw new Refused(
        `the agent does not know ${url.pathname}: it may be of another version than this command`,
      );

    let request: object;
    if (name === 'push') {
      const stated: { size?: number } = decodeRequest(url.searchParams.get('request') ?? '');
      request = { ...stated, bytes: bodyOf(exchange, uploadLimit(maxUploadBytes), stated.size) };
    } else if (name === 'exec' && url.searchParams.has('request')) {
      const bytes = bodyOf(exchange, uploadLimit(Infinity));
      request = { ...decodeRequest(url.searchParams.get('request') ?? ''), bytes };
    } else request = decodeRequest(await text(bodyOf(exchange, REQUEST_LIMIT)));

    const result = (control[name] as Method)(request, exchange.signal);
    if (name === 'read') yield* result as AsyncIterable<Uint8Array>;
    else if (METHODS[name] === 'call') yield `${JSON.stringify((await result) ?? null)}\n`;
    else for await (const item of result as AsyncIterable<unknown>) yield `${JSON.stringify(item)}\n`;
  }

  return patientServer(async (exchange) => {
    const { response, signal } = exchange;
    response.writeHead(200, { trailer: OUTCOME, 'transfer-encoding': 'chunked' });
    let outcome = 'ok';
    try {
      for await (const chunk of answer(exchange)) {
        signal.throwIfAborted();
        if (!response.write(chunk)) await once(response, 'drain', { signal });
      }
    } catch (error) {
      outcome = encodeFailure(error);
    }
    response.addTrailers({ [OUTCOME]: outcome });
    response.end();
  }, HEAD_BYTES);
}
