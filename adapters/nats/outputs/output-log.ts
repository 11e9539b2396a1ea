import type { Extent, OutputLog, Placed } from '../../../actors/ports/links.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { Damaged, outside, type Span, withGaps } from '../../../machines/pipelines/values/extent.ts';
import {
  type Origin,
  type OutputAddress,
  parseValueId,
  type Value,
} from '../../../machines/pipelines/values/value.ts';
import { publicSubject } from '../../shared/subjects.ts';
import type { Keyed } from '../streams/layout.ts';
import type { LogKind } from '../streams/mender.ts';
import type { Stream } from '../streams/stream.ts';
import type { LogSupport } from '../streams/stream-log.ts';
import { GroupLog, type Outgoing } from './group-log.ts';
import { groupIn, isPast, valuesIn } from './groups.ts';

/** An output as a log of values, over the log of the messages that hold them. */
export class NatsOutputLog implements OutputLog {
  readonly key: string;
  readonly #messages: GroupLog;

  constructor(
    address: Keyed<OutputAddress>,
    stream: Stream,
    support: LogSupport,
    reportLoss: LogKind['reportLoss'],
  ) {
    this.key = address.key;
    this.#messages = new GroupLog(stream, publicSubject('out', address), support, reportLoss);
  }

  async append(values: readonly Value[], signal?: AbortSignal): Promise<void> {
    if (values.length === 0) return;
    // The wait for a connection comes before the turn, or waits would add up during an outage.
    await this.#messages.stream.writable(signal);
    const outgoing = values.map((value) => this.#withOrigin(value));
    await this.#messages.append(outgoing, signal);
  }

  async extent(signal?: AbortSignal): Promise<Extent> {
    const { positions } = this.#messages;
    const survey = await this.#messages.survey(signal);
    const last = await positions.end(survey, signal);
    this.#messages.saw(last);
    const gaps: Span[] = [];
    for (const gap of survey.gaps)
      if (gap.last >= survey.first) gaps.push(await positions.of(gap, survey, signal));
    return { first: survey.bounds.hidden + 1, last, ...(gaps.length > 0 && { gaps: withGaps(gaps, []) }) };
  }

  async read(after: number, limit: number, signal?: AbortSignal): Promise<Placed<Value>[]> {
    const messages = this.#messages;
    const { positions } = messages;
    signal?.throwIfAborted();
    await messages.mender.mendAfterOutage(signal);
    let { sequence, offset } = await positions.placeOf(Math.max(after, messages.hidden) + 1, signal);
    for (;;) {
      const groups = await messages
        .read(sequence - 1, offset + limit, signal)
        .catch(async (error: unknown) => {
          throw error instanceof Damaged ? await this.#inPositions(error, signal) : error;
        });
      const newest = groups.at(-1)?.entry.head;
      if (newest === undefined) return [];
      const from = Math.max(after, messages.hidden);
      const read: Placed<Value>[] = [];
      for (const { entry: group } of groups) {
        for (const [index, entry] of valuesIn(group).entries()) {
          const position = group.head.first + index;
          if (position > from && read.length < limit) read.push({ position, entry });
        }
      }
      positions.note(newest);
      messages.saw(newest.last);
      if (read.length > 0) return read;
      [sequence, offset] = [newest.sequence + 1, 0];
    }
  }

  watch(listener: () => void): () => void {
    return this.#messages.watch(listener);
  }

  /** A group goes when all its values are hidden. */
  async trim(through: number, signal?: AbortSignal): Promise<void> {
    const hidden = Math.min(through, (await this.extent(signal)).last);
    if (hidden < 1) return;
    const { sequence } = await this.#messages.positions.placeOf(hidden + 1, signal);
    await this.#messages.trim(sequence - 1, signal, hidden);
  }

  reached(): number {
    return this.#messages.lastSeen;
  }

  mend(used: number, signal?: AbortSignal): Promise<void> {
    this.#messages.saw(used);
    return this.#messages.mend(0, signal);
  }

  async giveUp({ first, last }: Span, signal?: AbortSignal): Promise<void> {
    const { positions } = this.#messages;
    const [from, to] = [await positions.placeOf(first, signal), await positions.placeOf(last, signal)];
    await this.#messages.giveUp({ first: from.sequence, last: to.sequence }, signal);
  }

  /** Brings the recorded trim back within the stream, and gives the positions that were gone with none on record. */
  async mendTrim(signal?: AbortSignal): Promise<Span | undefined> {
    const messages = this.#messages;
    const { hidden: recorded } = await messages.bounds(signal);
    const gone = await messages.mendTrim(signal);
    const { after } = await messages.changeBounds(async (bounds) => {
      const survey = await messages.survey(signal);
      const end = await messages.positions.end(survey, signal);
      const oldest = gone && (await messages.positions.nearest(survey.first, 1, survey, signal));
      const start = gone ? (oldest ? oldest.head.first - 1 : end) : 0;
      const hidden = Math.min(end, Math.max(start, bounds.hidden));
      return hidden === bounds.hidden ? bounds : { ...bounds, hidden };
    }, signal);
    return after.hidden > recorded && gone ? { first: recorded + 1, last: after.hidden } : undefined;
  }

  /** The highest inbox position that was ever appended and, if that is the newest value, when the inbox stored it. */
  async inboxMark(signal?: AbortSignal): Promise<{ position: number; storedAt?: string }> {
    const { marks, group } = await this.#messages.newest(signal);
    const newest = group && valuesIn(group).at(-1);
    const isFromInbox = newest !== undefined && parseValueId(newest.id)?.origin.kind === 'inbox';
    return { position: marks[0], storedAt: isFromInbox ? newest.createdAt : undefined };
  }

  async lastSnapshot(signal?: AbortSignal): Promise<number> {
    return Math.max(0, (await this.#messages.newest(signal)).marks[1]);
  }

  /** Marks only rise, so the value is in the first message whose marks have reached its origin. */
  async find(id: string, origin: Origin, signal?: AbortSignal): Promise<Placed<Value> | undefined> {
    const messages = this.#messages;
    const survey = await messages.survey(signal);
    const { found, low } = await messages.positions.search(
      survey,
      ({ marks }) => !isPast(origin, marks),
      survey,
      signal,
    );
    for (const [index, entry] of found ? valuesIn(groupIn(found.message)).entries() : []) {
      const position = (found?.head.first ?? 0) + index;
      if (entry.id === id) return position > survey.bounds.hidden ? { position, entry } : undefined;
    }
    // Where it would be, there may be a message that cannot be read.
    const place = outside(survey.gaps, low, 1);
    const isUnread = place < (found?.head.sequence ?? survey.last + 1);
    const damage = isUnread ? await messages.examine(place, survey, signal) : undefined;
    if (damage) throw await this.#inPositions(damage, signal);
    return undefined;
  }

  async #inPositions({ message, span }: Damaged, signal?: AbortSignal): Promise<Damaged> {
    const survey = await this.#messages.survey(signal);
    return new Damaged(message, await this.#messages.positions.of(span, survey, signal));
  }

  #withOrigin(value: Value): Outgoing {
    const parsed = parseValueId(value.id);
    if (parsed?.key === this.key) return { value, origin: parsed.origin };
    throw new Refused(
      `The value ${value.id} does not belong among the ${this.#messages.stream.layout.purpose}`,
    );
  }
}
