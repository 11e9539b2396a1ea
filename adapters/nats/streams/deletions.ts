/**
 * Deletes many items of a keyed stream with one write. That message names them, with those deleted before, and stays
 * until the next. So whoever comes later can finish a removal that was cut off, or that a killed server has forgotten.
 */
import type { Session } from '../client/dial.ts';
import { HEADER_BYTES } from './documents.ts';
import type { Stored } from './stored.ts';
import { afterOnSubject, contended, MOST_ATTEMPTS, unlessConflict } from './conditions.ts';
import type { Stream } from './stream.ts';

export const DELETED = { 'Troupe-Deleted': 'true' };
/** A 2.9 server can forget a removal at several kills in a row, so it stays on record behind this many others. */
const MOST_NAMED = 2048;
const NAME_BYTES = 56;
const IN_FLIGHT = 256;

interface Deletion {
  /** Every message up to this sequence is deleted. */
  readonly through: number;
  /** So is every message of each of these keys, up to that sequence. */
  readonly others: readonly (readonly [token: string, sequence: number])[];
}

function deletionIn(message: Stored | undefined): Deletion {
  return message ? (JSON.parse(message.body.toString()) as Deletion) : { through: 0, others: [] };
}

/** Oldest first, so that a crash leaves the newest. */
export async function clear(
  stream: Stream,
  subject: string,
  through: number,
  signal?: AbortSignal,
): Promise<void> {
  for (let seq = 1; seq <= through; ) {
    const oldest = await stream.get({ seq, next_by_subj: subject }, signal);
    if (oldest === undefined || oldest.sequence > through) return;
    await stream.remove(oldest.sequence, signal);
    seq = oldest.sequence + 1;
  }
}

export class Deletions {
  readonly subject: string;
  readonly #stream: Stream;
  readonly #anyKey: string;
  /** The newest deletion that is known to be carried out, and in which session. */
  #finished?: { readonly sequence: number; readonly session: Session };

  constructor(stream: Stream) {
    this.#stream = stream;
    this.subject = `${stream.layout.subject}.deleted`;
    this.#anyKey = `${stream.layout.subject}.*`;
  }

  /** Gives a session in which no message that was deleted can be read. */
  async settled(signal?: AbortSignal): Promise<Session> {
    const session = await this.#stream.connection.session(signal);
    if (this.#finished?.session !== session) await this.#finishNewest(session, signal);
    return session;
  }

  /** `messages` are the newest of their subjects. */
  async delete(messages: readonly Stored[], mayPurge: boolean, signal?: AbortSignal): Promise<void> {
    const stream = this.#stream;
    const sorted = messages.toSorted((a, b) => a.sequence - b.sequence);
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const session = await stream.connection.session(signal);
      const previous = await this.#finishNewest(session, signal);
      const { messages: held = 0, num_subjects: subjects = 0 } = (await stream.info(signal))?.state ?? {};
      // A replica could bring back what was purged, with no break in our session.
      const oldest = mayPurge && !session.isCluster ? await this.#oldestAmong(sorted, signal) : 0;
      const earlier = deletionIn(previous);
      const through = Math.max(oldest, earlier.through);
      const rest = sorted.filter(({ sequence }) => sequence > through);
      const room = Math.floor((session.maxPayload - HEADER_BYTES) / NAME_BYTES);
      const others = [
        ...earlier.others.filter(([, sequence]) => sequence > through),
        ...rest.map(
          ({ subject, sequence }) => [subject.slice(subject.lastIndexOf('.') + 1), sequence] as const,
        ),
      ];
      const deletion: Deletion = { through, others: others.slice(-Math.max(1, Math.min(MOST_NAMED, room))) };
      const headers = { ...DELETED, ...afterOnSubject(previous?.sequence ?? 0) };
      const body = Buffer.from(JSON.stringify(deletion));
      const sequence = await unlessConflict(stream.publish(this.subject, body, headers, signal));
      if (sequence === undefined) continue;
      await stream.purge(oldest, this.#anyKey, signal);
      await Promise.all(
        rest.map((each) =>
          held > subjects
            ? clear(stream, each.subject, each.sequence, signal)
            : stream.remove(each.sequence, signal),
        ),
      );
      if (previous && previous.sequence > oldest) await stream.remove(previous.sequence, signal);
      this.#finished = { sequence, session };
      return;
    }
    throw contended(`The ${stream.layout.purpose}`);
  }

  /** The last sequence up to which the stream holds no item but these, or 0. */
  async #oldestAmong(sorted: readonly Stored[], signal?: AbortSignal): Promise<number> {
    let through = 0;
    for (const { sequence } of sorted) {
      for (let seq = through + 1; seq < sequence; ) {
        const next = await this.#stream.get({ seq, next_by_subj: this.#anyKey }, signal);
        if (next?.sequence !== sequence && next?.subject !== this.subject) return through;
        seq = next.sequence + 1;
      }
      through = sequence;
    }
    return through;
  }

  /** It only reads where nothing is left to remove, so a full disk bars no reader. */
  async #finishNewest(session: Session, signal?: AbortSignal): Promise<Stored | undefined> {
    const stream = this.#stream;
    const message = await stream.get({ last_by_subj: this.subject }, signal);
    if (message && (this.#finished?.session !== session || this.#finished.sequence !== message.sequence)) {
      const { through, others } = deletionIn(message);
      const oldest = await stream.get({ seq: 1, next_by_subj: this.#anyKey }, signal);
      if (oldest && oldest.sequence <= through) await stream.purge(through, this.#anyKey, signal);
      for (let at = 0; at < others.length; at += IN_FLIGHT)
        await Promise.all(
          others
            .slice(at, at + IN_FLIGHT)
            .map(([token, sequence]) => clear(stream, `${stream.layout.subject}.${token}`, sequence, signal)),
        );
    }
    this.#finished = { sequence: message?.sequence ?? 0, session };
    return message;
  }
}
