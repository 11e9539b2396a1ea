import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { Refused } from '../../machines/kit/errors.ts';

/** How long a client may go on sending a request that has been answered, and how long it may be silent. */
const LINGER_MS = 30_000;
const LINGER_SILENCE_MS = 5000;
/** How long answers under way have to finish when a server closes. */
const CLOSING_MS = 1000;

export class TooLarge extends Refused {}

export class Stalled extends Refused {}

export interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Aborts when the client has gone, or the answer is complete. */
  readonly signal: AbortSignal;
  /** How long its sender may be silent while the body is being read. Without it, any time. */
  readonly stallMs?: number;
}

/** A server whose requests may take any time, as an upload that waits for room does. */
export function patientServer(handle: (exchange: Exchange) => Promise<void>, maxHeaderSize?: number): Server {
  function accept(request: IncomingMessage, response: ServerResponse): void {
    const left = new AbortController();
    response.on('close', () => left.abort(new Error('the client has gone')));
    response.on('finish', () => void discardRest(request));
    handle({ request, response, signal: left.signal }).catch(() => response.destroy());
  }
  const server = createServer(
    {
      maxHeaderSize,
      requestTimeout: 0,
      headersTimeout: 30_000,
      keepAlive: true,
      keepAliveInitialDelay: 60_000,
    },
    accept,
  );
  return server.on('checkContinue', accept);
}

/** Many clients read an answer only when they have sent everything, and see a broken pipe if they are cut off. */
export async function discardRest(request: IncomingMessage): Promise<void> {
  if (request.complete) return;
  const cutOff = (): unknown => request.complete || request.destroy();
  const [silence, whole] = [
    setTimeout(cutOff, LINGER_SILENCE_MS).unref(),
    setTimeout(cutOff, LINGER_MS).unref(),
  ];
  // With a listener it flows also if its reader lets go only later, so the connection can serve again.
  await finished(request.on('data', () => silence.refresh()).resume()).catch(() => {});
  for (const timer of [silence, whole]) clearTimeout(timer);
}

export async function closeServer(server: Server): Promise<void> {
  const closed = once(server.close(), 'close');
  const deadline = setTimeout(() => server.closeAllConnections(), CLOSING_MS);
  await closed;
  clearTimeout(deadline);
}

/** Tells a client that asked first to send its body now. */
export function inviteBody({ request, response }: Exchange): void {
  if (request.headers.expect) response.writeContinue();
}

/** The request's body, read only as fast as it is used. Throws at once if its stated size is past the limit. */
export function bodyOf(
  exchange: Exchange,
  limit: { readonly bytes: number; readonly name: string },
  statedSize = Number(exchange.request.headers['content-length'] ?? 0),
): AsyncIterable<Buffer> {
  const refusal = (): Error => new TooLarge(`it is larger than ${limit.name}, ${limit.bytes} bytes`);
  if (statedSize > limit.bytes) throw refusal();
  return (async function* () {
    inviteBody(exchange);
    let size = 0;
    for await (const chunk of chunksOf(exchange)) {
      size += chunk.length;
      if (size > limit.bytes) throw refusal();
      yield chunk;
    }
  })();
}

async function* chunksOf({ request, stallMs }: Exchange): AsyncGenerator<Buffer, void> {
  // Kept open when the reader gives up, so that the client can still be told why.
  const chunks = request.iterator({ destroyOnReturn: false }) as AsyncGenerator<Buffer, void>;
  if (stallMs === undefined) return yield* chunks;
  let timer: NodeJS.Timeout | undefined;
  try {
    for (;;) {
      const { done, value } = await new Promise<IteratorResult<Buffer, void>>((resolve, reject) => {
        timer = setTimeout(
          () => reject(new Stalled(`no byte came for the limit of ${stallMs / 1000} s`)),
          stallMs,
        );
        chunks.next().then(resolve, reject);
      }).finally(() => clearTimeout(timer));
      if (done) return;
      yield value;
    }
  } finally {
    // After a stall this settles only when the socket closes.
    chunks.return(undefined).catch(() => {});
  }
}

export function uploadLimit(bytes: number): { bytes: number; name: string } {
  return { bytes, name: 'the upload limit (--max-upload)' };
}
