import type { AnyMachineSnapshot } from 'xstate';
import type { AgentControl } from '../../actors/ports/agent.ts';
import { fleetTroubles } from '../../actors/ports/fleet-troubles.ts';
import type { Insight } from '../../actors/ports/insight.ts';
import type { Links } from '../../actors/ports/links.ts';
import type { ApplicationSnapshot } from '../../machines/applications/application/status.ts';
import { watcherId } from '../../machines/applications/supervisor.machine.ts';
import { type Outage, reasonOf } from '../../machines/kit/outage.ts';
import type { TaskContext } from '../../machines/pipelines/task/context.ts';
import type { InspectorSettings } from '../settings.ts';
import { ApplicationEntries } from './applications.ts';
import { PipelineEntries } from './pipelines.ts';
import type { Recorder } from './recorder.ts';
import { snapshotOf, type Tracked } from './tracker.ts';
import type { Trends } from './trends.ts';

/** A reading that takes long is made seldom, so that readings take about this share of the time. */
const SHARE = { watched: 1 / 10, unwatched: 1 / 200 };
/** Until the next reading, the last one keeps a task's outdated ledger in memory. */
const LONGEST_PAUSE_MS = { watched: 3000, unwatched: 10_000 };
const DEADLINE_MS = 5000;
/** A page counts as open for this long after it last asked for news. */
const WATCHED_MS = 3000;
/** A disk fills, and another agent works, with no step here. */
const WATCHED_REST_MS = 5000;
const FLEET_TROUBLES = 20;

export interface Subject {
  readonly control: AgentControl;
  readonly insight: Insight;
  /** The fleet whose hub it is. */
  readonly fleet?: string | undefined;
  readonly links: Pick<Links, 'find'>;
}

/** Keeps the recorder's entries in step with `status` and `why`: within each step, and by readings after them. */
export class Overview {
  readonly applications: ApplicationEntries;
  readonly pipelines: PipelineEntries;
  readonly #subject: Subject;
  readonly #recorder: Recorder;
  readonly #settings: InspectorSettings;
  readonly #activeTasks = new WeakSet<Tracked>();
  #timer: NodeJS.Timeout | undefined;
  #recovery: NodeJS.Timeout | undefined;
  #watchedUntil = 0;
  #reading: Promise<void> | undefined;
  #stale = false;
  #urgent = false;
  #closed = false;
  #last = { endedAt: -Infinity, tookMs: 0 };

  constructor(subject: Subject, recorder: Recorder, trends: Trends, settings: InspectorSettings) {
    this.#subject = subject;
    this.#recorder = recorder;
    this.#settings = settings;
    this.applications = new ApplicationEntries(recorder);
    this.pipelines = new PipelineEntries(recorder, subject.insight, trends);
    recorder.tracker.onStep = (actor, snapshot) => this.#step(actor, snapshot);
  }

  refreshSoon(): void {
    this.#stale = true;
    if (this.#timer || this.#reading || this.#closed) return;
    const mode = performance.now() < this.#watchedUntil ? 'watched' : 'unwatched';
    const least = mode === 'watched' ? this.#settings.watchedOverviewMs : this.#settings.overviewMs;
    const { endedAt, tookMs } = this.#last;
    const usual = Math.max(least, Math.min(tookMs / SHARE[mode], LONGEST_PAUSE_MS[mode]));
    const pause = this.#urgent ? Math.min(usual, tookMs / SHARE.watched) : usual;
    const wait = Math.max(0, endedAt + pause - performance.now());
    this.#timer = setTimeout(() => void this.refresh(), wait).unref();
  }

  /** Resolves after a reading that began no earlier than this call. */
  async refresh(): Promise<void> {
    if (this.#reading) await this.#reading;
    this.#cancel();
    await (this.#reading ??= this.#refresh());
  }

  /** A page is open, so readings are more frequent for a while. */
  watch(): void {
    const now = performance.now();
    const isNew = now >= this.#watchedUntil;
    this.#watchedUntil = now + WATCHED_MS;
    if (isNew) this.#cancel();
    if (isNew || now - this.#last.endedAt > WATCHED_REST_MS) this.refreshSoon();
  }

  close(): void {
    this.#closed = true;
    this.#cancel();
    clearTimeout(this.#recovery);
  }

  #step(actor: Tracked, snapshot: AnyMachineSnapshot): void {
    const machine = actor.chart.chart.id;
    if (machine === 'application') return this.applications.step(actor, snapshot as ApplicationSnapshot);
    const { outage } = (snapshot.context ?? {}) as { outage?: Outage };
    if (actor.ref.id === watcherId('containers')) return this.applications.engineStep(outage);
    if (machine === 'task' && snapshot.matches('active'))
      this.#taskStep(actor, snapshot.context as TaskContext);
    const trouble = reasonOf(outage);
    if (trouble === undefined) return;
    let task: Tracked | undefined = actor;
    while (task && task.chart.chart.id !== 'task') task = task.parent;
    const context = task && (snapshotOf(task.ref)?.context as TaskContext | undefined);
    if (context) this.pipelines.outageStep(context.plan, trouble);
  }

  #taskStep(actor: Tracked, context: TaskContext): void {
    this.pipelines.step(actor, context);
    if (this.#activeTasks.has(actor)) return;
    // Its steps need a reading to add to.
    this.#activeTasks.add(actor);
    this.#urgent = true;
    this.#cancel();
    this.refreshSoon();
  }

  #cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #refresh(): Promise<void> {
    [this.#stale, this.#urgent] = [false, false];
    const startedAt = performance.now();
    // A reading that fails is no news. One that finds a change is followed by another, which sees rates fall to 0.
    const changed = await this.#read(AbortSignal.timeout(DEADLINE_MS)).catch(() => false);
    const endedAt = performance.now();
    this.#last = { endedAt, tookMs: endedAt - startedAt };
    this.#reading = undefined;
    if (changed || this.#stale) this.refreshSoon();
    clearTimeout(this.#recovery);
    const recovery = this.applications.nextRecovery;
    if (recovery !== undefined && !this.#closed)
      this.#recovery = setTimeout(() => this.refreshSoon(), recovery - Date.now()).unref();
  }

  async #read(signal: AbortSignal): Promise<boolean> {
    this.pipelines.beginReading();
    const reading = await this.#subject.insight.read();
    this.applications.take(reading);
    const files = new Set(reading.errors.map(({ file }) => file));
    for (const [key, { kind, name }] of this.#recorder.entries)
      if (kind === 'error' && !files.has(name)) this.#recorder.setEntry(key, undefined);
    for (const name of files) {
      const messages = reading.errors.filter(({ file }) => file === name).map(({ message }) => message);
      this.#recorder.setEntry(`error:${name}`, { kind: 'error', name, messages });
    }
    const changed = await this.pipelines.take(reading, signal);
    return (await this.#readFleet(signal)) || changed;
  }

  async #readFleet(signal: AbortSignal): Promise<boolean> {
    const { control, fleet } = this.#subject;
    if (fleet === undefined) return false;
    const why = fleetTroubles(await control.fleetStatus({ fleet }, signal)).slice(0, FLEET_TROUBLES);
    return this.#recorder.setEntry(`fleet:${fleet}`, { kind: 'fleet', name: fleet, why });
  }
}
