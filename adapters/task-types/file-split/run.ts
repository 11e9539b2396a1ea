import { payloadOf } from '../../../actors/ports/files.ts';
import type { WholeStepRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { filesOfFirstInput, readText } from '../context.ts';

const BATCH = 500;
const LF = 0x0a;
const CR = 0x0d;
const MARK = [0xef, 0xbb, 0xbf];

export const fileSplit: BuiltInType = {
  kind: 'step',
  async run(context) {
    for (const value of filesOfFirstInput(context)) await split(readText(value, context), context);
  },
};

async function split(
  chunks: AsyncIterator<Uint8Array>,
  { files, emit, signal }: WholeStepRun,
): Promise<void> {
  const lines = new Lines(chunks);
  try {
    let batch: Payload[] = [];
    while (await lines.hasMore()) {
      signal.throwIfAborted();
      const line = lines.buffered();
      batch.push(
        await (line
          ? files.putSmall(line, 'text/plain')
          : payloadOf(files, lines.streamed(), 'text/plain', { signal })),
      );
      if (batch.length < BATCH) continue;
      await emit(batch);
      batch = [];
    }
    if (batch.length > 0) await emit(batch);
  } finally {
    await chunks.return?.();
  }
}

/** Gives lines without their LF, CRLF or CR, holding no more than one chunk. */
class Lines {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #unread: Uint8Array = new Uint8Array();
  #lastEnding: number | undefined;

  constructor(chunks: AsyncIterator<Uint8Array>) {
    this.#chunks = chunks;
  }

  async hasMore(): Promise<boolean> {
    while (this.#unread.length <= 1 + MARK.length && (await this.#readOn()));
    if (this.#lastEnding === CR && this.#unread[0] === LF) this.#take(1);
    // Joining files with cat leaves their byte-order marks at the start of lines.
    if (MARK.every((byte, at) => this.#unread[at] === byte)) this.#take(MARK.length);
    return this.#unread.length > 0;
  }

  /** The next line, if its end has been read. */
  buffered(): Uint8Array | undefined {
    const end = this.#unread.findIndex((byte) => byte === LF || byte === CR);
    if (end < 0) return undefined;
    const line = this.#take(end);
    [this.#lastEnding] = this.#take(1);
    return line;
  }

  /** The next line in pieces, however long it is. */
  async *streamed(): AsyncGenerator<Uint8Array, void, void> {
    do {
      const last = this.buffered();
      if (last) return yield last;
      yield this.#take(this.#unread.length);
    } while (await this.#readOn());
  }

  #take(length: number): Uint8Array {
    const taken = this.#unread.subarray(0, length);
    this.#unread = this.#unread.subarray(length);
    return taken;
  }

  async #readOn(): Promise<boolean> {
    const next = await this.#chunks.next();
    if (next.done) return false;
    this.#unread = this.#unread.length === 0 ? next.value : Buffer.concat([this.#unread, next.value]);
    return true;
  }
}
