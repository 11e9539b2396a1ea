/** The content of an answer, with the compression undone that it had for the way. */
import type { IncomingMessage } from 'node:http';
import { pipeline, type Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate, createInflateRaw } from 'node:zlib';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';

/** By coding. Each is given the first byte. */
const DECODERS = new Map<string, (first: number) => Transform>([
  ['gzip', () => createGunzip()],
  ['x-gzip', () => createGunzip()],
  // Some servers leave out the zlib header, which starts with the method 8.
  ['deflate', (first) => (first % 16 === 8 ? createInflate() : createInflateRaw())],
  ['br', () => createBrotliDecompress()],
]);

export class CutShort extends Refused {}

/** Errors call it `subject`. */
export function contentOf(response: IncomingMessage, subject: string): AsyncIterable<Uint8Array> {
  const { 'content-encoding': content = '', 'transfer-encoding': transfer = '' } = response.headers;
  return `${content},${transfer}`
    .split(',')
    .map((coding) => coding.trim().toLowerCase())
    .filter((coding) => !['', 'identity', 'chunked'].includes(coding))
    .reduceRight((chunks, coding) => decoded(chunks, coding, subject), received(response, subject));
}

async function* received(response: IncomingMessage, subject: string): AsyncGenerator<Uint8Array> {
  try {
    yield* response;
  } catch (error) {
    throw new CutShort(`${subject} was cut short`, { cause: error });
  }
}

async function* decoded(
  chunks: AsyncGenerator<Uint8Array>,
  coding: string,
  subject: string,
): AsyncGenerator<Uint8Array> {
  const first = await chunks.next();
  // The answer to HEAD names a coding too.
  if (first.done) return;
  const decoder = DECODERS.get(coding)?.(first.value[0] ?? 0);
  if (decoder === undefined) {
    throw new Refused(
      `${subject} is encoded as ${JSON.stringify(coding.slice(0, 40))}; only gzip, deflate and br can be read, so ask for those with Accept-Encoding`,
    );
  }
  async function* all(): AsyncGenerator<Uint8Array> {
    yield first.value;
    yield* chunks;
  }
  try {
    yield* pipeline(all(), decoder, () => {});
  } catch (error) {
    if (error instanceof Refused) throw error;
    throw new Refused(`${subject} is not valid ${coding}: ${messageOf(error)}`, { cause: error });
  }
}
