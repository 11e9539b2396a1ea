import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { Corrupt, messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Headers } from '../client/connection.ts';
import type { Stored } from './stored.ts';
import type { Stream } from './stream.ts';

const MOST_BYTES = 32 * 1024 * 1024;
const GZIP_FROM_BYTES = 64 * 1024;
/** What we leave of a message for headers, the server's own included. */
export const HEADER_BYTES = 1024;

/** The one message that stands for a document. */
export interface Packed {
  readonly body: Uint8Array;
  readonly headers: Headers;
  /** The sequences of its parts, if it did not fit. */
  readonly parts: readonly number[];
}

export function toJson(document: unknown, what: string): Buffer {
  const json = Buffer.from(JSON.stringify(document) ?? 'null');
  if (json.length > MOST_BYTES)
    throw new Refused(`${what} is ${json.length} bytes, over the limit of 32 MiB`);
  return json;
}

export function partsOf(message: Stored | undefined): number[] {
  return message?.headers.get('troupe-encoding') === 'parts'
    ? (JSON.parse(message.body.toString()) as number[])
    : [];
}

/**
 * Fits JSON of any size into one message. What is too large goes first, in parts, to a stream beside it, and
 * the message lists those. So a write is whole or absent, and a condition on that message holds for all of it.
 */
export class Documents {
  readonly #parts: Stream;

  constructor(parts: Stream) {
    this.#parts = parts;
  }

  /** `slot` names the place that the document is for, whose parts are released together. */
  async pack(json: Buffer, slot: string, signal?: AbortSignal): Promise<Packed> {
    const room = Math.max(
      HEADER_BYTES,
      (await this.#parts.connection.session(signal)).maxPayload - HEADER_BYTES,
    );
    if (json.length <= Math.min(room, GZIP_FROM_BYTES)) return { body: json, headers: {}, parts: [] };
    const zipped = await promisify(gzip)(json, { level: 1 });
    if (zipped.length <= room) return { body: zipped, headers: { 'Troupe-Encoding': 'gzip' }, parts: [] };
    const parts: number[] = [];
    for (let start = 0; start < zipped.length; start += room) {
      const part = zipped.subarray(start, start + room);
      parts.push(await this.#parts.publish(this.#subject(slot), part, undefined, signal));
    }
    return { body: Buffer.from(JSON.stringify(parts)), headers: { 'Troupe-Encoding': 'parts' }, parts };
  }

  /** Gives nothing if a part is missing, as it is once the document has been replaced. */
  async unpack<T>(message: Stored, signal?: AbortSignal): Promise<{ document: T } | undefined> {
    const encoding = message.headers.get('troupe-encoding');
    try {
      const pieces = encoding === 'parts' ? [] : [message.body];
      for (const seq of partsOf(message)) {
        const part = await this.#parts.get({ seq }, signal);
        if (part === undefined) return undefined;
        pieces.push(part.body);
      }
      const bytes = Buffer.concat(pieces);
      const json = encoding ? await promisify(gunzip)(bytes, { maxOutputLength: MOST_BYTES }) : bytes;
      return { document: JSON.parse(json.toString()) as T };
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof Unavailable || error instanceof Refused) throw error;
      throw damaged(message, error instanceof SyntaxError ? 'it is not JSON' : messageOf(error));
    }
  }

  /** The newest message on a subject and its document, even while it is being replaced. */
  async newest<T>(
    stream: Stream,
    subject: string,
    signal?: AbortSignal,
  ): Promise<{ message: Stored; document: T } | undefined> {
    for (let tried = 0; ; ) {
      const message = await stream.get({ last_by_subj: subject }, signal);
      if (message === undefined) return undefined;
      if (message.sequence === tried) throw damaged(message, 'a part of it is missing');
      const unpacked = await this.unpack<T>(message, signal);
      if (unpacked) return { message, ...unpacked };
      tried = message.sequence;
    }
  }

  /** Once a write has counted, frees the parts that it replaced and those of earlier writes that were cut off. */
  async release(slot: string, replaced: readonly number[], kept: readonly number[] = []): Promise<void> {
    const through = kept[0] === undefined ? (replaced.at(-1) ?? 0) : kept[0] - 1;
    // A failure only leaves parts for the slot's next release, and must not fail the write.
    await this.#parts.purge(through, this.#subject(slot)).catch(() => {});
  }

  /** The last token of each slot under this one that has parts, and its newest part. */
  async *slotsUnder(slot: string, signal?: AbortSignal): AsyncIterable<{ token: string; newest: Stored }> {
    const start = `${this.#subject(slot)}.`;
    const info = await this.#parts.info(signal, `${start}*`);
    for (const subject of Object.keys(info?.state.subjects ?? {})) {
      const newest = await this.#parts.get({ last_by_subj: subject }, signal);
      if (newest) yield { token: subject.slice(start.length), newest };
    }
  }

  #subject(slot: string): string {
    return `${this.#parts.layout.subject}.${slot}`;
  }
}

export function damaged({ sequence, subject }: Stored, cause: string): Corrupt {
  return new Corrupt(`Message ${sequence} on ${subject} in NATS cannot be read: ${cause}`);
}
