/** A task's children: their ids, and how each is started from the ledger. */
import type { AnyEventObject } from 'xstate';
import { without } from '../../kit/own.ts';
import { isDown } from '../../kit/supervise.ts';
import { runnerOf } from '../runners/index.ts';
import { workerPrefix } from '../runners/pool.machine.ts';
import type { SnapshotCommand } from '../snapshot/snapshot.machine.ts';
import type { TaskContext } from './context.ts';
import type { Ledger, OpenSnapshot } from './ledger.ts';

interface Assigning {
  readonly context: TaskContext;
  readonly spawn: (src: never, options: never) => unknown;
}

/** As much of XState's `enqueue` as these need. */
export interface Enqueue {
  assign(change: Partial<TaskContext> | ((scope: Assigning) => Partial<TaskContext>)): void;
  sendTo(id: string, event: AnyEventObject): void;
  spawnChild(src: never, options: never): void;
}

export const INTAKE = 'intake';
export const COLLECTOR = 'collector';
export const POOL = 'pool';

export function inputId(link: string): string {
  return `input:${link}`;
}

/**
 * The ids that no snapshot has, lowest first. They are bare numbers because XState copies the task's children for
 * each call that it makes, and V8 copies hundreds of named keys in quadratic time.
 */
export function* freeSnapshotIds(taken: Iterable<string | undefined>): Generator<string, never> {
  const used = new Set(taken);
  for (let index = 0; ; index += 1) if (!used.has(String(index))) yield String(index);
}

/** What a notice calls a child. */
export function childName({ actors, collecting }: TaskContext, id: string): string {
  return id === collecting || Object.values(actors).includes(id) ? 'snapshot' : id;
}

/** A child that is down misses nothing, since it starts again from the ledger. */
export function send(
  enqueue: Enqueue,
  context: TaskContext,
  id: string | undefined,
  event: AnyEventObject,
): void {
  if (id !== undefined && !isDown(context, id)) enqueue.sendTo(id, event);
}

export function tell(enqueue: Enqueue, context: TaskContext, number: number, command: SnapshotCommand): void {
  send(enqueue, context, context.actors[number], command);
}

function spawn(enqueue: Enqueue, { settings }: TaskContext, src: string, id: string, input: object): void {
  enqueue.spawnChild(src as never, { id, input: { ...input, settings } } as never);
}

/** By id, each with what the ledger holds of it. `spawnChild` would copy the whole list of children for each. */
export function spawnSnapshots(
  enqueue: Enqueue,
  { plan, settings }: TaskContext,
  snapshots: readonly (readonly [id: string, recovered?: OpenSnapshot])[],
): void {
  enqueue.assign(({ spawn }) => {
    for (const [id, recovered] of snapshots)
      spawn('snapshot' as never, { id, input: { plan, settings, recovered } } as never);
    return {};
  });
}

/** Takes a ledger that may have gained snapshots which nobody collected, and gives those their actors. */
export function adoptLedger(enqueue: Enqueue, context: TaskContext, ledger: Ledger): void {
  const freeIds = freeSnapshotIds([...Object.values(context.actors), context.collecting]);
  const gained = ledger.open
    .slice(context.ledger.open.length)
    .map((open) => [freeIds.next().value, open] as const);
  const actors = Object.fromEntries(gained.map(([id, { number }]) => [number, id]));
  enqueue.assign({ ledger, actors: { ...context.actors, ...actors } });
  if (gained.length > 0) spawnSnapshots(enqueue, context, gained);
}

/** The ids of the children that a task spawns, as opposed to those that its states invoke. */
export function spawnedIds({ plan, actors, collecting }: TaskContext): string[] {
  return [
    INTAKE,
    COLLECTOR,
    ...(runnerOf(plan).attempt === 'command' && plan.spec.warm ? [POOL] : []),
    ...plan.incoming.map(({ key }) => inputId(key)),
    ...Object.values(actors),
    ...(collecting === undefined ? [] : [collecting]),
  ];
}

/** Starts a child from what the ledger says, and forgets whatever an earlier one had under way. */
export function spawnFromLedger(enqueue: Enqueue, context: TaskContext, id: string): void {
  const { plan, ledger } = context;
  const link = plan.incoming.find(({ key }) => inputId(key) === id);
  if (id === COLLECTOR) {
    spawn(enqueue, context, 'collector', id, { plan });
  } else if (id === POOL) {
    spawn(enqueue, context, 'pool', id, { plan, prefix: workerPrefix(context.writer) });
    for (const number of context.started) tell(enqueue, context, number, { type: 'pool.restarted' });
  } else if (id === INTAKE) {
    const address = { pipeline: plan.pipeline, task: plan.task };
    enqueue.assign({ requests: undefined });
    spawn(enqueue, context, 'intake', id, { address, after: ledger.inboxCursor });
  } else if (link !== undefined) {
    const source = { pipeline: plan.pipeline, ...link.from };
    enqueue.assign(({ context: { feeds } }) => ({ feeds: without(feeds, link.key) }));
    spawn(enqueue, context, 'input', id, { link: link.key, source, after: ledger.cursors[link.key] ?? 0 });
  } else {
    const open = ledger.open.find(({ number }) => context.actors[number] === id);
    enqueue.assign(({ context: { started, group } }) => ({
      group: group?.filter(({ number }) => number !== open?.number),
      started: started.filter((number) => number !== open?.number),
      replacedBelow: 0,
    }));
    spawnSnapshots(enqueue, context, [[id, open]]);
  }
}
