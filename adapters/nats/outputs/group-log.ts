import { Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { numbered, outside, type Span } from '../../../machines/pipelines/values/extent.ts';
import type { Origin, Value } from '../../../machines/pipelines/values/value.ts';
import type { Session } from '../client/dial.ts';
import { HEADER_BYTES } from '../streams/documents.ts';
import { groupSubject, grownSubject } from '../streams/layout.ts';
import type { LogKind } from '../streams/mender.ts';
import type { Stored } from '../streams/stored.ts';
import { afterInStream, Conflict, contended, MOST_ATTEMPTS } from '../streams/conditions.ts';
import { Outgrown, type Stream } from '../streams/stream.ts';
import { type LogSupport, StreamLog } from '../streams/stream-log.ts';
import { Announcer } from './announcer.ts';
import {
  bodyOf,
  type StoredGroup,
  groupIn,
  type Head,
  headersOf,
  headIn,
  isPast,
  leadingRows,
  type Marks,
  NO_MARKS,
  raised,
  valuesIn,
} from './groups.ts';
import { Positions } from './positions.ts';

export interface Outgoing {
  readonly value: Value;
  readonly origin: Origin;
}

/** Where the next message goes. */
interface Tail extends Pick<Head, 'sequence' | 'last' | 'marks'> {
  /** The values of the newest message, if it is a group. */
  readonly unannounced: readonly Value[];
}

/**
 * An output's stream as a log of messages.
 *
 * The server announces a lone value as it stores it. A group is announced by whoever appends the next message, in
 * the same write to the socket, and every append ends with a lone value. So a group that is the newest message has
 * not been announced, and the repeat of its append does that.
 */
export class GroupLog extends StreamLog<StoredGroup> {
  readonly positions: Positions = new Positions(this);
  /** The highest position of a value that this agent has seen. */
  lastSeen = 0;
  readonly #announcer: Announcer;
  readonly #turns = new Turns();
  /** The end of the log as we last saw it, and in which session. */
  #known?: { readonly tail: Tail; readonly session: Session };
  /** The last position of the last group that this agent announced. */
  #announced = 0;
  #takesGroupsIn?: Session;

  constructor(stream: Stream, publicSubject: string, support: LogSupport, reportLoss: LogKind['reportLoss']) {
    super(stream.layout.key, stream, grownSubject(stream.layout.key), support, {
      name: 'output',
      isSound: (message) => headIn(message) !== undefined,
      beforeMending: (signal) => this.#keepPositions(signal),
      named: (span, signal) => this.#named(span, signal),
      reportLoss,
    });
    this.#announcer = new Announcer(stream.connection, publicSubject);
  }

  saw(position: number): void {
    this.lastSeen = Math.max(this.lastSeen, position);
  }

  append(values: readonly Outgoing[], signal?: AbortSignal): Promise<void> {
    return this.#turns.next(async () => {
      for (let left = values, conflicts = 0; left.length > 0; ) {
        try {
          left = await this.#appendSome(left, signal);
        } catch (error) {
          this.#known = undefined;
          this.lostTrack();
          if (!(error instanceof Conflict || error instanceof Outgrown)) throw error;
          if (++conflicts > MOST_ATTEMPTS + values.length) throw contended(this.stream.layout.name);
        }
      }
    }, signal);
  }

  /** Past padding and damage, the marks are those of the last sound message. */
  async newest(
    signal?: AbortSignal,
  ): Promise<{ sequence: number; last: number; marks: Marks; group?: StoredGroup }> {
    await this.mender.mendAfterOutage(signal);
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const { lastSeen } = this;
      const survey = await this.survey(signal);
      const { last: sequence, gaps, state } = survey;
      const sound = await this.positions.nearest(sequence, -1, survey, signal);
      if (sound) this.positions.note(sound.head);
      const last = await this.positions.end(survey, signal);
      const isEmpty = sequence < Math.max(1, state.first_seq);
      const isSealed = sound?.head.sequence === sequence || isEmpty || outside(gaps, sequence, -1) < sequence;
      if (isSealed && last >= lastSeen) {
        const group = sound && (await this.decode(sound.message).catch(() => undefined));
        return { sequence, last, marks: sound?.head.marks ?? NO_MARKS, group };
      }
      await this.mend(0, signal);
    }
    throw contended(this.stream.layout.name);
  }

  protected async decode(message: Stored): Promise<StoredGroup> {
    return groupIn(message);
  }

  protected override weightOf({ rows }: StoredGroup): number {
    return rows.length;
  }

  /** Stores one message, and gives the values that are left. */
  async #appendSome(values: readonly Outgoing[], signal?: AbortSignal): Promise<readonly Outgoing[]> {
    const { stream } = this;
    const session = await stream.writable(signal);
    const tail = this.#known?.session === session ? this.#known.tail : await this.#readTail(signal);
    this.#known = { tail, session };
    const fresh = unmarked(values, tail.marks);
    const [first] = fresh;
    if (first === undefined) return this.#tellReaders(session);
    const grouped = fresh.slice(0, -1).map(({ value }) => value);
    const rows = leadingRows(grouped, session.maxPayload - HEADER_BYTES);
    const isGroup = rows.count > 1;
    const lone = isGroup ? '' : recordOf(first.value, session.maxPayload - HEADER_BYTES);
    const taken = fresh.slice(0, isGroup ? rows.count : 1);
    if (isGroup && this.#takesGroupsIn !== session) {
      await stream.ensure(signal);
      this.#takesGroupsIn = session;
    }
    const head = {
      sequence: tail.sequence + 1,
      first: tail.last + 1,
      last: tail.last + taken.length,
      marks: taken.reduce((marks, { origin }) => raised(marks, origin), tail.marks),
    };
    const headers = {
      ...afterInStream(tail.sequence),
      ...headersOf(head),
    };
    const [subject, body] = isGroup
      ? [groupSubject(stream.layout), bodyOf(rows.json)]
      : [stream.layout.subject, Buffer.from(lone)];
    signal?.throwIfAborted();
    if (tail.unannounced.length > 0 && tail.last !== this.#announced) {
      this.#announced = tail.last;
      await this.#announcer.announce(session, tail.unannounced);
    }
    await stream.send(session, subject, body, headers);
    this.keep(head.sequence, `{"head":${JSON.stringify(head)},"rows":${isGroup ? rows.json : `[${lone}]`}}`);
    this.positions.note(head);
    this.saw(head.last);
    this.#known = { session, tail: { ...head, unannounced: isGroup ? grouped.slice(0, rows.count) : [] } };
    return taken.length < fresh.length ? fresh.slice(taken.length) : this.#tellReaders(session);
  }

  /** Also after a repeat that added nothing, since whoever stored the values may have died before this. */
  async #tellReaders(session: Session): Promise<[]> {
    this.wake();
    if (!session.client.isClosed()) session.client.publish(grownSubject(this.key), this.newMessageId());
    await this.stream.connection.flush(session);
    return [];
  }

  async #readTail(signal?: AbortSignal): Promise<Tail> {
    const { group, ...end } = await this.newest(signal);
    const isUnannounced = group?.head.sequence === end.sequence && group.rows.length > 1;
    return {
      ...end,
      unannounced: isUnannounced ? valuesIn(group) : [],
    };
  }

  /**
   * If the log has lost positions, gives them to the damaged message at its end, or to padding that is yet to come.
   * Gives the sequence that the stream must reach for that.
   */
  async #keepPositions(signal?: AbortSignal): Promise<number> {
    // In this order, what is appended meanwhile cannot look like a loss.
    const [{ lastSeen }, { reached }] = [this, this.mender];
    const { hidden } = await this.bounds(signal);
    const used = Math.max(lastSeen, hidden);
    const survey = await this.survey(signal);
    if (used <= (await this.positions.end(survey, signal))) return 0;
    const { last, gaps, state } = survey;
    const isHeld = last >= Math.max(1, state.first_seq) && outside(gaps, last, -1) === last;
    const isDamaged =
      isHeld && (await this.positions.nearest(last, -1, survey, signal))?.head.sequence !== last;
    const sequence = isDamaged ? last : Math.max(last + 1, reached);
    const lead = used - sequence;
    await this.changeBounds((bounds) => (bounds.lead < lead ? { ...bounds, lead } : bounds), signal);
    return sequence;
  }

  async #named(span: Span, signal?: AbortSignal): Promise<string> {
    return numbered('value', await this.positions.of(span, await this.survey(signal), signal));
  }
}

/** A group fits in one message, so each of its values would too. */
function recordOf(value: Value, room: number): string {
  const json = JSON.stringify(value);
  const bytes = Buffer.byteLength(json);
  if (bytes <= room) return json;
  throw new Refused(
    `The record of value ${value.id}, with its parents and command, is ${bytes} bytes, and the NATS ` +
      `server's max_payload leaves room for ${room}. Raise max_payload, or use smaller snapshots`,
  );
}

/** Those that the marks do not cover, as each raises them in turn. */
function unmarked(values: readonly Outgoing[], marks: Marks): Outgoing[] {
  return values.filter(({ origin }) => {
    if (!isPast(origin, marks)) return false;
    marks = raised(marks, origin);
    return true;
  });
}
