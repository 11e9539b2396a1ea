import type { AgentEvent } from '../../../machines/kit/events.ts';
import type { ActorEnd, Chart, Frame, Header, Move, OverviewEntry } from '../../format.ts';
import { Actor, AWAY, type Step } from './actor.ts';
import { indexAt, itemAt, type Moment, momentOf, type Timed } from './moments.ts';
import { activeBelow } from './states.ts';

/** What `trim` leaves. */
const KEPT = { steps: 1000, finished: 3000, samples: 50, versions: 500, events: 500, gaps: 100 };

/** One life of the agent. */
interface Run {
  readonly name: string;
  readonly charts: Chart[];
  readonly moves: Move[];
  seq: number | undefined;
  /** The moment of its newest news. */
  clock: Moment;
}

interface Version extends Timed {
  readonly entry: OverviewEntry | null;
}

/** Nothing is known from `from` until `at`. */
export interface Gap extends Timed {
  readonly from: Moment;
  readonly isRestart: boolean;
}

export interface Happening extends Timed {
  readonly event: AgentEvent;
}

/** Cuts only when there is a good deal to cut, so that it is seldom done. */
function keepLast(items: unknown[], count: number): void {
  if (items.length > count * 1.25) items.splice(0, items.length - count);
}

/** An application that has a further container to start passes through `failed`, and nothing has failed. */
function isPassage(last: Step, { actor, state }: Step): boolean {
  const isBetween = last.state === 'failed' && state === 'pending' && actor.changes.at(-1) === last;
  return isBetween && actor.chart.id === 'application';
}

/** All that the page has been told, to be asked about any moment. */
export class History {
  agent = '';
  /** The moment of the newest news. */
  clock: Moment = 0;
  /** The first moment of which it was told. */
  start: Moment = 0;
  readonly actors = new Map<string, Actor>();
  steps: Step[] = [];
  /** The steps that changed an actor's outermost state. */
  changes: Step[] = [];
  readonly events: Happening[] = [];
  readonly gaps: Gap[] = [];
  /** One for each life of the agent. */
  readonly roots: Actor[] = [];
  /** The actor that is on show is not forgotten. */
  pinned: Actor | undefined;
  readonly #entries = new Map<string, Version[]>();
  /** By an entry's key, the first moment that `trim` has left of it. */
  readonly #trimmed = new Map<string, Moment>();
  /** By path, oldest first. */
  readonly #lives = new Map<string, Actor[]>();
  readonly #runs = new Map<string, Run>();
  readonly #states = new WeakMap<Move, string>();
  #finished: Actor[] = [];
  #run: Run | undefined;
  #stepsAfterTrim = 0;

  open({ agent, run: name }: Header): void {
    this.agent = agent;
    this.#run = this.#runs.get(name) ?? { name, charts: [], moves: [], seq: undefined, clock: 0 };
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
    const moments = this.#addSteps(run, frame);
    for (const [after, id, how] of frame.ends ?? [])
      this.#end(this.#actor(run, id), momentOf(frame.time + after), how);

    const at = (run.clock = this.clock = Math.max(this.clock, momentOf(frame.time)));
    for (const [id, context] of frame.contexts ?? []) this.#actor(run, id)?.samples.push({ at, context });
    for (const [key, entry, index = -1] of frame.entries ?? [])
      this.#setEntry(key, { at: moments.get(index) ?? at, entry });
    for (const event of frame.events ?? []) if (event.level !== 'debug') this.events.push({ at, event });
  }

  /** For when the agent has learnt a secret, which all this may hold. */
  clear(): void {
    for (const list of [this.events, this.gaps, this.roots, this.steps, this.changes, this.#finished])
      list.length = 0;
    for (const map of [this.actors, this.#entries, this.#trimmed, this.#lives, this.#runs]) map.clear();
    this.clock = this.start = this.#stepsAfterTrim = 0;
    this.#run = undefined;
  }

  /** The keys of the entries that it had for this moment, and has forgotten. */
  forgottenAt(at: Moment): string[] {
    return [...this.#trimmed].flatMap(([key, first]) => (at < first ? key : []));
  }

  /** It, and the actors that had or have its place. Oldest first. */
  livesOf(actor: Actor): readonly Actor[] {
    return this.#lives.get(actor.path ?? '') ?? [actor];
  }

  entryAt(key: string, at: Moment): OverviewEntry | undefined {
    return itemAt(this.#entries.get(key) ?? [], at)?.entry ?? undefined;
  }

  entriesAt(at: Moment): OverviewEntry[] {
    return [...this.#entries.keys()].flatMap((key) => this.entryAt(key, at) ?? []);
  }

  /** By its key, or by its path: then the last of that path to be born by `at`, or else the first. */
  find(address: string, at: Moment): Actor | undefined {
    const lives = this.#lives.get(address) ?? [];
    return this.actors.get(address) ?? lives.findLast(({ born }) => born <= at) ?? lives[0];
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
      const [first] = versions;
      keepLast(versions, KEPT.versions * scale);
      if (versions[0] !== first) this.#trimmed.set(key, versions[0]?.at ?? 0);
      const last = versions.at(-1);
      if (last?.entry === null && last.at < (this.steps[0]?.at ?? 0))
        for (const map of [this.#entries, this.#trimmed]) map.delete(key);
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
    if (this.clock > 0) this.gaps.push({ at, from: this.clock, isRestart: run.seq === undefined });
    else this.start = at;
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
      if (actor.path) this.#addLife(run, actor.path, actor);
    }
    for (let index = 0; index < numbers.length; index += 2) {
      const actor = this.#actor(run, numbers[index]);
      if (actor) actor.number = numbers[index + 1];
    }
  }

  #addLife(run: Run, path: string, actor: Actor): void {
    const lives = this.#lives.get(path) ?? [];
    const before = lives.at(-1);
    this.#lives.set(path, lives);
    lives.push(actor);
    const earlierRun = this.#runs.get(before?.key.split('.')[0] ?? '');
    const last = before?.steps.at(-1);
    if (!before || !last || !earlierRun || earlierRun === run) return;
    const away = { at: earlierRun.clock + 1, actor: before, move: last.move, state: AWAY };
    before.steps.push(away);
    before.changes.push(away);
    this.changes.splice(indexAt(this.changes, away.at) + 1, 0, away);
  }

  /** Gives the moment of each, by its index. */
  #addSteps(run: Run, { time, whole, steps = [], errors = [], entries }: Frame): Map<number, Moment> {
    const errorAt = new Map(errors.map(([index, error, logTail]) => [index, { error, logTail }]));
    const moments = new Map<number, Moment>();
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
      const step = { at, actor, move, state, ...errorAt.get(index) };
      if (entries) moments.set(index, at);
      if (last && isPassage(last, step)) this.#dropChange(last);
      actor.steps.push(step);
      if (state !== last?.state) actor.changes.push(step);
      if (whole) continue;
      this.clock = at;
      this.steps.push(step);
      if (state !== last?.state) this.changes.push(step);
    }
    return moments;
  }

  #dropChange(step: Step): void {
    step.actor.changes.pop();
    const index = this.changes.lastIndexOf(step);
    if (index >= 0) this.changes.splice(index, 1);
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
    const lives = this.#lives.get(actor.path ?? '') ?? [actor];
    lives.splice(lives.indexOf(actor), 1);
    if (lives.length === 0) this.#lives.delete(actor.path ?? '');
    if (!actor.parent) this.roots.splice(this.roots.indexOf(actor), 1);
  }

  #setEntry(key: string, version: Version): void {
    const versions = this.#entries.get(key) ?? [];
    // One that was put at its frame's end came before a step of that frame.
    while ((versions.at(-1)?.at ?? 0) > version.at) versions.pop();
    versions.push(version);
    this.#entries.set(key, versions);
  }
}
