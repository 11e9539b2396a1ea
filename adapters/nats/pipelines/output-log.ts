import type { OutputLog, Placed } from '../../../actors/ports/links.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { outside } from '../../../machines/pipelines/values/extent.ts';
import {
  type Origin,
  type OutputAddress,
  parseValueId,
  type Value,
} from '../../../machines/pipelines/values/value.ts';
import { publicSubject } from '../../shared/subjects.ts';
import type { Session } from '../client/dial.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { damaged, HEADER_BYTES } from '../streams/documents.ts';
import type { Keyed } from '../streams/layout.ts';
import type { LogKind } from '../streams/mender.ts';
import {
  afterInStream,
  Conflict,
  contended,
  MOST_ATTEMPTS,
  type Stored,
  type Stream,
} from '../streams/stream.ts';
import { type LogSupport, StreamLog } from '../streams/stream-log.ts';

const BATCH_VALUES = 256;
const BATCH_CHARS = 4 * 1024 * 1024;

/** The highest origin of each kind up to some position. Every message carries them. */
type Marks = readonly [inbox: number, snapshot: number, index: number];

interface Tail {
  readonly position: number;
  readonly marks: Marks;
}

interface Outgoing {
  readonly origin: Origin;
  readonly json: string;
}

const NO_MARKS: Marks = [-1, -1, -1];

function isPast(origin: Origin, [inbox, snapshot, index]: Marks): boolean {
  if (origin.kind === 'inbox') return origin.position > inbox;
  return origin.snapshot > snapshot || (origin.snapshot === snapshot && origin.index > index);
}

function raised([inbox, snapshot, index]: Marks, origin: Origin): Marks {
  return origin.kind === 'inbox'
    ? [origin.position, snapshot, index]
    : [inbox, origin.snapshot, origin.index];
}

function writtenMarks({ headers }: Stored): RegExpExecArray | null {
  return /^(-?\d+) (-?\d+) (-?\d+)$/.exec(headers.get('troupe-marks') ?? '');
}

function marksOf(message: Stored): Marks {
  const found = writtenMarks(message);
  if (!found) throw damaged(message, 'no agent wrote it');
  return [Number(found[1]), Number(found[2]), Number(found[3])];
}

export class NatsOutputLog extends StreamLog<Value> implements OutputLog {
  readonly #turns = new Turns();
  /** The end of the log as we last saw it, and in which session. */
  #known?: { readonly tail: Tail; readonly session: Session };

  constructor(
    address: Keyed<OutputAddress>,
    stream: Stream,
    support: LogSupport,
    reportLoss: LogKind['reportLoss'],
  ) {
    const isSound = (message: Stored): boolean => writtenMarks(message) !== null;
    super(address.key, stream, publicSubject('out', address), support, {
      name: 'output',
      isSound,
      reportLoss,
    });
  }

  async append(values: readonly Value[], signal?: AbortSignal): Promise<void> {
    if (values.length === 0) return;
    // The wait for a connection comes before the turn, or waits would add up during an outage.
    const { maxPayload } = await this.stream.writable(signal);
    const outgoing = values.map((value) => this.#encode(value, maxPayload - HEADER_BYTES));
    await this.#turns.next(async () => {
      for (let from = 0, conflicts = 0; from < outgoing.length; ) {
        try {
          from = await this.#appendBatch(outgoing, from, signal);
        } catch (error) {
          this.#known = undefined;
          this.lostTrack();
          if (!(error instanceof Conflict)) throw error;
          if (++conflicts > MOST_ATTEMPTS + outgoing.length) throw contended(this.stream.layout.name);
        }
      }
    }, signal);
  }

  /** The highest inbox position that was ever appended and, if that is the newest value, when the inbox stored it. */
  async inboxMark(signal?: AbortSignal): Promise<{ position: number; storedAt?: string }> {
    const { marks, message } = await this.#readTail(signal);
    const newest = message && (await this.decode(message).catch(() => undefined));
    const isFromInbox = newest !== undefined && parseValueId(newest.id)?.origin.kind === 'inbox';
    return { position: marks[0], storedAt: isFromInbox ? newest.createdAt : undefined };
  }

  async lastSnapshot(signal?: AbortSignal): Promise<number> {
    return Math.max(0, (await this.#readTail(signal)).marks[1]);
  }

  /** Marks only rise, so the value is in the first message whose marks have reached its origin. */
  async find(id: string, origin: Origin, signal?: AbortSignal): Promise<Placed<Value> | undefined> {
    const survey = await this.survey(signal);
    let { first: low, last: high } = survey;
    let found: Stored | undefined;
    while (low <= high) {
      const middle = Math.floor((low + high) / 2);
      const message = await this.mender.nearestSound(middle, 1, survey.state, survey.gaps, signal);
      if (message !== undefined && isPast(origin, marksOf(message))) low = message.sequence + 1;
      else [found, high] = [message ?? found, middle - 1];
    }
    const entry = found && (await this.decode(found));
    if (found && entry?.id === id) return { position: found.sequence, entry };
    // Where it would be, there may be a message that cannot be read.
    const place = outside(survey.gaps, low, 1);
    const isUnread = place < (found?.sequence ?? survey.last + 1);
    const damage = isUnread ? await this.examine(place, survey, signal) : undefined;
    if (damage) throw damage;
    return undefined;
  }

  protected async decode(message: Stored): Promise<Value> {
    marksOf(message);
    try {
      return JSON.parse(message.body.toString()) as Value;
    } catch {
      throw damaged(message, 'it is not JSON');
    }
  }

  #encode(value: Value, room: number): Outgoing {
    const parsed = parseValueId(value.id);
    if (parsed?.key !== this.key) {
      throw new Refused(`The value ${value.id} does not belong among the ${this.stream.layout.purpose}`);
    }
    const json = JSON.stringify(value);
    const bytes = Buffer.byteLength(json);
    if (bytes > room) {
      throw new Refused(
        `The record of value ${value.id}, with its parents and command, is ${bytes} bytes, and the NATS ` +
          `server's max_payload leaves room for ${room}. Raise max_payload, or use smaller snapshots`,
      );
    }
    return { origin: parsed.origin, json };
  }

  /** Sends values from this index on without waiting between them, and gives the index to go on from. */
  async #appendBatch(values: readonly Outgoing[], from: number, signal?: AbortSignal): Promise<number> {
    const session = await this.stream.writable(signal);
    let tail: Tail = this.#known?.session === session ? this.#known.tail : await this.#readTail(signal);
    // Each message names the one before it. A bare sequence would let it follow another agent's message.
    let condition = afterInStream(tail.position);
    const sent: Promise<void>[] = [];
    let next = from;
    // A replica that restarts forgets the last id, and would alone refuse the next message of a chain.
    const most = session.isCluster ? 1 : BATCH_VALUES;
    for (let chars = 0; sent.length < most && chars < BATCH_CHARS; next++) {
      const value = values[next];
      if (value === undefined) break;
      if (!isPast(value.origin, tail.marks)) continue;
      tail = { position: tail.position + 1, marks: raised(tail.marks, value.origin) };
      const id = this.newMessageId();
      const headers = { ...condition, 'Nats-Msg-Id': id, 'Troupe-Marks': tail.marks.join(' ') };
      const stored = this.stream.send(session, this.stream.layout.subject, Buffer.from(value.json), headers);
      sent.push(stored.then((position) => this.keep(position, value.json)));
      condition = { 'Nats-Expected-Last-Msg-Id': id };
      chars += value.json.length;
    }
    for (const result of await Promise.allSettled(sent))
      if (result.status === 'rejected') throw result.reason;
    this.#known = { tail, session };
    if (sent.length > 0) this.wake();
    return next;
  }

  /** Past padding and damage, the marks are those of the last sound message. */
  async #readTail(signal?: AbortSignal): Promise<Tail & { message?: Stored }> {
    await this.mender.mendAfterOutage(signal);
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const { last, gaps, state } = await this.survey(signal);
      const message = await this.mender.nearestSound(last, -1, state, gaps, signal);
      const isEmpty = last < Math.max(1, state.first_seq);
      if (message?.sequence === last || isEmpty || outside(gaps, last, -1) < last)
        return { position: last, marks: message ? marksOf(message) : NO_MARKS, message };
      await this.mend(0, signal);
    }
    throw contended(this.stream.layout.name);
  }
}
