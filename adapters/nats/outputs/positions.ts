/**
 * Between the positions of an output's values and the sequences of its messages.
 *
 * A sound message says which positions it holds. Of a stretch of lost, damaged or padding messages, each counts as
 * one position, and the first also has all the rest. So a reader whose cursor lies there passes over no damage.
 */
import { certain } from '../../../machines/kit/invariant.ts';
import type { Span } from '../../../machines/pipelines/values/extent.ts';
import type { Session } from '../client/dial.ts';
import type { Stored } from '../streams/stored.ts';
import type { LogSurvey, StreamLog } from '../streams/stream-log.ts';
import { type StoredGroup, type Head, headIn, leadOf } from './groups.ts';

const HEADS_KEPT = 256;

export interface Sound {
  readonly head: Head;
  readonly message: Stored;
}

/** The message that holds a position, and how many of its values come before that. */
export interface PlaceInStream {
  readonly sequence: number;
  readonly offset: number;
}

export class Positions {
  readonly #log: StreamLog<StoredGroup>;
  /** Of the messages that were last written or read, oldest first. */
  #heads: Head[] = [];
  #session?: Session;

  constructor(log: StreamLog<StoredGroup>) {
    this.#log = log;
  }

  note(head: Head): void {
    if (this.#known().push(head) > HEADS_KEPT) this.#heads.shift();
  }

  async placeOf(position: number, signal?: AbortSignal): Promise<PlaceInStream> {
    if (position <= 1) return { sequence: 1, offset: 0 };
    const near = this.#known().findLast(({ first, last }) => first <= position && position <= last + 1);
    if (near !== undefined)
      return position > near.last
        ? { sequence: near.sequence + 1, offset: 0 }
        : { sequence: near.sequence, offset: position - near.first };
    const survey = await this.#log.survey(signal);
    const endLead = await this.#endLead(survey, signal);
    const within = {
      first: Math.max(survey.first, position - endLead),
      last: Math.min(survey.last, position),
    };
    const { found, low } = await this.search(survey, ({ last }) => last >= position, within, signal);
    if (found && found.head.first <= position)
      return { sequence: found.head.sequence, offset: position - found.head.first };
    const lead = found ? found.head.first - found.head.sequence : endLead;
    return { sequence: Math.max(low, position - lead), offset: 0 };
  }

  /** The first sound message that has `reached` some point, and the sequence after the last that has not. */
  async search(
    survey: LogSurvey,
    reached: (head: Head) => boolean,
    { first: low, last: high }: Span,
    signal?: AbortSignal,
  ): Promise<{ found: Sound | undefined; low: number }> {
    let found: Sound | undefined;
    while (low <= high) {
      const middle = Math.floor((low + high) / 2);
      const sound = await this.nearest(middle, 1, survey, signal);
      if (sound !== undefined && !reached(sound.head)) low = sound.head.sequence + 1;
      else [found, high] = [sound ?? found, middle - 1];
    }
    return { found, low };
  }

  async nearest(
    from: number,
    step: 1 | -1,
    { state, gaps }: LogSurvey,
    signal?: AbortSignal,
  ): Promise<Sound | undefined> {
    const message = await this.#log.mender.nearestSound(from, step, state, gaps, signal);
    return message && { message, head: certain(headIn(message)) };
  }

  /** The last position that the log has given. */
  async end(survey: LogSurvey, signal?: AbortSignal): Promise<number> {
    return survey.last + (await this.#endLead(survey, signal));
  }

  /** The positions of these messages. */
  async of({ first, last }: Span, survey: LogSurvey, signal?: AbortSignal): Promise<Span> {
    return {
      first: (await this.through(first - 1, survey, signal)) + 1,
      last: await this.through(last, survey, signal),
    };
  }

  /** The last position of a message. */
  async through(sequence: number, survey: LogSurvey, signal?: AbortSignal): Promise<number> {
    if (sequence < survey.first) return Math.max(sequence, survey.bounds.hidden);
    const head = await this.#headFrom(sequence, 1, survey, signal);
    if (head === undefined) return sequence + (await this.#endLead(survey, signal));
    return head.sequence === sequence ? head.last : sequence + head.first - head.sequence;
  }

  async #endLead(survey: LogSurvey, signal?: AbortSignal): Promise<number> {
    const head = await this.#headFrom(survey.last, -1, survey, signal);
    if (head?.sequence === survey.last) return leadOf(head);
    return Math.max(head ? leadOf(head) : 0, survey.bounds.lead);
  }

  async #headFrom(
    sequence: number,
    step: 1 | -1,
    survey: LogSurvey,
    signal?: AbortSignal,
  ): Promise<Head | undefined> {
    const known = this.#known().findLast((head) => head.sequence === sequence);
    if (known && survey.gaps.length === 0) return known;
    const head = (await this.nearest(sequence, step, survey, signal))?.head;
    if (head) this.note(head);
    return head;
  }

  /** Anything may have happened during an outage. */
  #known(): Head[] {
    const session = this.#log.stream.connection.current;
    if (session !== this.#session) [this.#heads, this.#session] = [[], session];
    return this.#heads;
  }
}
