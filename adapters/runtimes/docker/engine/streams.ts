import { messageOf, Unavailable } from '../../../../machines/kit/errors.ts';
import { LineSplitter } from '../../shared/lines.ts';

const LONGEST_MESSAGE = 1 << 20;
const FRAME_HEADER_BYTES = 8;

export async function* chunksOf(reply: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    yield* reply;
  } catch (error) {
    signal.throwIfAborted();
    throw new Unavailable(`the connection to Docker broke: ${messageOf(error)}`);
  }
  signal.throwIfAborted();
}

/** One JSON object a line. A line that is anything else is skipped. */
export async function* messagesOf<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
  const lines = new LineSplitter(LONGEST_MESSAGE);
  for await (const chunk of chunks) yield* lines.push(chunk).flatMap(parse<T>);
  yield* lines.end().flatMap(parse<T>);
}

function parse<T>(line: string): T[] {
  try {
    return line.startsWith('{') ? [JSON.parse(line) as T] : [];
  } catch {
    return [];
  }
}

/** A container's output comes in frames: a stream number, three zeros, a length, the bytes. */
class Frames {
  #rest: Buffer = Buffer.alloc(0);
  #stream: 'stdout' | 'stderr' = 'stdout';
  #owed = 0;

  *push(chunk: Buffer): Generator<{ stream: 'stdout' | 'stderr'; bytes: Buffer }> {
    this.#rest = Buffer.concat([this.#rest, chunk]);
    while (this.#rest.length >= (this.#owed > 0 ? 1 : FRAME_HEADER_BYTES)) {
      if (this.#owed === 0) {
        this.#stream = this.#rest[0] === 1 ? 'stdout' : 'stderr';
        this.#owed = this.#rest.readUInt32BE(4);
        this.#rest = this.#rest.subarray(FRAME_HEADER_BYTES);
      }
      const bytes = this.#rest.subarray(0, this.#owed);
      this.#rest = this.#rest.subarray(bytes.length);
      this.#owed -= bytes.length;
      yield { stream: this.#stream, bytes };
    }
  }
}

/** What a terminal writes has no frames. */
export async function* outputOf(
  chunks: AsyncIterable<Buffer>,
  hasTerminal: boolean,
): AsyncGenerator<{ stream: 'stdout' | 'stderr'; bytes: Buffer }> {
  const frames = new Frames();
  for await (const bytes of chunks)
    yield* hasTerminal ? [{ stream: 'stdout' as const, bytes }] : frames.push(bytes);
}

export async function* outputLinesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const stdout = new LineSplitter();
  const stderr = new LineSplitter();
  const frames = new Frames();
  for await (const chunk of chunks)
    for (const { stream, bytes } of frames.push(chunk))
      yield* (stream === 'stdout' ? stdout : stderr).push(bytes);
  yield* stdout.end();
  yield* stderr.end();
}
