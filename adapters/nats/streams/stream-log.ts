import type { Extent, Log, Placed } from '../../../actors/ports/links.ts';
import { Corrupt } from '../../../machines/kit/errors.ts';
import { Damaged, outside, type Span } from '../../../machines/pipelines/values/extent.ts';
import type { Recent } from '../client/recent.ts';
import { type Bounds, changeBounds, readBounds, type Trims } from './bounds.ts';
import { newKey, paddingSubject } from './layout.ts';
import { type LogKind, Mender } from './mender.ts';
import type { Stored } from './stored.ts';
import { contended, MOST_ATTEMPTS } from './conditions.ts';
import { orFull, type Stream, type StreamState } from './stream.ts';

/** A cluster can lose a notification while it changes leader, with no break in our connection. */
const CLUSTER_POLL_MS = 15_000;

/** What the logs of one agent share. */
export interface LogSupport {
  readonly trims: Trims;
  readonly recent: Recent;
}

export interface LogSurvey extends Required<Extent> {
  readonly state: StreamState;
  readonly bounds: Bounds;
}

/**
 * A stream as a log: a position is a sequence. The newest message is never purged, since it carries what the
 * next append depends on; how far the log is trimmed is recorded apart, and hides it.
 */
export abstract class StreamLog<T> implements Log<T> {
  readonly key: string;
  readonly stream: Stream;
  readonly mender: Mender;
  /** The bounds' `hidden`, as last seen. */
  hidden = 0;
  readonly #support: LogSupport;
  readonly #storedSubject: string;
  readonly #watchers = new Set<() => void>();
  #stopListening?: () => void;
  #ownIds = `${newKey()}-`;
  #ids = 0;
  #trimmed = 0;
  /** The mean weight of the entries that were last fetched. */
  #density = 1;
  #isWaking = false;

  /** Word comes on `storedSubject` when messages have been stored, with a message id in its header or as its body. */
  constructor(key: string, stream: Stream, storedSubject: string, support: LogSupport, kind: LogKind) {
    this.key = key;
    this.stream = stream;
    this.#storedSubject = storedSubject;
    this.#support = support;
    this.mender = new Mender(stream, support.trims, kind);
  }

  /** Gives nothing if what the message refers to is missing. */
  protected abstract decode(message: Stored, signal?: AbortSignal): Promise<T | undefined>;

  /** What to read in the place of these entries. */
  protected unreadable(damage: Damaged): T {
    throw damage;
  }

  /** How much of a read's limit an entry takes up. */
  protected weightOf(_entry: T): number {
    return 1;
  }

  async extent(signal?: AbortSignal): Promise<Extent> {
    const { first, last, gaps } = await this.survey(signal);
    return gaps.length > 0 ? { first, last, gaps } : { first, last };
  }

  async read(after: number, limit: number, signal?: AbortSignal): Promise<Placed<T>[]> {
    signal?.throwIfAborted();
    const recent: Placed<T>[] = [];
    for (let position = Math.max(after, this.#trimmed) + 1, weight = 0; weight < limit; position++) {
      const entry = this.#support.recent.get<T>(this.key, position);
      if (entry === undefined) break;
      recent.push({ position, entry });
      weight += this.weightOf(entry);
    }
    if (recent.length > 0) return recent;
    await this.mender.mendAfterOutage(signal);
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const survey = await this.survey(signal);
      const { first, last, gaps, state } = survey;
      const from = outside(gaps, Math.max(first, after + 1), 1);
      const nextGap = gaps.find((gap) => gap.first > from)?.first ?? Infinity;
      const to = Math.min(last, from + Math.ceil(limit / this.#density) - 1, nextGap - 1);
      if (from > to) return [];
      const messages = await this.stream.range(from, to, state.bytes / Math.max(1, state.messages), signal);
      const entries = await this.#decodeLeading(messages, limit, signal);
      if (entries.length > 0) return entries;
      const damage = await this.examine(from, survey, signal);
      if (damage) return [{ position: damage.span.last, entry: this.unreadable(damage) }];
    }
    throw contended(`The start of the ${this.stream.layout.purpose}`);
  }

  reached(): number {
    return this.mender.reached;
  }

  mend(used: number, signal?: AbortSignal): Promise<void> {
    return this.mender.mend(used, signal);
  }

  async giveUp(span: Span, signal?: AbortSignal): Promise<void> {
    await this.mender.giveUp(span, signal);
    this.wake();
  }

  watch(listener: () => void): () => void {
    const watcher = (): void => listener();
    this.#watchers.add(watcher);
    this.#stopListening ??= this.#listen();
    return () => {
      if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
      this.#stopListening?.();
      this.#stopListening = undefined;
    };
  }

  /** `hidden` is the last position of a value that goes, where that is not a sequence. */
  async trim(through: number, signal?: AbortSignal, hidden = 0): Promise<void> {
    const { last, gaps } = await this.survey(signal);
    const trimmed = Math.min(through, last);
    if (Math.max(trimmed, hidden) < 1) return;
    const edit = (bounds: Bounds): Bounds =>
      bounds.trimmed < trimmed || bounds.hidden < hidden
        ? { ...bounds, trimmed: Math.max(bounds.trimmed, trimmed), hidden: Math.max(bounds.hidden, hidden) }
        : bounds;
    const free = (): Promise<void> => this.free(Math.min(this.#trimmed, outside(gaps, last, -1) - 1), signal);
    if ((await orFull(this.changeBounds(edit, signal))) !== 'full') return free();
    // Only the trim itself can make room for its record. If that is never written, `mendTrim` does it.
    [this.#trimmed, this.hidden] = [Math.max(this.#trimmed, trimmed), Math.max(this.hidden, trimmed, hidden)];
    await free();
    await this.changeBounds(edit, signal);
  }

  /**
   * After a power cut the recorded trim can lie past the end of the stream, hiding what comes next, or before
   * its start, barring every read from there. Gives the positions that were gone with no trim on record.
   */
  async mendTrim(signal?: AbortSignal): Promise<Span | undefined> {
    // In this order, a trim or an append that runs meanwhile cannot look like damage.
    const gone = Math.max(0, (await this.stream.state(signal)).first_seq - 1);
    const edit = async (bounds: Bounds): Promise<Bounds> => {
      const held = bounds.trimmed && Math.min(bounds.trimmed, (await this.stream.state(signal)).last_seq);
      const trimmed = Math.max(gone, held);
      return trimmed === bounds.trimmed ? bounds : { ...bounds, trimmed };
    };
    const { before, after } = await this.changeBounds(edit, signal);
    return after.trimmed > before.trimmed ? { first: before.trimmed + 1, last: after.trimmed } : undefined;
  }

  async changeBounds(
    edit: Parameters<typeof changeBounds>[2],
    signal?: AbortSignal,
  ): Promise<{ before: Bounds; after: Bounds }> {
    const { before, after } = await changeBounds(this.#support.trims, this.key, edit, signal);
    // Only a mending lowers them.
    this.#trimmed = Math.max(after.trimmed < before.trimmed ? 0 : this.#trimmed, after.trimmed);
    this.hidden = Math.max(after.hidden < before.hidden ? 0 : this.hidden, after.hidden);
    return { before, after };
  }

  /** Gives back the room of messages that are already hidden. */
  protected free(through: number, signal?: AbortSignal): Promise<void> {
    return this.stream.purge(through, 'troupe.>', signal);
  }

  protected async trimmed(signal?: AbortSignal): Promise<number> {
    return (await this.bounds(signal)).trimmed;
  }

  async survey(signal?: AbortSignal): Promise<LogSurvey> {
    const [state, bounds] = await Promise.all([this.stream.state(signal), this.bounds(signal)]);
    this.mender.saw(state.last_seq);
    // Not the stream's own start: what someone else removed must show as lost, and not be skipped.
    return { first: bounds.trimmed + 1, last: state.last_seq, gaps: bounds.gaps, state, bounds };
  }

  /** Why nothing could be read here. Gives nothing if it is worth reading again, past a trim or a new gap. */
  async examine(
    position: number,
    { state, gaps }: LogSurvey,
    signal?: AbortSignal,
  ): Promise<Damaged | undefined> {
    const { layout } = this.stream;
    const message = await this.stream.get({ seq: position }, signal);
    const isPadding = message?.subject === paddingSubject(layout);
    let span = { first: position, last: position };
    let cause = `Message ${position} is missing from the NATS stream ${layout.name} (${layout.purpose}), or damaged on its disk`;
    if (message && !isPadding) {
      try {
        if ((await this.decode(message, signal)) !== undefined) return undefined;
        cause = `A part of message ${position} is missing from the NATS stream ${layout.name} (${layout.purpose})`;
      } catch (error) {
        if (!(error instanceof Corrupt)) throw error;
        cause = error.message;
      }
    } else {
      const next = await this.mender.nearestSound(position, 1, state, gaps, signal);
      if (next?.sequence === position) return undefined;
      span = { first: position, last: outside(gaps, (next?.sequence ?? state.last_seq + 1) - 1, -1) };
    }
    if ((await this.trimmed(signal)) >= position) return undefined;
    const isLost = message ? isPadding : position >= state.first_seq && this.mender.isBeyondRepair(state);
    if (!isLost) return new Damaged(cause, span);
    await this.giveUp(span, signal);
    return undefined;
  }

  /** An id for a message whose acknowledgement will lead to `wake`. */
  protected newMessageId(): string {
    return `${this.#ownIds}${++this.#ids}`;
  }

  /** Makes it so that a message whose acknowledgement never came still wakes readers if it is stored late. */
  protected lostTrack(): void {
    this.#ownIds = `${newKey()}-`;
    this.wake();
  }

  protected keep(position: number, json: string): void {
    this.mender.saw(position);
    this.#support.recent.keep(this.key, position, json);
  }

  protected wake(): void {
    if (this.#isWaking) return;
    this.#isWaking = true;
    queueMicrotask(() => {
      this.#isWaking = false;
      for (const watcher of Array.from(this.#watchers)) if (this.#watchers.has(watcher)) watcher();
    });
  }

  async bounds(signal?: AbortSignal): Promise<Bounds> {
    const bounds = await readBounds(this.#support.trims, this.key, signal);
    this.#trimmed = Math.max(this.#trimmed, bounds.trimmed);
    this.hidden = Math.max(this.hidden, bounds.hidden);
    return { ...bounds, trimmed: this.#trimmed, hidden: this.hidden };
  }

  /** Stops short at the first message that cannot be read. */
  async #decodeLeading(
    messages: readonly Stored[],
    limit: number,
    signal?: AbortSignal,
  ): Promise<Placed<T>[]> {
    const entries: Placed<T>[] = [];
    let weight = 0;
    for (const message of messages) {
      const entry = weight < limit ? await this.decode(message, signal).catch(unlessCorrupt) : undefined;
      if (entry === undefined) break;
      entries.push({ position: message.sequence, entry });
      weight += this.weightOf(entry);
    }
    if (entries.length > 0) this.#density = weight / entries.length;
    return entries;
  }

  #listen(): () => void {
    const { connection } = this.stream;
    let poll: NodeJS.Timeout | undefined;
    const stop = connection.listen({
      subject: this.#storedSubject,
      onMessage: (message) => {
        // Our own appends wake readers directly, once they can be read without a round trip.
        if (this.#isWaking) return;
        if (!(message.headers?.get('Nats-Msg-Id') ?? message.string()).startsWith(this.#ownIds)) this.wake();
      },
      onStanding: () => {
        if (connection.current?.isCluster) poll ??= setInterval(() => this.wake(), CLUSTER_POLL_MS).unref();
        this.wake();
      },
    });
    return () => {
      stop();
      clearInterval(poll);
    };
  }
}

function unlessCorrupt(error: unknown): undefined {
  if (error instanceof Corrupt) return undefined;
  throw error;
}
