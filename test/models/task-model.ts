/** One task, between its journal and children that do whatever their own charts allow. */
import { assign } from 'xstate';
import { Corrupt, Fenced } from '../../machines/kit/errors.ts';
import { deadlineOf } from '../../machines/pipelines/task/collect.ts';
import {
  attemptTag,
  emptyLedger,
  type Ledger,
  type OpenSnapshot,
} from '../../machines/pipelines/task/ledger.ts';
import { taskMachine } from '../../machines/pipelines/task/task.machine.ts';
import {
  answers,
  type Call,
  charged,
  isDeadline,
  type Model,
  type Move,
  type Start,
  sends,
  throws,
} from './harness/model.ts';
import { roughly } from './harness/search.ts';
import { OUTAGE } from './harness/stage.ts';
import { CRASH, FAILURE, planOf, RESULT, settings, value } from './plans.ts';

const WAIT_MS = 1000;
/** Cuts a single value at its deadline, and two at once. */
export const TIMED = { grouping: { kind: 'batch', max: 2, waitMs: WAIT_MS } };

type Budget = Partial<
  Record<'fault' | 'crash' | 'failure' | 'command' | 'reboot' | 'inbox' | 'launch' | 'drain', number>
>;

/** What the task has told a snapshot's actor. */
interface Child {
  readonly number: number;
  readonly phase: 'ready' | 'grouped' | 'running' | 'failed' | 'finished';
  readonly told?: 'pause' | 'replace';
}

export interface World {
  readonly budget: Budget;
  /** How many values the link holds, and how many the input has read, unless it waits for `more`. */
  readonly values: number;
  readonly read?: number;
  readonly journal: Ledger;
  readonly fenced: boolean;
  readonly stopped: boolean;
  readonly draining: boolean;
  readonly children: Readonly<Record<string, Child | undefined>>;
  readonly published: number;
  readonly reruns: boolean;
  /** Its policy has a timer, which counts only once the link has been read to its end. */
  readonly isTimed: boolean;
  /** The tags of the runs that were ever started. */
  readonly runs: readonly string[];
}

export function startOf(name: string, fields: object, values: number, budget: Budget): Start<World> {
  const flags = {
    fenced: false,
    stopped: false,
    draining: false,
    reruns: false,
    isTimed: 'grouping' in fields,
  };
  const world = { budget, values, journal: emptyLedger, children: {}, published: 0, runs: [], ...flags };
  return { name, input: { plan: planOf(fields), settings, stopped: false }, world };
}

const withChild = ({ children }: World, id = '', change?: Partial<Child>) => ({
  children: { ...children, [id]: change && ({ ...children[id], ...change } as Child) },
});
const inJournal = ({ journal }: World, number?: number) =>
  journal.open.find((open) => open.number === number);
const some = (...moves: (Move<World> | false)[]) => moves.filter((move) => move !== false);
const crashes = (world: World, change: Partial<World> = {}) =>
  charged(world, 'crash', throws('crashes', CRASH, change));

function running(world: World, id = ''): Partial<World> {
  const tag = attemptTag(inJournal(world, world.children[id]?.number) as OpenSnapshot);
  return { ...withChild(world, id, { phase: 'running' }), runs: [...world.runs, tag] };
}

function snapshotMoves({ plan }: any, world: World, { id }: Call): Move<World>[] {
  const { number, phase, told } = world.children[id] ?? {};
  const runs = phase === 'running';
  const finishes = (outcome: { kind: string }) =>
    sends(
      { type: 'snapshot.finished', number, outcome },
      withChild(world, id, { phase: 'finished' }),
      outcome.kind,
    );
  const retries = { type: 'snapshot.attemptFailed', number, failure: FAILURE };
  if (told === 'replace' && phase !== 'finished') return [finishes({ kind: 'replaced' })];
  return some(
    runs && finishes(RESULT),
    runs && charged(world, 'failure', finishes(FAILURE)),
    runs && charged(world, 'failure', sends(retries, withChild(world, id, { phase: 'failed' }))),
    runs &&
      told === 'pause' &&
      sends({ type: 'snapshot.paused', number }, withChild(world, id, { phase: 'ready', told: undefined })),
    runs && plan.mode === 'custom' && sends('executor.hung'),
    crashes(world, withChild(world, id)),
  );
}

export const taskModel: Omit<Model<World>, 'starts'> = {
  // The clock shows 0 until a timer has fired.
  machine: taskMachine.provide({
    actions: {
      readClock: assign({
        now: ({ context, event }) =>
          event.type.includes('policyDeadline') ? context.now + WAIT_MS : context.now,
      }),
    },
  }),
  effects: {
    readJournal: ({ incoming, mode }, { journal, values, published }) => {
      const ends = { links: Object.fromEntries(incoming.map(({ key }) => [key, values])), inbox: 2 };
      const traces = { published, begun: 0, lostResults: [] };
      const isPure = mode === 'step';
      return [answers('succeeds', { writer: 'writer', revision: 1, ledger: journal, ends, traces, isPure })];
    },
    runGroup: ({ snapshots }) => {
      const results = snapshots.map(({ number }) => [number, RESULT]);
      return [
        answers('succeeds', results),
        answers('lacks the first result', results.slice(1)),
        throws('meets an outage', OUTAGE),
      ];
    },
    appendToJournal: ({ ledger }, _, { id }) => [
      answers('succeeds', 1, { journal: ledger }),
      throws('meets an outage', OUTAGE),
      throws('loses its reply', OUTAGE, { journal: ledger }),
      throws('finds the journal damaged', new Corrupt('damaged')),
      throws('is fenced', new Fenced('another owner'), { fenced: id !== 'claim' }),
    ],
    input: ({ link }, world) => {
      const { read, values } = world;
      const position = (read ?? values) + 1;
      const arrivals = [{ position, value: value(position) }];
      return some(
        position <= values && sends({ type: 'input.read', link, arrivals }, { read: undefined }),
        world.isTimed && read === values && sends({ type: 'input.read', link, arrivals: [] }),
        crashes(world),
      );
    },
    intake: (_, world) =>
      some(
        charged(world, 'inbox', sends({ type: 'intake.moved', through: 1 })),
        charged(
          world,
          'inbox',
          sends(
            { type: 'intake.requests', requests: [{ kind: 'rerun', position: 2, inputs: {} }] },
            { reruns: true },
          ),
        ),
      ),
    collector: (_, world) => some(sends({ type: 'collector.found', tags: world.runs }), crashes(world)),
    pool: (_, world) => some(crashes(world)),
    snapshot: snapshotMoves,
    publisher: ({ snapshots }, { published }) => {
      const through = snapshots.at(-1).number;
      return [
        answers('succeeds', { through }, { published: Math.max(published, through) }),
        throws('crashes', CRASH),
      ];
    },
    executor: (_, world) =>
      some(
        charged(world, 'launch', answers('succeeds', RESULT)),
        charged(world, 'launch', answers('fails', FAILURE)),
        sends('executor.stable'),
        throws('crashes', CRASH),
      ),
  },
  events: (world, { start }) => [
    charged(world, 'command', sends(world.stopped ? 'start' : 'stop', { stopped: !world.stopped })),
    charged(world, 'drain', sends('drain', { draining: true })),
    charged(world, 'reboot', {
      name: 'the agent restarts',
      reboot: { input: { ...(start.input as object), stopped: world.stopped } },
      world: { children: {}, read: undefined, fenced: false, draining: false },
    }),
  ],
  adjust: (move, world) =>
    isDeadline(move) || ('error' in move && !move.world?.budget) ? charged(world, 'fault', move) : move,
  notes: {
    'call input': ({ after }) => ({ read: after }),
    'send more': (_, __, { snapshot }, { id }) =>
      id?.startsWith('input:') && { read: Object.values<number>(snapshot.context.ledger.cursors)[0] },
    'call snapshot': ({ recovered }, world, _, { id }) =>
      withChild(
        world,
        id,
        recovered && {
          number: recovered.number,
          phase: recovered.outcome ? 'finished' : 'ready',
          told: undefined,
        },
      ),
    'cancel snapshot': (_, world, __, { id }) => withChild(world, id),
    'send released': (_, world, __, { id }) => withChild(world, id),
    'send cut': ({ snapshot }, world, _, { id }) =>
      withChild(world, id, { number: snapshot.number, phase: 'ready' }),
    'send start': (_, world, __, { id }) => running(world, id),
    'send group': (_, world, __, { id }) => withChild(world, id, { phase: 'grouped' }),
    'send ungroup': (_, world, __, { id }) => withChild(world, id, { phase: 'ready', told: undefined }),
    'send failure.saved': (_, world, __, { id }) =>
      world.children[id ?? '']?.phase === 'failed' && running(world, id),
    'send pause': (_, world, __, { id }) =>
      world.children[id ?? '']?.told !== 'replace' && withChild(world, id, { told: 'pause' }),
    'send replace': (_, world, __, { id }) => withChild(world, id, { told: 'replace' }),
  },
  rules: {
    'nothing starts before its cut is in the journal, or starts twice': {
      'send start': (_, world, __, { id = '' }) => {
        const { number, phase } = world.children[id] ?? {};
        const open = inJournal(world, number);
        return phase === 'ready' && open !== undefined && open.outcome === undefined;
      },
    },
    'only a snapshot that is ready, and has not failed, goes into a group': {
      'send group': (_, world, __, { id = '' }) =>
        world.children[id]?.phase === 'ready' && !inJournal(world, world.children[id]?.number)?.failures,
    },
    'a snapshot leaves its group with a result, or is ready again': {
      rest: (_, { children }, { snapshot: { context } }) =>
        context.group !== undefined ||
        Object.values(children).every(
          (child) =>
            child?.phase !== 'grouped' ||
            context.ledger.open.find(({ number }) => number === child.number)?.outcome === RESULT,
        ),
    },
    'a snapshot is tried again only once its failure is in the journal': {
      'send failure.saved': (_, world, __, { id = '' }) =>
        (inJournal(world, world.children[id]?.number)?.failures ?? 0) > 0,
    },
    'nothing starts while the task is stopped': {
      'send start': (_, { stopped }) => !stopped,
      'send group': (_, { stopped }) => !stopped,
      'call executor': (_, { stopped }) => !stopped,
    },
    'nothing starts once the task is about to move to another agent': {
      'send start': (_, { draining }) => !draining,
      'send group': (_, { draining }) => !draining,
    },
    'no more snapshots run than the concurrency allows': {
      rest: (_, { children }, { snapshot }) =>
        Object.values(children).filter((child) => child?.phase === 'running' || child?.phase === 'failed')
          .length <= snapshot.context.plan.spec.concurrency,
    },
    'a run gives way only to a snapshot that is in the journal': {
      'send replace': (_, { children, journal }, __, { id = '' }) =>
        journal.lastSnapshot > (children[id]?.number ?? Infinity),
    },
    'nothing is published before its commit is in the journal': {
      'call publisher': ({ snapshots }, world) =>
        snapshots.every(({ number, outcome }) => inJournal(world, number)?.outcome === outcome),
    },
    'snapshots are published in order, and none is skipped': {
      'call publisher': ({ snapshots }, { published }) =>
        snapshots[0].number <= published + 1 &&
        snapshots.every(({ number }, index) => number === snapshots[0].number + index),
    },
    'a snapshot stays in the journal until it is published': {
      'call appendToJournal': ({ ledger }, { published }) =>
        ledger.lastSnapshot - ledger.open.filter(({ number }) => number > published).length === published,
    },
    'each value that the journal has passed is in a snapshot of its own': {
      'call appendToJournal': ({ ledger }, { reruns }, { snapshot }) =>
        reruns ||
        snapshot.context.plan.spec.grouping !== undefined ||
        snapshot.context.plan.mode === 'custom' ||
        (ledger.open.every(({ number, inputs }) => inputs.in[0].id === value(number).id) &&
          (Object.values(ledger.cursors)[0] ?? 0) === ledger.lastSnapshot + (ledger.slots.in?.length ?? 0)),
    },
    'a value that its policy holds back is not left without a timer': {
      rest: (_, __, { snapshot: { context, value: state }, timers }) =>
        !(state as any).active ||
        context.ledger.held?.groups !== 1 ||
        // One that is due waits only for the link to be read to its end.
        (deadlineOf(context) === undefined && !Object.values<any>(context.feeds)[0]?.caughtUp) ||
        timers.some(({ id }) => id.includes('policyDeadline')),
    },
    'a run is removed only once its outcome is in the journal': {
      'send dispose': ({ disposals }, { journal }) =>
        !journal.open.some((open) => !open.outcome && disposals.some(({ tag }) => tag === attemptTag(open))),
    },
    'a task that is fenced does nothing but remove its runs': {
      // A snapshot that was released ends by itself.
      rest: (_, { fenced, children }, { calls }) =>
        !fenced ||
        calls.every(({ src, id }) => src === 'abandonRuns' || (src === 'snapshot' && !children[id])),
    },
  },
  facets: ({ snapshot: { value: state, context }, world }) => {
    const outline = ({ open, stopped }: Ledger) => [
      open.map(({ number, failures, outcome }) => [number, failures, outcome?.kind]),
      stopped,
    ];
    const { ledger, saved, started, crashes: crashed } = context;
    const { journal, publishing } = (state as any).active ?? {};
    return [
      roughly([
        journal ?? state,
        publishing,
        outline(ledger),
        outline(saved),
        outline(world.journal),
        started,
        crashed,
        world.read,
        ledger.slots.in?.length,
        ledger.held?.groups,
        Object.values<any>(context.feeds)[0]?.caughtUp,
        context.now > 0,
      ]),
      roughly([
        state,
        world.stopped,
        world.draining,
        started.length,
        Object.values(world.children).map((child) => child?.told),
      ]),
    ];
  },
};
