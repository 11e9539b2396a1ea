/** One snapshot, between a task that keeps its side of their protocol and runs that end in every way. */
import { snapshotMachine } from '../../machines/pipeline/snapshot.ts';
import { answers, isCalling, type Model, type Start, sends, throws } from './harness/model.ts';
import { OUTAGE } from './harness/stage.ts';
import { CRASH, FAILURE, planOf, RESULT, settings, value } from './plans.ts';

export interface World {
  readonly cut: boolean;
  /** The task has said `start`, and has not heard of a pause or an outcome since. */
  readonly started: boolean;
  readonly pauseAsked: boolean;
  readonly replaced: boolean;
  readonly failures: number;
  /** A failed attempt was reported and is not in the journal yet. */
  readonly unsaved: boolean;
  /** A container may be running. */
  readonly live: boolean;
  readonly job?: { readonly attempt: string };
  /** A worker has found that the image needs a container of its own, as any other would. */
  readonly cold?: boolean;
  readonly taken: boolean;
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
    taken: false,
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
const atEachAttempt = (rule: Model<World>['rules'][string][string]) =>
  Object.fromEntries(['call run', 'call step', 'call offer', 'send job'].map((deed) => [deed, rule]));
const tagOf = (detail: any): string => detail.order?.tag ?? detail.job?.attempt ?? detail.tag;

export const snapshotModel: Omit<Model<World>, 'starts'> = {
  machine: snapshotMachine,
  effects: {
    run: (_, { pauseAsked }) => [
      ...endings({ live: false }),
      throws('crashes', CRASH),
      ...(pauseAsked ? [sends<World>('run.paused')] : []),
    ],
    step: () => [endings()[0] as any],
    seat: () => [sends('seat.granted')],
    recall: () => [
      answers('hits', { result: { ...RESULT, run: { command: [], cached: true } } }, { ended: 'succeeded' }),
      answers('misses', { imageId: 'image' }),
    ],
    offer: (_, { taken }) => [
      ...(taken
        ? [
            sends<World>({ type: 'offer.acked', result: RESULT }, { ended: 'succeeded' }),
            sends<World>('offer.abandoned'),
          ]
        : [sends<World>('offer.taken', { taken: true })]),
      throws('meets an outage', OUTAGE),
    ],
    endRun: () => [answers('succeeds', undefined, { live: false })],
  },
  events: ({ cut, started, replaced, unsaved, job, cold, reported, pauseAsked }, { snapshot }) => {
    const unfinished = cut && reported === undefined && !replaced;
    const done = (name: string, outcome: any, attempt = job?.attempt) =>
      job &&
      sends<World>(
        { type: 'job.done', job: { attempt }, outcome },
        attempt === job.attempt ? { job: undefined, ended: outcome.kind, cold: outcome.kind === 'cold' } : {},
        name,
      );
    return [
      !cut && sends({ type: 'filled', filled: { in: 0 } }),
      !cut && sends({ type: 'cut', snapshot: open }, { cut: true }),
      unfinished && !started && !unsaved && sends('start', { started: true }),
      unfinished && started && sends('pause', { pauseAsked: true }),
      unfinished && snapshot.context.plan.mode === 'server' && sends('replace', { replaced: true }),
      unsaved && sends('failure.saved', { unsaved: false }),
      reported !== undefined && sends('released'),
      !cold && done('with a result', RESULT),
      !cold && done('with a failure', FAILURE),
      done('cold', { kind: 'cold' }),
      pauseAsked && done('paused', { kind: 'paused' }),
      done('of another attempt', RESULT, 'other'),
      job && sends('pool.restarted', { job: undefined }),
    ];
  },
  notes: {
    'call run': () => ({ live: true, ended: undefined }),
    'call offer': () => ({ taken: false }),
    'send job': ({ job }) => ({ job: { attempt: job.attempt } }),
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
      (detail, { failures }) => tagOf(detail) === `1-${failures + 1}`,
    ),
    'once a pause was asked for, nothing is started, retried or started over': atEachAttempt(
      (_, { pauseAsked }) => !pauseAsked,
    ),
    'one attempt goes on at a time': {
      rest: (_, { job }, { calls }) =>
        calls.filter(({ src }) => ['run', 'step', 'offer'].includes(src)).length + (job ? 1 : 0) <= 1,
    },
    'a container runs only while it holds a seat, unless it is a server': {
      'call run': ({ order }, _, step) => order.plan.mode === 'server' || isCalling(step, 'seat'),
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
    'only a success is put in the cache': { 'call remember': ({ result }) => result.kind === 'succeeded' },
    'it ends as it was reported, with nothing left under way': {
      done: (_, { reported }, { snapshot, calls }) =>
        snapshot.value === (reported === 'succeeded' ? 'published' : reported) && calls.length === 0,
    },
  },
};
