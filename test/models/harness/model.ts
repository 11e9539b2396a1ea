/** The words in which a model says what surrounds a machine, and what the machine must never do. */
import type { AnyEventObject, AnyMachineSnapshot, AnyStateMachine, AnyTransitionDefinition } from 'xstate';

/** An effect or a child that the machine has started and that has not ended. */
export interface Call {
  readonly id: string;
  readonly src: string;
  readonly input: any;
  /** The id of the inner actor that made it, if it is not the machine's own. */
  readonly owner?: string;
}

export interface Timer {
  readonly id: string;
  readonly delay: number;
  readonly event: AnyEventObject;
  readonly owner?: string;
}

/** One thing that the outside does. With only a `world`, the machine does not notice it. */
export interface Move<World> {
  /** Unique among the moves of a scene. */
  readonly name: string;
  readonly world?: Partial<World>;
  readonly event?: AnyEventObject;
  /** With an `output` or an `error`, the move ends this call. */
  readonly call?: Call;
  readonly output?: unknown;
  readonly error?: unknown;
  readonly timer?: Timer;
  /** The process dies, and the machine starts anew. */
  readonly reboot?: { readonly input: unknown };
}

/**
 * One thing that the machine does: `call SRC` or `cancel SRC` with the call's input, `send TYPE` with the event,
 * or `do ACTION` with its parameters. Each step ends with `rest`, and the last one also with `done` and the output.
 */
export interface Deed {
  readonly what: string;
  readonly detail?: any;
  /** The call's id, or who gets the event. */
  readonly id?: string;
}

/** What one step of a machine leaves. */
export interface Step {
  readonly snapshot: AnyMachineSnapshot;
  /** By id: the children that run their own charts. What they and the machine tell each other is no deed. */
  readonly inner: Readonly<Record<string, AnyMachineSnapshot>>;
  readonly calls: readonly Call[];
  readonly timers: readonly Timer[];
  readonly deeds: readonly Deed[];
  readonly taken: readonly AnyTransitionDefinition[];
}

export interface Scene<World> extends Step {
  readonly world: World;
  readonly start: Start<World>;
  readonly before?: Scene<World>;
  readonly move?: Move<World>;
}

export interface Start<World> {
  readonly name: string;
  readonly input?: unknown;
  readonly world: World;
}

type OnDeed<World, Result> = (detail: any, world: World, step: Step, deed: Deed) => Result;

export interface Model<World = any> {
  /** The production machine. Its actors are replaced by stubs, and nothing else is. */
  readonly machine: AnyStateMachine;
  /** By `src`: the children that keep their charts, with stubs for their own actors. */
  readonly inner?: readonly string[];
  readonly starts: readonly Start<World>[];
  /** By `src`: what a call may answer or send. One that is not listed succeeds with no output. */
  readonly effects?: Record<string, (input: any, world: World, call: Call) => readonly Move<World>[]>;
  /** What else may happen. Every pending timer may fire without being listed. */
  readonly events?: (world: World, scene: Scene<World>) => readonly (Move<World> | false | undefined)[];
  /** Changes a move, or forbids it. */
  readonly adjust?: (move: Move<World>, world: World, scene: Scene<World>) => Move<World> | false;
  /** By deed: how it changes the world. */
  readonly notes?: Record<string, OnDeed<World, Partial<World> | false | undefined>>;
  /** By sentence, then by deed. A rule sees the world before the deed's note. */
  readonly rules: Record<string, Record<string, OnDeed<World, boolean>>>;
  /** The abstraction. The search goes on from a scene only if one of its facets is new. */
  readonly facets?: (scene: Scene<World>) => readonly unknown[];
}

export const answers = <World>(name: string, output?: unknown, world?: Partial<World>): Move<World> => ({
  name,
  output,
  world,
});

export const throws = <World>(name: string, error: unknown, world?: Partial<World>): Move<World> => ({
  name,
  error,
  world,
});

export function sends<World>(
  event: string | AnyEventObject,
  world?: Partial<World>,
  remark = '',
): Move<World> {
  const whole = typeof event === 'string' ? { type: event } : event;
  return { name: `${whole.type} ${remark}`.trim(), event: whole, world };
}

export const endsCall = (move: Move<unknown>): boolean => 'output' in move || 'error' in move;

export const isCalling = ({ calls }: Step, ...sources: string[]): boolean =>
  calls.some(({ src }) => sources.includes(src));

/** The scenes that lead to this one, from the first. */
export function pathTo<World>(last: Scene<World>): Scene<World>[] {
  const path: Scene<World>[] = [];
  for (let scene: Scene<World> | undefined = last; scene; scene = scene.before) path.unshift(scene);
  return path;
}

export function stateOf({ value }: { value: unknown }): string {
  if (typeof value === 'string') return value;
  const parts = Object.entries(value as object).map(([key, inner]) => `${key}.${stateOf({ value: inner })}`);
  return parts.length > 1 ? `(${parts.join(' ')})` : parts.join('');
}

/** A path as a reader follows it: each move, the state that it led to, and what the machine did. */
export function storyOf(last: Scene<any>): string {
  const lines = pathTo(last).map(({ move, start, snapshot, deeds }, index) => {
    const done = deeds.length > 0 ? `\n      ${deeds.map(({ what }) => what).join(', ')}` : '';
    return `  ${String(index).padStart(2)}. ${move?.name ?? `start "${start.name}"`} -> ${stateOf(snapshot)}${done}`;
  });
  return lines.join('\n');
}

export const isDeadline = ({ name }: Move<unknown>): boolean => /^after \w*deadline/i.test(name);

/** The move, paid for from the world's budget for its kind; or no move, if that is used up. */
export function charged<World extends { budget: Partial<Record<string, number>> }>(
  { budget }: World,
  kind: keyof World['budget'] & string,
  move: Move<World>,
): Move<World> | false {
  const left = budget[kind] ?? 0;
  const world = { ...move.world, budget: { ...budget, [kind]: left - 1 } } as Partial<World>;
  return left > 0 && { ...move, world };
}
