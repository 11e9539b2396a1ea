import { createHash } from 'node:crypto';
import type { Journal, JournalEntry } from '../../../actors/ports/links.ts';
import { Corrupt, Fenced } from '../../../machines/kit/errors.ts';
import { numbered } from '../../../machines/pipelines/values/extent.ts';
import { type Documents, partsOf, toJson } from '../streams/documents.ts';
import { afterInStream, contended, MOST_ATTEMPTS, unlessConflict } from '../streams/conditions.ts';
import { Gone, hasDropped, type Stream, type StreamState } from '../streams/stream.ts';

/** A revision is the sequence of its message. */
export class NatsJournal implements Journal {
  readonly #stream: Stream;
  readonly #documents: Documents;
  /** The parts of the newest entry that we know of. */
  #parts: readonly number[] = [];
  /** The revision of this agent's last append. */
  #written = 0;
  /** The newest entry, if it cannot be read. It keeps the last sound state from the purge that removes both. */
  #damaged?: JournalEntry<unknown>;

  constructor(stream: Stream, documents: Documents) {
    this.#stream = stream;
    this.#documents = documents;
  }

  async latest<T>(signal?: AbortSignal): Promise<JournalEntry<T> | undefined> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const written = this.#written;
      const state = await this.#stream.state(signal);
      const revision = state.last_seq;
      const newest = revision === 0 ? { state: undefined } : await this.#entry<T>(revision, signal);
      if (typeof newest === 'object') {
        if (revision >= written) return revision === 0 ? undefined : { revision, ...newest };
        const reason = `NATS has lost ${this.#named(revision + 1, written)}`;
        return { revision, ...newest, damage: { reason, isFinal: true } };
      }
      // An entry that has just been replaced loses its parts.
      if ((await this.#stream.state(signal)).last_seq !== revision) continue;
      const isSalvaged = state.messages === 0 && this.#damaged?.revision === revision;
      if (!isSalvaged) this.#damaged = await this.#salvage(state, newest, signal);
      return this.#damaged as JournalEntry<T>;
    }
    throw contended(`The ${this.#stream.layout.purpose}`);
  }

  async append(writer: string, revision: number, state: unknown, signal?: AbortSignal): Promise<number> {
    const { subject, purpose } = this.#stream.layout;
    const json = toJson(state, `An entry for the ${purpose}`);
    const stamp = createHash('sha256').update(JSON.stringify(writer)).update(json).digest('hex').slice(0, 32);
    const replaced = this.#parts;
    try {
      const packed = await this.#documents.pack(json, 'journal', signal);
      const headers = { ...packed.headers, ...afterInStream(revision), 'Troupe-Write': stamp };
      // At its next start the server would drop whatever follows the damage in its block.
      if (this.#damaged?.revision === revision) await this.#stream.empty(revision, signal);
      const stored = await unlessConflict(this.#stream.publish(subject, packed.body, headers, signal));
      const parts = stored === undefined ? await this.#partsOfRepeat(revision, stamp, signal) : packed.parts;
      [this.#parts, this.#written, this.#damaged] = [parts, stored ?? revision + 1, undefined];
      await this.#documents.release('journal', replaced, parts);
      return stored ?? revision + 1;
    } catch (error) {
      throw error instanceof Gone ? new Fenced(error.message) : error;
    }
  }

  /** After a conflict, tells a repeat of this very write from a rival's, and both from a loss. */
  async #partsOfRepeat(revision: number, stamp: string, signal?: AbortSignal): Promise<number[]> {
    const { subject, purpose } = this.#stream.layout;
    const { last_seq: last } = await this.#stream.state(signal);
    const newest =
      (await this.#stream.get({ last_by_subj: subject }, signal)) ??
      (last === 0 ? undefined : await this.#stream.get({ seq: last }, signal));
    if (newest?.sequence === revision + 1 && newest.headers.get('troupe-write') === stamp)
      return partsOf(newest);
    if (last < this.#written || (newest?.sequence ?? 0) < last)
      throw new Corrupt(`NATS has lost the newest entries of the ${purpose}`);
    throw new Fenced(`Another agent has written the ${purpose}`);
  }

  /** The state in an entry, or what keeps it from being read. */
  async #entry<T>(seq: number, signal?: AbortSignal): Promise<{ state: T } | 'message' | 'parts'> {
    const message = await this.#stream.get({ seq }, signal);
    if (message === undefined) return 'message';
    try {
      const unpacked = await this.#documents.unpack<T>(message, signal);
      if (unpacked === undefined) return 'parts';
      this.#parts = partsOf(message);
      return { state: unpacked.document };
    } catch (error) {
      if (!(error instanceof Corrupt)) throw error;
      return message.headers.get('troupe-encoding') === 'parts' ? 'parts' : 'message';
    }
  }

  async #salvage(
    stream: StreamState,
    fault: 'message' | 'parts',
    signal?: AbortSignal,
  ): Promise<JournalEntry<unknown>> {
    const { first_seq: first, last_seq: revision, messages } = stream;
    const isFinal = fault === 'parts' || messages === 0 || hasDropped(stream);
    const entry = (from: number, state: unknown): JournalEntry<unknown> => {
      const what = this.#named(from, revision);
      const reason = isFinal ? `NATS has lost ${what}` : `NATS cannot read ${what}: its data is damaged`;
      return { revision, state, damage: { reason, isFinal } };
    };
    for (let seq = revision - 1; seq >= Math.max(1, first); seq--) {
      const older = await this.#entry(seq, signal);
      if (typeof older === 'object') return entry(seq + 1, older.state);
    }
    return entry(1, undefined);
  }

  #named(first: number, last: number): string {
    const { name, purpose } = this.#stream.layout;
    return `${numbered('message', { first, last })} of the stream ${name} (${purpose})`;
  }
}
