/** One snapshot, between a task that keeps its side of their protocol and runs that end in every way. */
import { snapshotMachine } from '../../machines/pipelines/snapshot/snapshot.machine.ts';
import { answers, type Model, type Start, sends, throws } from './harness/model.ts';
import { CRASH, FAILURE, planOf, RESULT, settings, value } from './plans.ts';

export interface World {
  readonly cut: boolean;
  /** The task has said `start`, and has not heard of a pause or an outcome since. */
  readonly started: boolean;
  readonly pauseAsked: boolean;
  readonly replaced: boolean;
  /** The task makes its attempt, in a group. */
  readonly grouped?: boolean;
  readonly failures: number;
  /** A failed attempt was reported and is not in the journal yet. */
  readonly unsaved: boolean;
  /** A container may be running. */
  readonly live: boolean;
  /** How the last attempt ended, and what the task was told. */
  readonly ended?: string;
  readonly reported?: string;
}

const open = { number: 1, inputs: { in: [value(1)] }, fresh: 1, failures: 0 };

export function startOf(name: string, fields: object, recovered?: object): Start<World> {
  const input = { plan: planOf(fields), settings, recovered: recovered && { ...open, ...recovered } };
  const { failures = 0, outcome } = (recovered ?? {}) as any;
  const flags = {
    started: false,
    pauseAsked: false,
    replaced: false,
    unsaved: false,
    live: false,
  };
  return {
    name,
    input,
    world: { ...flags, cut: recovered !== undefined, failures, reported: outcome?.kind },
  };
}

const endings = (world: Partial<World> = {}) => [
  answers<World>('succeeds', RESULT, { ...world, ended: 'succeeded' }),
  answers<World>('fails', FAILURE, { ...world, ended: 'failed' }),
];

const mayAttempt = (_: unknown, { started, unsaved, replaced, reported }: World) =>
  started && !unsaved && !replaced && reported === undefined;
const RUNNERS = ['command', 'run', 'offer', 'step'];
const atEachAttempt = <Rule>(rule: Rule) => Object.fromEntries(RUNNERS.map((src) => [`call ${src}`, rule]));
const pauses = ({ pauseAsked }: World) =>
  pauseAsked ? [answers<World>('never begins', { kind: 'paused' })] : [];
const runs = (_: unknown, world: World) => [
  ...endings({ live: false }),
  ...pauses(world),
  throws<World>('crashes', CRASH),
];

export const snapshotModel: Omit<Model<World>, 'starts'> = {
  machine: snapshotMachine,
  effects: {
    command: runs,
    run: runs,
    offer: (_, world) => [...runs(_, world), sends('executor.hung')],
    step: () => [endings()[0] as any],
    endRun: () => [answers('succeeds', undefined, { live: false })],
  },
  events: ({ cut, started, replaced, unsaved, reported, grouped, failures }, { snapshot }) => {
    const unfinished = cut && reported === undefined && !replaced;
    const { mode, spec } = snapshot.context.plan;
    if (grouped && unfinished) {
      return [
        sends('pause', { pauseAsked: true }),
        sends('ungroup', { grouped: false, pauseAsked: false }),
        sends('released', { reported: 'succeeded' }),
      ];
    }
    return [
      unfinished && !started && failures === 0 && mode === 'step' && sends('group', { grouped: true }),
      !cut && sends({ type: 'filled', filled: { in: 0 } }),
      !cut && sends({ type: 'cut', snapshot: open }, { cut: true }),
      unfinished && !started && !unsaved && sends('start', { started: true }),
      unfinished && started && sends('pause', { pauseAsked: true }),
      unfinished && mode === 'server' && sends('replace', { replaced: true }),
      unsaved && sends('failure.saved', { unsaved: false }),
      reported !== undefined && sends('released'),
      started && spec.warm && sends('pool.restarted'),
    ];
  },
  notes: {
    'call run': () => ({ live: true, ended: undefined }),
    'call command': () => ({ live: true, ended: undefined }),
    'send snapshot.attemptFailed': (_, { failures }) => ({
      failures: failures + 1,
      unsaved: true,
    }),
    'send snapshot.paused': () => ({ started: false, pauseAsked: false }),
    'send snapshot.finished': ({ outcome }) => ({ reported: outcome.kind, started: false }),
  },
  rules: {
    'no attempt begins before the task says start, or before the last failure is in the journal':
      atEachAttempt(mayAttempt),
    'each attempt is named after the failures so far, so an outage costs no retry': atEachAttempt(
      (detail, { failures }) => detail.order.tag === `1-${failures + 1}`,
    ),
    'once a pause was asked for, nothing is started, retried or started over': atEachAttempt(
      (_, { pauseAsked }) => !pauseAsked,
    ),
    'one attempt goes on at a time': {
      rest: (_, __, { calls }) => calls.filter(({ src }) => RUNNERS.includes(src)).length <= 1,
    },
    'only a first attempt may come from the cache': {
      'call command': ({ mayReuse }, { failures }) => mayReuse === (failures === 0),
    },
    'there is one outcome, and a success only if an attempt succeeded': {
      'send snapshot.finished': ({ outcome }, { reported, ended }) =>
        reported === undefined && (outcome.kind === 'succeeded') === (ended === 'succeeded'),
    },
    'it fails for good when its retries are used up, and no sooner': {
      'send snapshot.attemptFailed': (_, { failures }, { snapshot }) =>
        failures < snapshot.context.plan.spec.retries,
      'send snapshot.finished': ({ outcome }, { failures }, { snapshot }) =>
        outcome.kind !== 'failed' || failures >= snapshot.context.plan.spec.retries,
    },
    'it gives way, or pauses, only when its container is gone': {
      'send snapshot.finished': ({ outcome }, { live }) => outcome.kind !== 'replaced' || !live,
      'send snapshot.paused': (_, { live }) => !live,
    },
    'it ends as it was reported, with nothing left under way': {
      done: (_, { reported }, { snapshot, calls }) =>
        snapshot.value === (reported === 'succeeded' ? 'published' : reported) && calls.length === 0,
    },
  },
};
