import type {
  AnyActorRef,
  AnyMachineSnapshot,
  AnyTransitionDefinition,
  EventObject,
  InspectionEvent,
} from 'xstate';
import { messageOf } from '../../machines/kit/errors.ts';
import type { Outcome } from '../../machines/pipelines/task/ledger.ts';
import type { ActorEnd, ActorRow, StepError } from '../format.ts';
import type { InspectorSettings } from '../settings.ts';
import { Dictionary, type KnownChart, type KnownMove } from './dictionary.ts';

export interface Tracked {
  readonly id: number;
  readonly ref: AnyActorRef;
  readonly parent: Tracked | undefined;
  readonly chart: KnownChart;
  readonly born: number;
  move: KnownMove | undefined;
  movedAt: number;
  /** A snapshot's: 0 until it is cut. */
  number: number | undefined;
}

/** What has happened since the last frame. Times are in ms after `time`. */
export interface Changes {
  readonly time: number;
  readonly actors: Tracked[];
  readonly steps: number[];
  readonly numbers: number[];
  readonly ends: [number, number, ActorEnd][];
  readonly errors: StepError[];
  /** There were too many, so these are not all. */
  overflowed: boolean;
}

const NONE: readonly AnyTransitionDefinition[] = [];

export function snapshotOf(ref: AnyActorRef): AnyMachineSnapshot | undefined {
  return ref.getSnapshot() as AnyMachineSnapshot | undefined;
}

export function rowOf({ id, parent, chart, ref, born }: Tracked, time: number): ActorRow {
  const name = ref.id === ref.sessionId ? chart.chart.id : ref.id;
  return [id, parent?.id ?? -1, chart.id, name, born - time];
}

/** The attempt that has just ended, or in a snapshot's last step its outcome. */
function outcomeAt(snapshot: AnyMachineSnapshot, event: EventObject): Outcome | undefined {
  return snapshot.status === 'done'
    ? (snapshot.context as { outcome?: Outcome }).outcome
    : (event as { output?: Outcome }).output;
}

/** Follows every machine actor. It runs inside each of their steps, so it does little but append numbers to lists. */
export class Tracker {
  readonly dictionary = new Dictionary();
  /** A parent comes before its children. */
  readonly live = new Map<AnyActorRef, Tracked>();
  /** Those whose context may have changed since it was last sampled, longest waiting first. */
  readonly unsampled = new Set<Tracked>();
  /** Called within each step, with the snapshot that it leads to. */
  onStep: (actor: Tracked, snapshot: AnyMachineSnapshot) => void = () => {};
  readonly #finished: (Tracked | undefined)[] = [];
  #finishedCount = 0;
  #nextId = 0;
  #changes: Changes | undefined;
  readonly #settings: InspectorSettings;
  readonly #onFirstChange: () => void;

  constructor(settings: InspectorSettings, onFirstChange: () => void) {
    this.#settings = settings;
    this.#onFirstChange = onFirstChange;
  }

  observe(inspected: InspectionEvent): void {
    const ref = inspected.actorRef as AnyActorRef;
    if (inspected.type === '@xstate.microstep') {
      // Microsteps show the states that are entered and left again before anyone else can see them.
      const { _transitions: transitions, snapshot, event } = inspected;
      const [first] = transitions;
      if (first === undefined || (transitions.length === 1 && !first.target && first.eventType === ''))
        return;
      this.#step(this.#track(ref), snapshot as AnyMachineSnapshot, transitions, event);
    } else if (inspected.type === '@xstate.snapshot') {
      const snapshot = inspected.snapshot as AnyMachineSnapshot;
      if (snapshot.machine === undefined) return;
      const status = snapshotOf(ref)?.status ?? 'active';
      const actor = status === 'active' ? this.#track(ref) : this.live.get(ref);
      if (actor === undefined) return;
      if (actor.move === undefined) this.#step(actor, snapshot, NONE, inspected.event);
      if (status !== 'active') this.#end(actor, status);
    } else if (inspected.type === '@xstate.event' && inspected.sourceRef && 'error' in inspected.event) {
      // An actor that throws makes no last snapshot. Only its parent is told.
      const actor = this.live.get(inspected.sourceRef as AnyActorRef);
      if (actor && snapshotOf(actor.ref)?.status === 'error') this.#end(actor, 'error');
    }
  }

  /** The index of the newest step in the frame that is being gathered. */
  get lastStep(): number | undefined {
    const changes = this.#changes;
    return changes?.steps.length && !changes.overflowed ? changes.steps.length - 3 : undefined;
  }

  take(): Changes | undefined {
    const changes = this.#changes;
    this.#changes = undefined;
    return changes;
  }

  find(id: number): Tracked | undefined {
    return [...this.live.values(), ...this.#finished].find((actor) => actor?.id === id);
  }

  /** Ends the actors that went without a word, as one does that is stopped before it was started. */
  sweep(): void {
    for (const actor of this.live.values()) {
      const { ref, parent } = actor;
      const siblings = (parent && snapshotOf(parent.ref)?.children) as Record<string, unknown> | undefined;
      if (parent && (!this.live.has(parent.ref) || siblings?.[ref.id] !== ref)) this.#end(actor, 'stopped');
    }
  }

  #open(now: number): Changes {
    if (this.#changes === undefined) {
      this.#changes = {
        time: now,
        actors: [],
        steps: [],
        numbers: [],
        ends: [],
        errors: [],
        overflowed: false,
      };
      this.#onFirstChange();
    }
    return this.#changes;
  }

  #track(ref: AnyActorRef): Tracked {
    const known = this.live.get(ref);
    if (known) return known;
    const { logic } = ref as unknown as { logic: AnyMachineSnapshot['machine'] };
    const chart = this.dictionary.chartOf(logic);
    const parent = ref._parent && this.#track(ref._parent);
    const born = Date.now();
    const number = chart.chart.id === 'snapshot' ? 0 : undefined;
    const actor = { id: this.#nextId++, ref, parent, chart, born, move: undefined, movedAt: born, number };
    this.live.set(ref, actor);
    const changes = this.#open(born);
    if (!changes.overflowed) changes.actors.push(actor);
    return actor;
  }

  #step(
    actor: Tracked,
    snapshot: AnyMachineSnapshot,
    transitions: readonly AnyTransitionDefinition[],
    event: EventObject,
  ): void {
    const now = Date.now();
    const changes = this.#open(now);
    const move = this.dictionary.moveOf(actor.chart, actor.move?.to, transitions, snapshot._nodes);
    actor.move = move;
    actor.movedAt = now;
    this.unsampled.add(actor);
    changes.overflowed ||= changes.steps.length >= this.#settings.frameSteps * 3;
    if (actor.number === 0) {
      actor.number = (snapshot.context as { number?: number }).number;
      if (actor.number && !changes.overflowed) changes.numbers.push(actor.id, actor.number);
    }
    if (!changes.overflowed) {
      const index = changes.steps.length;
      const outcome = actor.number === undefined ? undefined : outcomeAt(snapshot, event);
      if (outcome?.kind === 'failed') changes.errors.push([index, outcome.reason, outcome.logTail]);
      else if (move.isError && 'error' in event) changes.errors.push([index, messageOf(event.error)]);
      changes.steps.push(now - changes.time, actor.id, move.id);
    }
    this.onStep(actor, snapshot);
  }

  #end(actor: Tracked, how: ActorEnd): void {
    const now = Date.now();
    const changes = this.#open(now);
    if (!changes.overflowed) changes.ends.push([now - changes.time, actor.id, how]);
    this.live.delete(actor.ref);
    const place = this.#finishedCount++ % Math.max(1, this.#settings.finishedActors);
    const forgotten = this.#finished[place];
    if (forgotten) this.unsampled.delete(forgotten);
    this.#finished[place] = actor;
  }
}
