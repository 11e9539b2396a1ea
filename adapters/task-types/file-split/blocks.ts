/** Cuts a stream into runs of whole lines or records, without changing a byte. */

const LF = 0x0a;
const CR = 0x0d;

export interface Block {
  readonly bytes: Uint8Array;
  /** The offset after each line or record that ends in it. */
  readonly ends: readonly number[];
}

export function lineEndsIn(bytes: Uint8Array): number[] {
  const ends: number[] = [];
  for (let at = 0; at < bytes.length; at++)
    if (bytes[at] === LF || (bytes[at] === CR && bytes[at + 1] !== LF)) ends.push(at + 1);
  return ends;
}

export async function* lineBlocks(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Block, void, void> {
  let held: Uint8Array = new Uint8Array();
  for await (const chunk of chunks) {
    const all = held.length === 0 ? chunk : Buffer.concat([held, chunk]);
    // The next chunk may start with the LF that belongs to a last CR.
    const bytes = all.at(-1) === CR ? all.subarray(0, -1) : all;
    held = Uint8Array.from(all.subarray(bytes.length));
    yield { bytes, ends: lineEndsIn(bytes) };
  }
  yield { bytes: held, ends: lineEndsIn(held) };
}

export class BlockReader {
  readonly #blocks: AsyncIterator<Block>;
  #block: Block = { bytes: new Uint8Array(), ends: [] };
  #offset = 0;
  #nextEnd = 0;

  constructor(blocks: AsyncIterator<Block>) {
    this.#blocks = blocks;
  }

  async hasMore(): Promise<boolean> {
    while (this.#offset === this.#block.bytes.length) {
      const next = await this.#blocks.next();
      if (next.done) return false;
      this.#block = next.value;
      this.#offset = 0;
      this.#nextEnd = 0;
    }
    return true;
  }

  /** The next lines or records, in pieces. */
  async *take(count: number): AsyncGenerator<Uint8Array, void, void> {
    for (let left = count; left > 0 && (await this.hasMore()); ) {
      const { bytes, ends } = this.#block;
      const from = this.#offset;
      this.#offset = ends[this.#nextEnd + left - 1] ?? bytes.length;
      const taken = Math.min(left, ends.length - this.#nextEnd);
      this.#nextEnd += taken;
      left -= taken;
      yield bytes.subarray(from, this.#offset);
    }
  }
}
