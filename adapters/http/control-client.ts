import { once } from 'node:events';
import { type ClientRequest, request as httpRequest, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { AgentControl } from '../../actors/ports/agent.ts';
import type { Bytes } from '../../actors/ports/files.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { decodeFailure, encodeRequest, MAX_HEADER_BYTES, METHODS, OUTCOME, PREFIX } from './protocol.ts';

/** An agent in another process. Each call has a connection of its own, from `dial`. */
export function controlClient(dial: () => Promise<Socket>): AgentControl {
  async function* exchange(name: string, request: object, signal?: AbortSignal): AsyncIterable<Buffer> {
    const { bytes, ...stated } = request as { bytes?: Bytes };
    const query = bytes ? `?request=${encodeURIComponent(encodeRequest(stated))}` : '';
    const socket = await dial();
    const outgoing = httpRequest({
      method: 'POST',
      path: `${PREFIX}${name}${query}`,
      // So that the agent keeps reading an upload that it has refused until we have read why.
      headers: { connection: 'keep-alive', 'transfer-encoding': 'chunked' },
      maxHeaderSize: MAX_HEADER_BYTES,
      createConnection: () => socket,
      signal,
    }).on('error', () => {});
    const over = new AbortController();
    let unreadable: Error | undefined;
    send(outgoing, bytes ?? [Buffer.from(encodeRequest(request))], over.signal).catch((error: unknown) => {
      unreadable = error as Error;
      outgoing.destroy();
    });

    let outcome: string | undefined;
    try {
      const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
      yield* response as AsyncIterable<Buffer>;
      outcome = response.trailers[OUTCOME];
    } catch {
      signal?.throwIfAborted();
      if (unreadable) throw unreadable;
    } finally {
      over.abort();
      socket.destroy();
    }
    if (outcome === undefined) throw new Unavailable('the agent went away before it had answered in full');
    if (outcome !== 'ok') throw decodeFailure(outcome);
  }

  function method(
    name: string,
    shape: 'call' | 'stream',
  ): (request: object, signal?: AbortSignal) => unknown {
    if (name === 'read') return (request: object, signal?: AbortSignal) => exchange(name, request, signal);
    const items = (request: object, signal?: AbortSignal): AsyncIterable<unknown> =>
      jsonLines(exchange(name, request, signal));
    if (shape === 'stream') return items;
    return async (request: object, signal?: AbortSignal) => {
      let result: unknown;
      for await (const item of items(request, signal)) result = item ?? undefined;
      return result;
    };
  }

  return Object.fromEntries(
    Object.entries(METHODS).map(([name, shape]) => [name, method(name, shape)]),
  ) as unknown as AgentControl;
}

/** Rejects only if `bytes` does. A broken connection is for the reader of the answer to report. */
async function send(outgoing: ClientRequest, bytes: Bytes, over: AbortSignal): Promise<void> {
  outgoing.flushHeaders();
  for await (const chunk of bytes) {
    if (over.aborted || outgoing.destroyed) return;
    if (!outgoing.write(chunk)) await once(outgoing, 'drain', { signal: over }).catch(() => {});
  }
  outgoing.end();
}

async function* jsonLines(chunks: AsyncIterable<Buffer>): AsyncIterable<unknown> {
  const decoder = new TextDecoder();
  let partial = '';
  for await (const chunk of chunks) {
    const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
    partial = lines.pop() ?? '';
    for (const line of lines) yield JSON.parse(line);
  }
}
