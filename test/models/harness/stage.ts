import type { AnyStateMachine } from 'xstate';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { type Driver, withStubs } from './driver.ts';
import {
  answers,
  type Call,
  type Deed,
  type Model,
  type Move,
  type Scene,
  type Start,
  type Step,
  storyOf,
  throws,
} from './model.ts';
import { nodesOf, triggerName } from './transitions.ts';

export const OUTAGE = new Unavailable('it cannot be reached');
export const REFUSAL = new Refused('it said no');

/** Puts a machine in its model: says which moves a scene allows, makes them, and holds each step to the rules. */
export class Stage<World> {
  readonly model: Model<World>;
  readonly machine: AnyStateMachine;
  /** The rules and deeds that have met no step yet. */
  readonly idleRules = new Set<string>();
  readonly #rules = new Map<string, [string, Model<World>['rules'][string][string]][]>();

  constructor(model: Model<World>) {
    this.model = model;
    this.machine = withStubs(model.machine, model.inner);
    for (const [sentence, checks] of Object.entries(model.rules)) {
      for (const [what, holds] of Object.entries(checks)) {
        const name = `${sentence} (at "${what}")`;
        this.#rules.set(what, [...(this.#rules.get(what) ?? []), [name, holds]]);
        this.idleRules.add(name);
      }
    }
  }

  moves(scene: Scene<World>): Move<World>[] {
    const { snapshot, calls, timers, world } = scene;
    if (snapshot.status !== 'active') return [];
    const { events, adjust = (move) => move } = this.model;
    return [
      ...calls.flatMap((call) => this.#outcomes(call, scene)),
      ...timers.map((timer) => ({ name: owned(timer, timerName(timer.id, timers)), timer })),
      ...(events?.(world, scene) ?? []),
    ].flatMap((move) => (move && adjust(move, world, scene)) || []);
  }

  /** A call whose error the chart handles may also meet an outage or a refusal, unless the model lists errors. */
  #outcomes(call: Call, { snapshot, inner, world }: Scene<World>): Move<World>[] {
    const caller = inner[call.owner ?? ''] ?? snapshot;
    const handles = (kind: string) =>
      caller._nodes.some(({ transitions }) => transitions.has(`xstate.${kind}.actor.${call.id}`));
    const listed =
      this.model.effects?.[call.src]?.(call.input, world, call) ??
      (handles('done') ? [answers<World>('succeeds')] : []);
    const fails = handles('error') && !listed.some((move) => 'error' in move);
    const failures = fails
      ? [throws<World>('meets an outage', OUTAGE), throws<World>('is refused', REFUSAL)]
      : [];
    return [...listed, ...failures].map((move) => ({
      ...move,
      call,
      name: owned(call, `${call.id} ${move.name}`),
    }));
  }

  open(driver: Driver, start: Start<World>): Scene<World> {
    return this.#judge({ ...driver.boot(start.input), start, world: start.world });
  }

  advance(driver: Driver, before: Scene<World>, move: Move<World>): Scene<World> {
    const links = { start: before.start, before, move, world: { ...before.world, ...move.world } };
    let step: Step;
    try {
      step = move.reboot ? driver.boot(move.reboot.input) : driver.take(move, before);
    } catch (error) {
      step = { ...before, deeds: [], snapshot: { ...before.snapshot, status: 'error', error } as any };
    }
    return this.#judge({ ...step, ...links });
  }

  #judge(scene: Scene<World>): Scene<World> {
    const { snapshot } = scene;
    if (snapshot.status === 'error') {
      throw new Error(`The machine threw ${(snapshot.error as Error)?.stack}\n${storyOf(scene)}`);
    }
    const ending: Deed[] = snapshot.status === 'done' ? [{ what: 'done', detail: snapshot.output }] : [];
    let { world } = scene;
    for (const deed of [...scene.deeds, { what: 'rest' }, ...ending]) {
      for (const [name, holds] of this.#rules.get(deed.what) ?? []) {
        this.idleRules.delete(name);
        if (holds(deed.detail, world, scene, deed)) continue;
        const facts = JSON.stringify({ detail: deed.detail, world }, withoutBulk);
        throw new Error(`Broken rule: ${name}\n${storyOf(scene)}\n${facts}`);
      }
      const change = this.model.notes?.[deed.what]?.(deed.detail, world, scene, deed);
      if (change) world = { ...world, ...change };
    }
    return world === scene.world ? scene : { ...scene, world };
  }

  /** The states that wait for an effect's answer with no `after`, on themselves or above, to end the wait. */
  unboundedWaits(): string[] {
    const bounded = (node): boolean => node !== undefined && (node.after.length > 0 || bounded(node.parent));
    const awaits = (node, id: string): boolean =>
      node !== undefined && (node.transitions.has(`xstate.done.actor.${id}`) || awaits(node.parent, id));
    const isChart = (src: unknown) =>
      'root' in (this.model.machine.implementations.actors[src as string] ?? {});
    return nodesOf(this.machine)
      .filter(
        (node) => node.invoke.some(({ id, src }) => awaits(node, id) && !isChart(src)) && !bounded(node),
      )
      .map(({ id }) => id);
  }
}

function owned({ owner }: { owner?: string }, name: string): string {
  return owner ? `${name} for ${owner}` : name;
}

/** Short, unless another pending timer would read the same. */
function timerName(id: string, timers: Scene<unknown>['timers']): string {
  const short = id.startsWith('xstate.') ? triggerName(id) : `after ${id}`;
  const twin = timers.some((other) => other.id !== id && triggerName(other.id) === short);
  return twin ? `${short} of ${id.split('.').at(-1)}` : short;
}

function withoutBulk(key: string, value: unknown): unknown {
  return ['settings', 'plan', 'spec', 'specs'].includes(key) ? undefined : value;
}
