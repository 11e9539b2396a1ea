import type { KeyedStore } from '../../../actors/ports/links.ts';
import { counted } from '../../../machines/pipelines/changes.ts';
import type { Session } from '../client/dial.ts';
import { clear, DELETED, Deletions } from './deletions.ts';
import { type Documents, partsOf, toJson } from './documents.ts';
import { tokenOf } from './layout.ts';
import type { Stored } from './stored.ts';
import { afterOnSubject, contended, MOST_ATTEMPTS, unlessConflict } from './conditions.ts';
import { orFull, type Stream } from './stream.ts';

const DELETED_TOGETHER = 256;

/** What a key holds, if anything, and the message to name when replacing it. */
export interface StoredItem<T> {
  readonly item?: T;
  readonly message?: Stored;
}

const isDeleted = (message: Stored): boolean => message.headers.has('troupe-deleted');
const slotOf = (subject: string): string => subject.split('.').slice(-2).join('.');

/**
 * One subject for each key, whose newest message counts. Earlier ones are removed one by one: what a limit, a rollup
 * or a purge has removed can come back when a server of 2.10 or later is killed, and would undo a deletion.
 */
export class NatsKeyedStore<T> implements KeyedStore<T> {
  readonly #stream: Stream;
  readonly #documents: Documents;
  readonly #deletions: Deletions;
  readonly #reportLoss?: (message: string) => void;
  #sweptIn?: Session;
  /** Keys that the server counts, and cannot read. */
  #damaged = 0;

  constructor(stream: Stream, documents: Documents, reportLoss?: (message: string) => void) {
    this.#reportLoss = reportLoss;
    this.#stream = stream;
    this.#documents = documents;
    this.#deletions = new Deletions(stream);
  }

  async get(key: string, signal?: AbortSignal): Promise<T | undefined> {
    return (await this.#settled(() => this.held(key, signal), signal)).item;
  }

  put(key: string, item: T, signal?: AbortSignal): Promise<void> {
    return this.#overwrite(key, item, signal);
  }

  delete(key: string, signal?: AbortSignal): Promise<void> {
    return this.#overwrite(key, undefined, signal);
  }

  async deleteAll(keys: readonly string[], signal?: AbortSignal): Promise<void> {
    const subjects = [...new Set(keys)].map((key) => this.#subject(key));
    for (let at = 0; at < subjects.length; at += DELETED_TOGETHER) {
      const asked = subjects
        .slice(at, at + DELETED_TOGETHER)
        .map((subject) => this.#stream.get({ last_by_subj: subject }, signal));
      const messages = (await Promise.all(asked)).filter((message) => message !== undefined);
      if (messages.length === 0) continue;
      if ((await orFull(this.#deletions.delete(messages, this.#damaged === 0, signal))) === 'full')
        for (const { subject, sequence } of messages) await clear(this.#stream, subject, sequence, signal);
      for (const message of messages)
        await this.#documents.release(slotOf(message.subject), partsOf(message));
    }
  }

  async count(signal?: AbortSignal): Promise<number> {
    const session = await this.#stream.connection.session(signal);
    if (this.#sweptIn !== session) {
      await this.#sweep(signal);
      this.#sweptIn = session;
    }
    const subjects = (await this.#settled(() => this.#stream.info(signal), signal))?.state.num_subjects ?? 0;
    // Not by a filter on the subjects, which a 2.9 server can answer wrongly after a kill.
    const deletion =
      subjects > 0 && (await this.#stream.get({ last_by_subj: this.#deletions.subject }, signal));
    return Math.max(0, subjects - (deletion ? 1 : 0) - this.#damaged);
  }

  async *all(signal?: AbortSignal): AsyncIterable<T> {
    for await (const message of this.#messages(signal)) {
      if (isDeleted(message)) continue;
      const unpacked = await this.#documents.unpack<T>(message, signal);
      if (unpacked) yield unpacked.document;
      // An item that has been replaced meanwhile comes later. For one whose parts are lost, this throws.
      else await this.#documents.newest(this.#stream, message.subject, signal);
    }
  }

  async held(key: string, signal?: AbortSignal): Promise<StoredItem<T>> {
    const newest = await this.#documents.newest<T>(this.#stream, this.#subject(key), signal);
    if (newest === undefined) return {};
    return { message: newest.message, item: isDeleted(newest.message) ? undefined : newest.document };
  }

  /** Puts an item, or deletes for `undefined`, if `previous` is still the key's message. */
  async swap(
    key: string,
    previous: Stored | undefined,
    item: T | undefined,
    signal?: AbortSignal,
  ): Promise<boolean> {
    const subject = this.#subject(key);
    const slot = slotOf(subject);
    const json = toJson(item, `An item for ${this.#stream.layout.purpose}`);
    const packed = await this.#documents.pack(json, slot, signal);
    const headers = {
      ...(item === undefined ? DELETED : packed.headers),
      ...afterOnSubject(previous?.sequence ?? 0),
    };
    const write = unlessConflict(this.#stream.publish(subject, packed.body, headers, signal));
    const written = await (item === undefined ? orFull(write) : write);
    if (written === undefined) return false;
    // With no room for the mark, only the removal is left.
    const sequence = written === 'full' ? (previous?.sequence ?? 0) : written;
    // A server that is killed can forget a removal but not a write, so the item is overwritten first.
    if (item === undefined) await clear(this.#stream, subject, sequence, signal);
    else if (previous) await this.#stream.remove(previous.sequence, signal);
    await this.#documents.release(slot, partsOf(previous), packed.parts);
    return true;
  }

  /** Removes what a crash has left of the messages that this one replaced. */
  removeBefore({ subject, sequence }: Stored, signal?: AbortSignal): Promise<void> {
    return clear(this.#stream, subject, sequence - 1, signal);
  }

  /** Clears the marks of deletions that a crash left, which would be counted, and looks for damage. */
  async #sweep(signal?: AbortSignal): Promise<void> {
    const before = (await this.#stream.info(signal))?.state;
    let sound = 0;
    for await (const message of this.#messages(signal)) {
      if (isDeleted(message) && message.subject !== this.#deletions.subject)
        await clear(this.#stream, message.subject, message.sequence, signal);
      else sound += 1;
    }
    const after = (await this.#stream.info(signal))?.state;
    // What was written meanwhile may have been missed.
    if (after === undefined || after.last_seq !== before?.last_seq) return;
    const damaged = Math.max(0, (after.num_subjects ?? 0) - sound);
    const { name, purpose } = this.#stream.layout;
    if (damaged > this.#damaged)
      this.#reportLoss?.(
        `NATS cannot read ${counted(damaged, 'item')} of the stream ${name} (${purpose}): its data is damaged`,
      );
    this.#damaged = damaged;
  }

  async #overwrite(key: string, item: T | undefined, signal?: AbortSignal): Promise<void> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const previous = await this.#stream.get({ last_by_subj: this.#subject(key) }, signal);
      if (item === undefined && previous === undefined) return;
      if (await this.swap(key, previous, item, signal)) return;
    }
    throw contended(`An item of ${this.#stream.layout.purpose}`);
  }

  /** Reads again if the server was away meanwhile, since it may have come back with deleted items. */
  async #settled<R>(read: () => Promise<R>, signal?: AbortSignal): Promise<R> {
    for (let session = await this.#deletions.settled(signal); ; ) {
      const [found, before] = [await read(), session];
      session = await this.#deletions.settled(signal);
      if (session === before) return found;
    }
  }

  async *#messages(signal?: AbortSignal): AsyncIterable<Stored> {
    const session = await this.#deletions.settled(signal);
    const { messages = 0, num_subjects: keys = 0 } = (await this.#stream.info(signal))?.state ?? {};
    for await (const message of this.#stream.messages(`${this.#stream.layout.subject}.*`, signal)) {
      // A crash of an agent or of the server can leave a message beside the one that replaced it.
      const newest =
        messages > keys || this.#stream.connection.current !== session
          ? await this.#settled(() => this.#stream.get({ last_by_subj: message.subject }, signal), signal)
          : message;
      if (newest?.sequence === message.sequence) yield message;
      else await this.#stream.remove(message.sequence, signal);
    }
  }

  #subject(key: string): string {
    return `${this.#stream.layout.subject}.${tokenOf(key)}`;
  }
}
