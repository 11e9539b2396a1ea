import type { InspectionEvent } from 'xstate';
import { messageOf } from '../../machines/kit/errors.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';
import { type EntryChange, FORMAT, type Frame, type Header, type OverviewEntry, VERSION } from '../format.ts';
import type { Redactor, SampleLimits } from '../redaction.ts';
import type { InspectorSettings } from '../settings.ts';
import { cleanChange, cleanError, cleanEvent } from './cleaning.ts';
import { Outlet } from './outlet.ts';
import { rowOf, snapshotOf, type Tracked, Tracker } from './tracker.ts';

const SAMPLED: SampleLimits = { depth: 6, items: 12, values: 40 };
const ASKED_FOR: SampleLimits = { depth: 9, items: 50, values: 500 };
const FRAME_EVENTS = 200;
const FRAME_ERRORS = 50;

const some = <T>(items: readonly T[] | undefined): readonly T[] | undefined =>
  items?.length ? items : undefined;
const line = (value: Header | Frame): string => `${JSON.stringify(value)}\n`;

export interface RecorderOptions {
  readonly agentName: string;
  readonly redactor: Redactor;
  readonly settings: InspectorSettings;
  /** Called after a frame in which something happened. */
  readonly onActivity: () => void;
  /** Called once, if the recorder itself throws. It records no more steps after that. */
  readonly onFault: (message: string) => void;
}

/** Turns what happens into frames, and hands them to its readers. It holds a timer only while there is news. */
export class Recorder {
  readonly tracker: Tracker;
  /** These may hold secrets, which are taken out as each frame is written. */
  readonly entries = new Map<string, OverviewEntry>();
  readonly run = Date.now().toString(36);
  readonly #options: RecorderOptions;
  readonly #outlets = new Set<Outlet>();
  #changedEntries: EntryChange[] = [];
  #events: AgentEvent[] = [];
  #seq = 0;
  #chartsSent = 0;
  #movesSent = 0;
  #timer: NodeJS.Timeout | undefined;
  #over = false;

  constructor(options: RecorderOptions) {
    this.#options = options;
    this.tracker = new Tracker(options.settings, () => this.#flushSoon());
  }

  /** For XState's `inspect` option. A throw here would end the actor that is being watched. */
  readonly observe = (event: InspectionEvent): void => {
    if (this.#over) return;
    try {
      this.tracker.observe(event);
    } catch (error) {
      this.#fail(error);
    }
  };

  note(event: AgentEvent): void {
    if (this.#events.length < FRAME_EVENTS) this.#events.push(event);
    this.#flushSoon();
  }

  /** Says whether that is a change. Within a step, the entry holds from that very step on. */
  setEntry(key: string, entry: OverviewEntry | undefined, isInStep = false): boolean {
    if (JSON.stringify(entry) === JSON.stringify(this.entries.get(key))) return false;
    if (entry) this.entries.set(key, entry);
    else this.entries.delete(key);
    const index = isInStep ? this.tracker.lastStep : undefined;
    this.#changedEntries.push(index === undefined ? [key, entry ?? null] : [key, entry ?? null, index]);
    this.#flushSoon();
    return true;
  }

  /** A reader from now on. Give it back with `release`. */
  follow(): Outlet {
    const outlet = new Outlet(this.#options.settings.queueBytes, () => this.#opening());
    this.#outlets.add(outlet);
    if (this.#over) outlet.close();
    return outlet;
  }

  release(outlet: Outlet): void {
    this.#outlets.delete(outlet);
    outlet.close();
  }

  /** The present context of an actor that lives or has lately finished. */
  context(id: number): unknown {
    const actor = this.tracker.find(id);
    return actor && this.#options.redactor.summary(snapshotOf(actor.ref)?.context, ASKED_FOR);
  }

  /** The present state with every live actor's context, a few at a time. */
  *present(): Generator<string> {
    yield this.#opening();
    const actors = [...this.tracker.live.values()];
    while (actors.length > 0) yield line({ time: Date.now(), contexts: this.#sample(actors.splice(0, 20)) });
  }

  close(): void {
    this.flush();
    this.#over = true;
    clearTimeout(this.#timer);
    for (const outlet of this.#outlets) outlet.close();
  }

  #fail(error: unknown): void {
    this.#over = true;
    this.#options.onFault(messageOf(error));
  }

  #flushSoon(): void {
    if (this.#over) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      try {
        this.flush();
      } catch (error) {
        this.#fail(error);
      }
    }, this.#options.settings.flushMs).unref();
  }

  #sample(actors: readonly Tracked[]): [number, unknown][] {
    return actors.map(({ id, ref, chart }) => {
      // These are the same in every sample, and `plan` is in the task's.
      const { settings: _, plan, ...context } = (snapshotOf(ref)?.context ?? {}) as Record<string, unknown>;
      const kept = chart.chart.id === 'task' ? { ...context, plan } : context;
      return [id, this.#options.redactor.summary(kept, SAMPLED)];
    });
  }

  #takeUnsampled(): Tracked[] {
    const { unsampled } = this.tracker;
    const taken: Tracked[] = [];
    for (const actor of unsampled) {
      if (taken.length >= this.#options.settings.frameContexts) break;
      taken.push(actor);
      unsampled.delete(actor);
    }
    if (taken.length > 0 && unsampled.size > 0) this.#flushSoon();
    return taken;
  }

  flush(): void {
    const { redactor, onActivity } = this.#options;
    const { charts, moves } = this.tracker.dictionary;
    const changes = this.tracker.take();
    const sampled = this.#takeUnsampled();
    const events = this.#events.splice(0);
    if (!changes && sampled.length + events.length + this.#changedEntries.length === 0) return;

    const time = changes?.time ?? Date.now();
    const text = line({
      seq: ++this.#seq,
      time,
      charts: some(charts.slice(this.#chartsSent)),
      moves: some(moves.slice(this.#movesSent)),
      actors: some(changes?.actors.map((actor) => rowOf(actor, time))),
      steps: some(changes?.steps),
      numbers: some(changes?.numbers),
      ends: some(changes?.ends),
      errors: some(changes?.errors.slice(0, FRAME_ERRORS).map((error) => cleanError(redactor, error))),
      contexts: some(this.#sample(sampled)),
      entries: some(this.#changedEntries.map((change) => cleanChange(redactor, change))),
      events: some(events.map((event) => cleanEvent(redactor, event))),
    });
    [this.#chartsSent, this.#movesSent] = [charts.length, moves.length];
    this.#changedEntries = [];
    for (const outlet of this.#outlets) outlet.offer(text);
    if (changes?.overflowed) {
      // The number that is passed over tells readers that something is missing.
      this.#seq += 1;
      for (const outlet of this.#outlets) outlet.reopen();
    }
    if (changes ?? events.length > 0) onActivity();
  }

  #opening(): string {
    this.tracker.sweep();
    this.flush();
    const time = Date.now();
    const actors = [...this.tracker.live.values()];
    const { charts, moves } = this.tracker.dictionary;
    const header = line({ format: FORMAT, version: VERSION, agent: this.#options.agentName, run: this.run });
    const whole = line({
      seq: this.#seq,
      time,
      whole: true,
      charts,
      moves,
      actors: actors.map((actor) => rowOf(actor, time)),
      steps: actors.flatMap(({ id, move, movedAt }) => (move ? [movedAt - time, id, move.id] : [])),
      numbers: actors.flatMap(({ id, number }) => (number ? [id, number] : [])),
      entries: [...this.entries].map((change) => cleanChange(this.#options.redactor, change)),
    });
    return header + whole;
  }
}
