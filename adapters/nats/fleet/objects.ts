import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Bytes } from '../../../actors/ports/files.ts';
import type { Objects } from '../../../actors/ports/fleet.ts';
import { Corrupt, Unavailable } from '../../../machines/kit/errors.ts';
import { HEADER_BYTES } from '../streams/documents.ts';
import { newKey } from '../streams/layout.ts';
import type { Stored } from '../streams/stored.ts';
import { afterOnSubject, contended, MOST_ATTEMPTS, unlessConflict } from '../streams/conditions.ts';
import type { Stream } from '../streams/stream.ts';
import { Pacer } from './pacer.ts';

/** Half a second at 1 Mbit/s, for which it holds up all else on the connection. */
const CHUNK_BYTES = 64 * 1024;
const MOST_UNFINISHED = 64;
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
  readonly #pacer = new Pacer();
  /** By name, the uploads that broke off, and that nobody is going on with just now. */
  readonly #unfinished = new Map<string, { readonly nuid: string; readonly chunkBytes: number }>();

  constructor(stream: Stream) {
    this.#stream = stream;
  }

  async put(name: string, bytes: () => Bytes, signal?: AbortSignal): Promise<void> {
    const { connection } = this.#stream;
    for (let giveUpAt: number | undefined; ; await sleep(RETRY_MS)) {
      try {
        const absent = await this.#renewOr(name, signal);
        if (absent === 'renewed') return;
        const meta = await this.#upload(name, bytes(), () => (giveUpAt = undefined), signal);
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

  async #upload(name: string, bytes: Bytes, onProgress: () => void, signal?: AbortSignal): Promise<Meta> {
    const session = await this.#stream.writable(signal);
    const chunkBytes = Math.max(1, Math.min(CHUNK_BYTES, session.maxPayload - HEADER_BYTES));
    const earlier = this.#unfinished.get(name);
    const stored = earlier?.chunkBytes === chunkBytes ? await this.#storedPrefix(earlier.nuid, signal) : 0;
    // Another upload of the same name may have taken it meanwhile.
    const from = earlier && this.#unfinished.delete(name) ? stored : 0;
    const nuid = earlier && from > 0 ? earlier.nuid : newKey() + newKey();
    const hash = createHash('sha256');
    const counts = { size: 0, chunks: 0 };
    const broken = new AbortController();
    const inFlight = new Set<Promise<unknown>>();
    try {
      for await (const chunk of chunked(bytes, chunkBytes)) {
        hash.update(chunk);
        counts.size += chunk.length;
        if (++counts.chunks <= from) continue;
        // The id keeps a chunk that arrives late, from a connection that broke, from being stored twice.
        const headers = { 'Nats-Msg-Id': `${nuid}.${counts.chunks}` };
        const { sent } = await this.#pacer.next(
          () => this.#stream.send(session, this.#chunksOf(nuid), chunk, headers, signal),
          signal,
        );
        const landed: Promise<unknown> = sent
          .then(onProgress, (error: unknown) => broken.abort(error))
          .finally(() => inFlight.delete(landed));
        inFlight.add(landed);
        broken.signal.throwIfAborted();
      }
      await Promise.all(inFlight);
      broken.signal.throwIfAborted();
    } catch (error) {
      if (!(error instanceof Corrupt)) this.#unfinished.set(name, { nuid, chunkBytes });
      for (const old of [...this.#unfinished.keys()].slice(0, -MOST_UNFINISHED)) this.#unfinished.delete(old);
      throw error;
    }
    // An upload that stalled for long may have been taken for an abandoned one.
    if (counts.chunks > 1 && !(await this.#hasChunks({ nuid, ...counts }, signal)))
      throw new Unavailable(`Part of the payload ${name} was lost on its way to NATS`);
    return { name, bucket: this.#stream.layout.key, nuid, ...counts, digest: digestOf(hash) };
  }

  /** How many chunks of an upload are there, or 0 if one is missing among them. */
  async #storedPrefix(nuid: string, signal?: AbortSignal): Promise<number> {
    const last = await this.#stream.get({ last_by_subj: this.#chunksOf(nuid) }, signal);
    const chunks = Number(last?.headers.get('nats-msg-id')?.split('.')[1] ?? 0);
    return (await this.#hasChunks({ nuid, chunks }, signal)) ? chunks : 0;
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
