import type { AgentEvent } from '../../../machines/kit/events.ts';
import type { ActorEnd, Chart, Frame, Header, Move, OverviewEntry } from '../../format.ts';
import { Actor, type Step } from './actor.ts';
import { itemAt, type Moment, momentOf, type Timed } from './moments.ts';
import { activeBelow } from './states.ts';

/** What `trim` leaves. */
const KEPT = { steps: 1000, finished: 3000, samples: 50, versions: 500, events: 500, gaps: 100 };

/** One life of the agent. */
interface Run {
  readonly name: string;
  readonly charts: Chart[];
  readonly moves: Move[];
  seq: number | undefined;
}

interface Version extends Timed {
  readonly entry: OverviewEntry | null;
}

export interface Happening extends Timed {
  readonly event: AgentEvent;
}

/** Cuts only when there is a good deal to cut, so that it is seldom done. */
function keepLast(items: unknown[], count: number): void {
  if (items.length > count * 1.25) items.splice(0, items.length - count);
}

/** All that the page has been told, to be asked about any moment. */
export class History {
  agent = '';
  /** The moment of the newest news. */
  clock: Moment = 0;
  readonly actors = new Map<string, Actor>();
  steps: Step[] = [];
  /** The steps that changed an actor's outermost state. */
  changes: Step[] = [];
  readonly events: Happening[] = [];
  /** Where frames are missing. */
  readonly gaps: Timed[] = [];
  /** One for each life of the agent. */
  readonly roots: Actor[] = [];
  /** The actor that is on show is not forgotten. */
  pinned: Actor | undefined;
  readonly #entries = new Map<string, Version[]>();
  readonly #runs = new Map<string, Run>();
  readonly #states = new WeakMap<Move, string>();
  #finished: Actor[] = [];
  #run: Run | undefined;
  #stepsAfterTrim = 0;

  open({ agent, run: name }: Header): void {
    this.agent = agent;
    this.#run = this.#runs.get(name) ?? { name, charts: [], moves: [], seq: undefined };
    this.#runs.set(name, this.#run);
  }

  /** Passes over a frame that it has had, and over those after a lost one until a whole one comes. */
  add(frame: Frame): void {
    const run = this.#run;
    if (run === undefined) return;
    if (frame.seq !== undefined) {
      const expected = (run.seq ?? -Infinity) + 1;
      if (frame.whole ? frame.seq < expected : frame.seq !== expected) return;
      if (frame.whole) this.#startOver(run, frame);
      run.seq = frame.seq;
    }
    run.charts.push(...(frame.charts ?? []));
    run.moves.push(...(frame.moves ?? []));
    this.#addActors(run, frame);
    this.#addSteps(run, frame);
    for (const [after, id, how] of frame.ends ?? [])
      this.#end(this.#actor(run, id), momentOf(frame.time + after), how);

    const at = (this.clock = Math.max(this.clock, momentOf(frame.time)));
    for (const [id, context] of frame.contexts ?? []) this.#actor(run, id)?.samples.push({ at, context });
    for (const [key, entry] of frame.entries ?? []) this.#setEntry(key, { at, entry });
    for (const event of frame.events ?? []) if (event.level !== 'debug') this.events.push({ at, event });
  }

  entryAt(key: string, at: Moment): OverviewEntry | undefined {
    return itemAt(this.#entries.get(key) ?? [], at)?.entry ?? undefined;
  }

  entriesAt(at: Moment): OverviewEntry[] {
    return [...this.#entries.keys()].flatMap((key) => this.entryAt(key, at) ?? []);
  }

  /** By its key, or by its path: then the last of that path to be born by `at`, or else the first. */
  find(address: string, at: Moment): Actor | undefined {
    let found = this.actors.get(address);
    if (found) return found;
    for (const actor of this.actors.values())
      if (actor.path === address && (found === undefined || actor.born <= at)) found = actor;
    return found;
  }

  /** Forgets the oldest of everything. `scale` multiplies what is kept. */
  trim(scale = 1): void {
    const over = this.#finished.splice(0, Math.max(0, this.#finished.length - KEPT.finished * scale));
    for (const actor of over) {
      if (actor === this.pinned) this.#finished.push(actor);
      else this.#forget(actor);
    }
    keepLast(this.events, KEPT.events * scale);
    keepLast(this.gaps, KEPT.gaps * scale);
    for (const [key, versions] of this.#entries) {
      keepLast(versions, KEPT.versions * scale);
      const last = versions.at(-1);
      if (last?.entry === null && last.at < (this.steps[0]?.at ?? 0)) this.#entries.delete(key);
    }
    if (this.steps.length < this.#stepsAfterTrim * 1.25 + KEPT.steps) return;
    for (const { steps, changes, samples } of this.actors.values()) {
      keepLast(steps, KEPT.steps * scale);
      keepLast(changes, KEPT.steps * scale);
      keepLast(samples, KEPT.samples * scale);
    }
    this.steps = this.steps.filter(({ actor, at }) => !actor.forgotten && at >= (actor.steps[0]?.at ?? 0));
    this.changes = this.changes.filter(
      ({ actor, at }) => !actor.forgotten && at >= (actor.changes[0]?.at ?? 0),
    );
    this.#stepsAfterTrim = this.steps.length;
  }

  #actor(run: Run, id: number | undefined): Actor | undefined {
    return this.actors.get(`${run.name}.${id}`);
  }

  /** Ends whatever a whole frame does not hold. */
  #startOver(run: Run, { time, actors = [], entries = [] }: Frame): void {
    const at = Math.max(this.clock + 1, momentOf(time));
    if (run.seq !== undefined) this.gaps.push({ at });
    run.charts.length = run.moves.length = 0;
    const alive = new Set(actors.map(([id]) => this.#actor(run, id)));
    for (const actor of this.actors.values()) if (!alive.has(actor)) this.#end(actor, at, 'stopped');
    const listed = new Set(entries.map(([key]) => key));
    for (const [key, versions] of this.#entries)
      if (!listed.has(key) && versions.at(-1)?.entry) versions.push({ at, entry: null });
    this.clock = at;
  }

  #addActors(run: Run, { time, actors = [], numbers = [] }: Frame): void {
    for (const [id, parent, chartId, name, born] of actors) {
      const chart = run.charts[chartId];
      if (!chart || this.#actor(run, id)) continue;
      const actor = new Actor(
        `${run.name}.${id}`,
        name,
        chart,
        this.#actor(run, parent),
        momentOf(time + born),
      );
      this.actors.set(actor.key, actor);
      if (!actor.parent) this.roots.push(actor);
    }
    for (let index = 0; index < numbers.length; index += 2) {
      const actor = this.#actor(run, numbers[index]);
      if (actor) actor.number = numbers[index + 1];
    }
  }

  #addSteps(run: Run, { time, whole, steps = [], errors }: Frame): void {
    const errorAt = new Map(errors);
    for (let index = 0; index < steps.length; index += 3) {
      const actor = this.#actor(run, steps[index + 1]);
      const move = run.moves[steps[index + 2] ?? -1];
      if (!actor || !move) continue;
      const last = actor.steps.at(-1);
      const stated = momentOf(time + (steps[index] ?? 0));
      // A whole frame repeats each actor's last step, which lies before all that follows and in no order.
      if (whole && last && stated <= last.at && last.move.active.join() === move.active.join()) continue;
      const at = Math.max(stated, (whole ? (last?.at ?? 0) : this.clock) + 1);
      const state = this.#states.get(move) ?? activeBelow(actor.chart, move)[0] ?? 'active';
      this.#states.set(move, state);
      const step = { at, actor, move, state, error: errorAt.get(index) };
      actor.steps.push(step);
      if (state !== last?.state) actor.changes.push(step);
      if (whole) continue;
      this.clock = at;
      this.steps.push(step);
      if (state !== last?.state) this.changes.push(step);
    }
  }

  #end(actor: Actor | undefined, at: Moment, how: ActorEnd): void {
    if (!actor || actor.end) return;
    actor.end = { at: Math.max(at, actor.steps.at(-1)?.at ?? 0), how };
    this.#finished.push(actor);
  }

  #forget(actor: Actor): void {
    actor.forgotten = true;
    actor.parent?.children.delete(actor);
    this.actors.delete(actor.key);
    if (!actor.parent) this.roots.splice(this.roots.indexOf(actor), 1);
  }

  #setEntry(key: string, version: Version): void {
    const versions = this.#entries.get(key);
    if (versions) versions.push(version);
    else this.#entries.set(key, [version]);
  }
}
