import { numbered, outside, type Span, unread, withGaps } from '../../../machines/pipelines/values/extent.ts';
import type { Session } from '../client/dial.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { type Bounds, changeBounds, readBounds, type Trims } from './bounds.ts';
import { HEADER_BYTES } from './documents.ts';
import { paddingSubject } from './layout.ts';
import type { Stored } from './stored.ts';
import { hasDropped, type Stream, type StreamState } from './stream.ts';

/** The largest block of a server's file store. */
const BLOCK_BYTES = 8 * 1024 * 1024;
const PADS_IN_FLIGHT = 256;

/** How the two kinds of log differ when they lose data. */
export interface LogKind {
  readonly name: 'inbox' | 'output';
  /** Whether the message stands for an entry. */
  readonly isSound: (message: Stored) => boolean;
  /** Runs before each mending, and gives a sequence that the stream must reach. */
  readonly beforeMending?: (signal?: AbortSignal) => Promise<number>;
  /** What a user knows these messages as. */
  readonly named?: (span: Span, signal?: AbortSignal) => Promise<string>;
  /** Runs after each mending, with the position at which the stream was found to end. */
  readonly afterMending?: (last: number, signal?: AbortSignal) => Promise<void>;
  /** Tells the user, in one sentence. */
  readonly reportLoss: (message: string) => void;
}

/**
 * Keeps a stream's positions from being given twice, and new messages apart from damaged ones.
 *
 * A server that finds a damaged message at its start drops the rest of that block, and one of 2.9 cannot read what
 * it adds to such a block. So a damaged block is filled with padding before anything more is written.
 */
export class Mender {
  readonly #stream: Stream;
  readonly #trims: Trims;
  readonly #kind: LogKind;
  readonly #turns = new Turns();
  #mendedIn?: Session;
  /** The highest position that this agent has seen. */
  reached = 0;

  constructor(stream: Stream, trims: Trims, kind: LogKind) {
    this.#stream = stream;
    this.#trims = trims;
    this.#kind = kind;
  }

  saw(position: number): void {
    this.reached = Math.max(this.reached, position);
  }

  /** A server that was away may have come back with less. */
  async mendAfterOutage(signal?: AbortSignal): Promise<void> {
    const session = await this.#stream.connection.session(signal);
    if (session === this.#mendedIn) return;
    await this.#turns.next(async () => {
      if (session !== this.#mendedIn) await this.#mend(0, signal);
    }, signal);
  }

  mend(used: number, signal?: AbortSignal): Promise<void> {
    return this.#turns.next(() => this.#mend(used, signal), signal);
  }

  giveUp(span: Span, signal?: AbortSignal): Promise<void> {
    return this.#turns.next(() => this.#giveUp(span, signal), signal);
  }

  /** The first sound message from this position on, in one direction. */
  async nearestSound(
    from: number,
    step: 1 | -1,
    state: StreamState,
    gaps: readonly Span[],
    signal?: AbortSignal,
  ): Promise<Stored | undefined> {
    const first = Math.max(1, state.first_seq);
    const start = step > 0 ? Math.max(from, first) : from;
    for (
      let seq = outside(gaps, start, step);
      seq >= first && seq <= state.last_seq;
      seq = outside(gaps, seq + step, step)
    ) {
      const message = await this.#stream.get({ seq }, signal);
      if (message && this.#kind.isSound(message)) return message;
    }
    return undefined;
  }

  /** Nobody is asked about what the server has dropped, or about an inbox, where all uploads would wait. */
  isBeyondRepair(state: StreamState): boolean {
    return this.#kind.name === 'inbox' || hasDropped(state);
  }

  async #mend(used: number, signal?: AbortSignal): Promise<void> {
    const session = await this.#stream.connection.session(signal);
    const needed = (await this.#kind.beforeMending?.(signal)) ?? 0;
    // In this order, what is appended meanwhile cannot look like a loss.
    const { reached } = this;
    const { gaps, trimmed } = await this.#bounds(signal);
    const state = await this.#stream.state(signal);
    const target = Math.max(used, needed, reached, trimmed, gaps.at(-1)?.last ?? 0);
    const { first_seq: first, last_seq: last } = state;
    let end = last;
    if (last >= Math.max(1, first) && outside(gaps, last, -1) === last) {
      const sound = (await this.nearestSound(last, -1, state, gaps, signal))?.sequence;
      const span = { first: (sound ?? Math.max(0, first - 1)) + 1, last };
      // A trim may have removed what was the newest message a moment ago.
      const now = sound === last ? state : await this.#stream.state(signal);
      if (sound !== last && now.first_seq <= last) {
        await (this.isBeyondRepair(state) ? this.#giveUp(span, signal) : this.#seal(last, signal));
        end = (await this.#stream.state(signal)).last_seq;
      }
    }
    let isShort = end > last && target > last;
    while (end < target) {
      const pads = await this.#pad(Math.min(PADS_IN_FLIGHT, target - end), 0, signal);
      if (this.#kind.name === 'output') await this.#record(pads, 0, signal);
      isShort ||= pads.some((pad) => pad.first <= target);
      end = Math.max(...pads.map((pad) => pad.last));
    }
    if (isShort) await this.#report({ first: Math.max(last, trimmed) + 1, last: target }, gaps, signal);
    await this.#kind.afterMending?.(last, signal);
    this.saw(end);
    this.#mendedIn = session;
  }

  async #giveUp(span: Span, signal?: AbortSignal): Promise<void> {
    await this.#seal(span.last, signal);
    const { gaps, trimmed } = await this.#record([span], 0, signal);
    await this.#report({ ...span, first: Math.max(span.first, trimmed + 1) }, gaps, signal);
  }

  async #seal(damaged: number, signal?: AbortSignal): Promise<void> {
    if ((await this.#bounds(signal)).sealed >= damaged) return;
    const { maxPayload } = await this.#stream.connection.session(signal);
    const bytes = Math.min(BLOCK_BYTES / 8, Math.max(HEADER_BYTES, maxPayload - HEADER_BYTES));
    const pads = await this.#pad(Math.ceil(BLOCK_BYTES / bytes), bytes, signal);
    await this.#record(pads, Math.min(...pads.map(({ first }) => first)), signal);
  }

  async #pad(count: number, bytes: number, signal?: AbortSignal): Promise<Span[]> {
    // Release 0.1.0 made an output's stream without the subject for padding.
    if (this.#kind.name === 'output') await this.#stream.ensure(signal);
    const session = await this.#stream.writable(signal);
    const [subject, body] = [paddingSubject(this.#stream.layout), new Uint8Array(bytes)];
    const sent = Array.from({ length: count }, () => this.#stream.send(session, subject, body));
    return (await Promise.all(sent)).map((position) => ({ first: position, last: position }));
  }

  /** Gives the bounds as they were before. */
  async #record(gaps: readonly Span[], sealed: number, signal?: AbortSignal): Promise<Bounds> {
    const edit = (bounds: Bounds): Bounds => ({
      ...bounds,
      gaps: withGaps(bounds.gaps, gaps),
      sealed: Math.max(bounds.sealed, sealed),
    });
    return (await changeBounds(this.#trims, this.#stream.layout.key, edit, signal)).before;
  }

  #bounds(signal?: AbortSignal): Promise<Bounds> {
    return readBounds(this.#trims, this.#stream.layout.key, signal);
  }

  async #report(span: Span, known: readonly Span[], signal?: AbortSignal): Promise<void> {
    if (unread({ ...span, gaps: known }, 0) === 0) return;
    const { name, purpose } = this.#stream.layout;
    const advice =
      this.#kind.name === 'inbox'
        ? 'Send again the uploads that "troupe values" does not list'
        : 'Tasks that had not read that far go on with the next value';
    const what = (await this.#kind.named?.(span, signal).catch(() => undefined)) ?? numbered('message', span);
    this.#kind.reportLoss(
      `NATS has lost ${what} of the stream ${name} (${purpose}), ` +
        `by a power cut or damage to its disk. ${advice}`,
    );
  }
}
