import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Bytes } from '../../../actors/ports/files.ts';
import type { Objects } from '../../../actors/ports/fleet.ts';
import { Corrupt, Unavailable } from '../../../machines/kit/errors.ts';
import { HEADER_BYTES } from '../streams/documents.ts';
import { newKey } from '../streams/layout.ts';
import type { Stored } from '../streams/stored.ts';
import { afterOnSubject, contended, MOST_ATTEMPTS, type Stream, unlessConflict } from '../streams/stream.ts';

const CHUNK_BYTES = 256 * 1024;
/** Chunks that may await their acknowledgement, which bounds the memory that an upload takes. */
const WINDOW = 8;
const RETRY_MS = 200;

/** An object's description, as the clients of JetStream's object store write and read it. */
interface Meta {
  readonly name: string;
  readonly bucket: string;
  readonly nuid: string;
  readonly size: number;
  readonly chunks: number;
  readonly digest: string;
  readonly deleted?: boolean;
}

const paddedBase64 = (bytes: Buffer): string =>
  bytes.toString('base64').replaceAll('+', '-').replaceAll('/', '_');
const digestOf = (hash: ReturnType<typeof createHash>): string => `SHA-256=${paddedBase64(hash.digest())}`;

function metaOf({ body, subject }: Stored): Meta {
  try {
    return JSON.parse(body.toString()) as Meta;
  } catch {
    throw new Corrupt(`The description of an object, on ${subject} in NATS, is not JSON`);
  }
}

async function* chunked(bytes: Bytes, size: number): AsyncGenerator<Buffer> {
  let rest = Buffer.alloc(0);
  for await (const piece of bytes) {
    rest = Buffer.concat([rest, piece]);
    for (; rest.length >= size; rest = rest.subarray(size)) yield rest.subarray(0, size);
  }
  if (rest.length > 0) yield rest;
}

/**
 * A bucket of JetStream's object store. The client library's own `put` has no backpressure and its writes are
 * unconditional; here every change of a description is conditional, so that a sweep cannot cross a renewal.
 */
export class NatsObjects implements Objects {
  readonly #stream: Stream;

  constructor(stream: Stream) {
    this.#stream = stream;
  }

  async put(name: string, bytes: () => Bytes, signal?: AbortSignal): Promise<void> {
    const { connection } = this.#stream;
    for (let giveUpAt: number | undefined; ; await sleep(RETRY_MS)) {
      try {
        const absent = await this.#renewOr(name, signal);
        if (absent === 'renewed') return;
        const meta = await this.#upload(name, bytes(), signal);
        if (await this.#describe(meta, absent, signal)) return;
        await this.#purge(this.#chunksOf(meta.nuid), signal);
      } catch (error) {
        giveUpAt ??= performance.now() + connection.deadlines.addMs;
        if (!(error instanceof Unavailable) || connection.closed || performance.now() > giveUpAt) throw error;
      }
    }
  }

  async *read(name: string, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    const message = await this.#stream.get({ last_by_subj: this.#metaSubject(name) }, signal);
    const meta = message && metaOf(message);
    const damaged = (how: string): Corrupt =>
      new Corrupt(`the payload ${name} ${how} the fleet's object store`);
    if (meta === undefined || meta.deleted) throw damaged('is missing from');
    const hash = createHash('sha256');
    for (let seq = 1, left = meta.chunks; left > 0; left--) {
      const chunk = await this.#stream.get({ seq, next_by_subj: this.#chunksOf(meta.nuid) }, signal);
      if (chunk === undefined) throw damaged('is incomplete in');
      seq = chunk.sequence + 1;
      hash.update(chunk.body);
      if (left === 1 && digestOf(hash) !== meta.digest) throw damaged('fails its checksum in');
      yield chunk.body;
    }
  }

  async sweep(
    needed: AsyncIterable<string>,
    graceMs: number,
    signal?: AbortSignal,
  ): Promise<{ removed: number; freedBytes: number }> {
    const result = { removed: 0, freedBytes: 0 };
    const { subject } = this.#stream.layout;
    // Listed before the descriptions, so that an upload which ends meanwhile is seen to have one.
    const before = await this.#stream.info(signal, `${subject}.C.>`);
    if (!before?.state.messages) return result;
    const strays = new Set(Object.keys(before.state.subjects ?? {}));
    const cutoff = (await this.#serverTime(signal)) - graceMs;
    const isOld = ({ storedAt }: Stored): boolean => Date.parse(storedAt) < cutoff;
    const kept = new Set<string>();
    for await (const name of needed) kept.add(name);

    for await (const message of this.#stream.messages(`${subject}.M.>`, signal)) {
      const meta = metaOf(message);
      strays.delete(this.#chunksOf(meta.nuid));
      if (!meta.deleted && (kept.has(meta.name) || !isOld(message))) continue;
      const tombstone = meta.deleted
        ? message.sequence
        : await this.#describe({ ...meta, deleted: true }, message.sequence, signal);
      if (tombstone === undefined) continue;
      await this.#purge(this.#chunksOf(meta.nuid), signal);
      await this.#stream.remove(tombstone, signal);
      result.removed += 1;
      result.freedBytes += meta.size;
    }
    for (const stray of strays) {
      const newest = await this.#stream.get({ last_by_subj: stray }, signal);
      if (newest && isOld(newest)) await this.#stream.purge(newest.sequence, stray, signal);
    }
    return result;
  }

  /** If it is absent, gives the sequence on which its description must be conditional. */
  async #renewOr(name: string, signal?: AbortSignal): Promise<'renewed' | number> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const message = await this.#stream.get({ last_by_subj: this.#metaSubject(name) }, signal);
      if (message === undefined || metaOf(message).deleted) return message?.sequence ?? 0;
      // A server that is killed can bring back a description whose chunks are swept.
      if (!(await this.#hasChunks(metaOf(message), signal))) return message.sequence;
      if (await this.#describe(metaOf(message), message.sequence, signal)) return 'renewed';
    }
    throw contended(`The object ${name}`);
  }

  async #upload(name: string, bytes: Bytes, signal?: AbortSignal): Promise<Meta> {
    const session = await this.#stream.writable(signal);
    const nuid = newKey() + newKey();
    const subject = this.#chunksOf(nuid);
    const hash = createHash('sha256');
    const inFlight: Promise<unknown>[] = [];
    const counts = { size: 0, chunks: 0 };
    const most = Math.max(1, Math.min(CHUNK_BYTES, session.maxPayload - HEADER_BYTES));
    for await (const chunk of chunked(bytes, most)) {
      hash.update(chunk);
      counts.size += chunk.length;
      counts.chunks += 1;
      const sent = this.#stream.send(session, subject, chunk, undefined, signal);
      // It is awaited in its turn, unless an earlier failure ends the upload.
      sent.catch(() => {});
      if (inFlight.push(sent) >= WINDOW) await inFlight.shift();
    }
    await Promise.all(inFlight);
    // An upload that stalled for long may have been taken for an abandoned one.
    if (counts.chunks > 1 && !(await this.#hasChunks({ nuid, ...counts }, signal)))
      throw new Unavailable(`Part of the payload ${name} was lost on its way to NATS`);
    return { name, bucket: this.#stream.layout.key, nuid, ...counts, digest: digestOf(hash) };
  }

  async #hasChunks({ nuid, chunks }: Pick<Meta, 'nuid' | 'chunks'>, signal?: AbortSignal): Promise<boolean> {
    const subject = this.#chunksOf(nuid);
    return ((await this.#stream.info(signal, subject))?.state.subjects?.[subject] ?? 0) === chunks;
  }

  #describe(meta: Meta, after: number, signal?: AbortSignal): Promise<number | undefined> {
    const headers = { ...afterOnSubject(after), 'Nats-Rollup': 'sub' };
    const body = Buffer.from(JSON.stringify(meta));
    return unlessConflict(this.#stream.publish(this.#metaSubject(meta.name), body, headers, signal));
  }

  async #purge(subject: string, signal?: AbortSignal): Promise<void> {
    const newest = await this.#stream.get({ last_by_subj: subject }, signal);
    await this.#stream.purge(newest?.sequence ?? 0, subject, signal);
  }

  /** Ages are by the server's clock alone, so a device with a wrong one cannot sweep what is fresh. */
  async #serverTime(signal?: AbortSignal): Promise<number> {
    const seq = await this.#stream.publish(this.#chunksOf('clock'), new Uint8Array(), undefined, signal);
    const message = await this.#stream.get({ seq }, signal);
    if (message === undefined) throw new Unavailable('Another agent is sweeping the object store');
    await this.#stream.remove(seq, signal);
    return Date.parse(message.storedAt);
  }

  #metaSubject(name: string): string {
    return `${this.#stream.layout.subject}.M.${paddedBase64(Buffer.from(name))}`;
  }

  #chunksOf(nuid: string): string {
    return `${this.#stream.layout.subject}.C.${nuid}`;
  }
}
