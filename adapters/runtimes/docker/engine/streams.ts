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

/** Lines of a container's output, which comes in frames: a stream number, three zeros, a length, the bytes. */
export async function* outputLinesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const stdout = new LineSplitter();
  const stderr = new LineSplitter();
  let rest: Buffer = Buffer.alloc(0);
  let current = stdout;
  let owed = 0;
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= (owed > 0 ? 1 : FRAME_HEADER_BYTES)) {
      if (owed === 0) {
        current = rest[0] === 1 ? stdout : stderr;
        owed = rest.readUInt32BE(4);
        rest = rest.subarray(FRAME_HEADER_BYTES);
      }
      const bytes = rest.subarray(0, owed);
      rest = rest.subarray(bytes.length);
      owed -= bytes.length;
      yield* current.push(bytes);
    }
  }
  yield* stdout.end();
  yield* stderr.end();
}
