import { StringDecoder } from 'node:string_decoder';

const LONGEST_LOG_LINE = 16_384;

/** Turns bytes into lines in bounded memory: what a line has beyond `longest` characters is dropped. */
export class LineSplitter {
  readonly #decoder = new StringDecoder('utf8');
  readonly #longest: number;
  #partial = '';

  constructor(longest = LONGEST_LOG_LINE) {
    this.#longest = longest;
  }

  push(bytes: Buffer): string[] {
    const lines = (this.#partial + this.#decoder.write(bytes))
      .split('\n')
      .map((line) => line.slice(0, this.#longest));
    this.#partial = lines.pop() ?? '';
    return lines.map((line) => (line.endsWith('\r') ? line.slice(0, -1) : line));
  }

  /** The last line, if no newline ended it. */
  end(): string[] {
    return this.#partial === '' ? [] : [this.#partial];
  }
}

export async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const lines = new LineSplitter();
  for await (const chunk of chunks) yield* lines.push(chunk);
  yield* lines.end();
}
