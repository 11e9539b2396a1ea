import { bytesOf, payloadOf } from '../../../actors/ports/files.ts';
import type { WholeStepRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { Payload, ValueRef } from '../../../machines/pipelines/values/value.ts';
import { filesOfFirstInput, labelOf, readText } from '../context.ts';
import { BlockReader, lineBlocks } from './blocks.ts';

const BATCH = 500;
const LF = 0x0a;
const CR = 0x0d;
const MARK = [0xef, 0xbb, 0xbf];
const LONGEST_HEADER_MIB = 1;

/** In memory, or as a stream that must be read before the next is asked for. */
type Part = Uint8Array | AsyncIterable<Uint8Array>;

export const fileSplit: BuiltInType = {
  kind: 'step',
  async run(context) {
    for (const value of filesOfFirstInput(context)) await split(value, context);
  },
};

async function split(value: ValueRef, context: WholeStepRun): Promise<void> {
  const { files, emit, signal, options } = context;
  const chunks = readText(value, context);
  try {
    let batch: Payload[] = [];
    for await (const part of partsOf(chunks, options, labelOf(value))) {
      signal.throwIfAborted();
      batch.push(
        await (part instanceof Uint8Array
          ? files.putSmall(part, 'text/plain')
          : payloadOf(files, part, 'text/plain', { signal })),
      );
      if (batch.length < BATCH) continue;
      await emit(batch, { parent: value.id });
      batch = [];
    }
    if (batch.length > 0) await emit(batch, { parent: value.id });
  } finally {
    await chunks.return();
  }
}

async function* partsOf(
  chunks: AsyncGenerator<Uint8Array, void, void>,
  { lines, header, format }: WholeStepRun['options'],
  subject: string,
): AsyncGenerator<Part, void, void> {
  const isBare = !lines && header !== 'true';
  if (isBare && format !== 'csv') {
    for (const bare = new Lines(chunks); await bare.hasMore(); ) yield bare.buffered() ?? bare.streamed();
    return;
  }
  const reader = new BlockReader(
    format === 'csv' ? (await import('./csv.ts')).recordBlocks(chunks, subject) : lineBlocks(chunks),
  );
  const head = header === 'true' ? await headerOf(reader, subject) : new Uint8Array();
  async function* part(): AsyncGenerator<Uint8Array, void, void> {
    if (head.length > 0) yield head;
    yield* reader.take(Number(lines || 1));
  }
  while (await reader.hasMore()) yield isBare ? withoutEndings(await bytesOf(part())) : part();
}

async function headerOf(reader: BlockReader, subject: string): Promise<Uint8Array> {
  let head = Buffer.alloc(0);
  // Excel's "sep=;" and blank lines come before the header, and stay with it.
  do {
    for await (const piece of reader.take(1)) {
      head = Buffer.concat([head, piece]);
      if (head.length > LONGEST_HEADER_MIB * 2 ** 20)
        throw new Refused(`the header at line 1 of ${subject} is longer than ${LONGEST_HEADER_MIB} MiB`);
    }
  } while (
    head.length < 100 &&
    /^(sep=.)?[\r\n]*$/.test(head.toString('latin1')) &&
    (await reader.hasMore())
  );
  return head;
}

function withoutEndings(record: Uint8Array): Uint8Array {
  const isText = (byte: number): boolean => byte !== LF && byte !== CR;
  return record.subarray(record.findIndex(isText), record.findLastIndex(isText) + 1);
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
