import type { Bucket, Revisioned } from '../../../actors/ports/fleet.ts';
import type { Headers } from '../client/connection.ts';
import { type Documents, partsOf, toJson } from '../streams/documents.ts';
import { tokenOf } from '../streams/layout.ts';
import type { Stored } from '../streams/stored.ts';
import { afterOnSubject, unlessConflict } from '../streams/conditions.ts';
import type { Stream } from '../streams/stream.ts';

/** The header that other key-value clients put on a deletion. */
const isDeleted = (message: Stored): boolean => message.headers.has('kv-operation');

/** A JetStream key-value bucket. Reads go to the stream's leader, never to a replica that may lag. */
export class NatsBucket<T> implements Bucket<T> {
  readonly #stream: Stream;
  readonly #documents: Documents;

  constructor(stream: Stream, documents: Documents) {
    this.#stream = stream;
    this.#documents = documents;
  }

  async get(key: string, signal?: AbortSignal): Promise<Revisioned<T>> {
    const subject = this.#subject(key);
    const message = await this.#stream.get({ last_by_subj: subject }, signal);
    if (message === undefined || isDeleted(message))
      return { revision: message?.sequence ?? 0, item: undefined };
    const unpacked = await this.#documents.unpack<T>(message, signal);
    if (unpacked) return { revision: message.sequence, item: unpacked.document };
    const newest = await this.#documents.newest<T>(this.#stream, subject, signal);
    return { revision: newest?.message.sequence ?? 0, item: newest?.document };
  }

  swap(key: string, revision: number, item: T, signal?: AbortSignal): Promise<boolean> {
    return this.#write(key, item, afterOnSubject(revision), signal);
  }

  async put(key: string, item: T, signal?: AbortSignal): Promise<void> {
    await this.#write(key, item, {}, signal);
  }

  async delete(key: string, signal?: AbortSignal): Promise<void> {
    const message = await this.#stream.get({ last_by_subj: this.#subject(key) }, signal);
    if (message === undefined) return;
    await this.#stream.remove(message.sequence, signal);
    await this.#documents.release(this.#slot(key), partsOf(message));
  }

  async *all(
    signal?: AbortSignal,
    after = 0,
  ): AsyncIterable<{ item: T; revision: number; storedAt: string }> {
    for await (const message of this.#stream.messages(`${this.#stream.layout.subject}.>`, signal, after)) {
      const unpacked = isDeleted(message) ? undefined : await this.#documents.unpack<T>(message, signal);
      if (unpacked) yield { item: unpacked.document, revision: message.sequence, storedAt: message.storedAt };
    }
  }

  watch(key: string, listener: () => void): () => void {
    const { layout, connection } = this.#stream;
    const subject = `troupe.stored.${layout.key}.${keyToken(key)}`;
    return connection.listen({ subject, onMessage: () => listener(), onStanding: listener });
  }

  async #write(key: string, item: T, condition: Headers, signal?: AbortSignal): Promise<boolean> {
    const { layout } = this.#stream;
    const slot = this.#slot(key);
    const { body, headers, parts } = await this.#documents.pack(toJson(item, layout.purpose), slot, signal);
    const written = this.#stream.publish(this.#subject(key), body, { ...headers, ...condition }, signal);
    if ((await unlessConflict(written)) === undefined) return false;
    await this.#documents.release(slot, [], parts);
    return true;
  }

  #slot(key: string): string {
    return `${this.#stream.layout.key}.${tokenOf(key)}`;
  }

  #subject(key: string): string {
    return `${this.#stream.layout.subject}.${keyToken(key)}`;
  }
}

/** A key as it is, where a bucket allows that, so that an operator can read it. */
function keyToken(key: string): string {
  return /^[\w/-]{1,200}$/.test(key) ? key : `=${tokenOf(key)}`;
}
