import { and, assign, enqueueActions, sendParent, sendTo, setup } from 'xstate';
import { activity, effect } from '../effect.ts';
import type { Notice } from '../events.ts';
import type { Recalled } from './cache.ts';
import { failure, failureOf, timedOut, timeoutDelay } from './failures.ts';
import { attemptTag, type Failure, type OpenSnapshot, type Outcome, type Result } from './ledger.ts';
import { isOutage, noteTrouble, type Patience, patientDelays, untroubled } from './patience.ts';
import type { TaskPlan } from './plan.ts';
import { type RunOrder, runMachine } from './run.ts';
import { type PipelineSettings, retryDelay } from './settings.ts';
import { reporting, taskNotice } from './task-notices.ts';
import type { Inputs } from './value.ts';
import type { Job, JobOutcome } from './worker.ts';

export interface SnapshotInput {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  /** Given when it was cut before this actor's time. */
  readonly recovered?: OpenSnapshot;
}

export interface SnapshotContext extends Patience {
  readonly plan: TaskPlan;
  /** 0 until it is cut. */
  readonly number: number;
  readonly inputs: Inputs;
  /** While collecting: how many values each slot holds. */
  readonly filled: Readonly<Record<string, number>>;
  readonly failures: number;
  readonly outcome: Outcome | undefined;
  readonly rerun: boolean;
  /** The image that the cache was asked about. */
  readonly imageId: string | undefined;
  /** The task was stopped during this attempt, so nothing more may start. */
  readonly pauseAsked: boolean;
}

/** What the task tells a snapshot. */
export type SnapshotCommand =
  | { readonly type: 'filled'; readonly filled: Readonly<Record<string, number>> }
  | { readonly type: 'cut'; readonly snapshot: OpenSnapshot }
  | { readonly type: 'job.done'; readonly job: Job; readonly outcome: JobOutcome }
  | { readonly type: 'start' | 'replace' | 'pause' | 'failure.saved' | 'released' | 'pool.restarted' };

/** What becomes of a snapshot that is offered to a `Custom` executor. */
export type OfferEvent =
  | { readonly type: 'offer.taken' }
  | { readonly type: 'offer.abandoned'; readonly reason?: string }
  | { readonly type: 'offer.acked'; readonly result: Result };

/** What a snapshot tells its task. */
export type SnapshotReport =
  | { readonly type: 'snapshot.attemptFailed'; readonly number: number; readonly failure: Failure }
  | { readonly type: 'snapshot.finished'; readonly number: number; readonly outcome: Outcome }
  | { readonly type: 'snapshot.paused'; readonly number: number }
  | { readonly type: 'job'; readonly job: Job }
  | { readonly type: 'executor.hung' | 'job.pause' };

export type Attempt = Required<RunOrder>;

/** Fewer tries in a row than this are a passing hitch. */
const OUTAGES_TO_REPORT = 5;

function attemptOf({ plan, number, failures, inputs }: SnapshotContext): Attempt {
  return { plan, tag: attemptTag({ number, failures }), snapshot: { number, inputs } };
}

export const snapshotMachine = setup({
  types: {
    input: {} as SnapshotInput,
    context: {} as SnapshotContext,
    events: {} as SnapshotCommand | OfferEvent | { type: 'seat.granted' | 'run.paused' },
  },
  actors: {
    run: runMachine,
    step: effect<Attempt, Result>(),
    offer: activity<Attempt>(),
    endRun: effect<RunOrder>(),
    seat: activity<TaskPlan>(),
    recall: effect<Attempt, Recalled>(),
    remember: effect<{ attempt: Attempt; result: Result }>(),
  },
  guards: {
    isOutage,
    wasCut: ({ context }) => context.number > 0,
    hasOutcome: ({ context }) => context.outcome !== undefined,
    isBuiltIn: ({ context }) => context.plan.mode === 'step',
    isPulled: ({ context }) => context.plan.mode === 'custom',
    isServer: ({ context }) => context.plan.mode === 'server',
    isWarm: ({ context }) => context.plan.spec.warm,
    mayReuse: ({ context: { plan, rerun, failures } }) =>
      plan.mode === 'batch' && plan.spec.cache && !rerun && failures === 0,
    isWorthRemembering: ({ context: { plan, outcome } }) =>
      plan.mode === 'batch' &&
      plan.spec.cache &&
      outcome?.kind === 'succeeded' &&
      outcome.run.cached !== true,
    isOurJob: ({ context, event }) => event.type === 'job.done' && event.job.attempt === attemptTag(context),
    mustRunCold: ({ event }) => event.type === 'job.done' && event.outcome.kind === 'cold',
    jobWasPaused: ({ event }) => event.type === 'job.done' && event.outcome.kind === 'paused',
    pauseWasAsked: ({ context }) => context.pauseAsked,
    hasTimeout: ({ context }) => context.plan.spec.timeoutMs !== undefined,
    mayRetry: ({ context }) =>
      context.outcome?.kind === 'failed' && context.failures < context.plan.spec.retries,
    succeeded: ({ context }) => context.outcome?.kind === 'succeeded',
    wasReplaced: ({ context }) => context.outcome?.kind === 'replaced',
  },
  actions: {
    noteTrouble: assign(noteTrouble),
    report: (_: unknown, _notice: Notice): void => {},
    reportLastingOutage: enqueueActions(({ context: { plan, number, outages, trouble }, enqueue }) => {
      if (outages !== OUTAGES_TO_REPORT) return;
      const message = `snapshot ${number} is held up, and will be tried again: ${trouble}`;
      enqueue(reporting(taskNotice(plan, { type: 'snapshot.waiting', level: 'warn', message })));
    }),
    notePause: assign({ pauseAsked: true }),
    timeOut: assign({
      outcome: ({ context }) => timedOut(context.plan.spec.timeoutMs),
    }),
    reportAttempt: sendParent(({ context: { number, outcome } }) => ({
      type: 'snapshot.attemptFailed',
      number,
      failure: outcome,
    })),
    reportOutcome: sendParent(({ context: { number, outcome } }) => ({
      type: 'snapshot.finished',
      number,
      outcome,
    })),
    askForWorker: sendParent(({ context }) => {
      const { tag, snapshot } = attemptOf(context);
      return { type: 'job', job: { attempt: tag, snapshot, imageId: context.imageId } };
    }),
    reportPause: sendParent(({ context: { number } }) => ({ type: 'snapshot.paused', number })),
  },
  delays: {
    ...patientDelays,
    timeout: ({ context }) => timeoutDelay(context.plan.spec.timeoutMs),
    retryBackoff: ({ context }) => retryDelay(context.settings, context.failures),
  },
}).createMachine({
  id: 'snapshot',
  context: ({ input: { plan, settings, recovered } }) => ({
    plan,
    settings,
    ...untroubled,
    number: recovered?.number ?? 0,
    inputs: recovered?.inputs ?? {},
    filled: {},
    failures: recovered?.failures ?? 0,
    outcome: recovered?.outcome,
    rerun: recovered?.rerun ?? false,
    imageId: undefined,
    pauseAsked: false,
  }),
  initial: 'collecting',
  states: {
    collecting: {
      always: [
        { guard: 'hasOutcome', target: 'executing.committing' },
        { guard: 'wasCut', target: 'ready' },
      ],
      on: {
        filled: { actions: assign({ filled: ({ event }) => event.filled }) },
        cut: {
          target: 'ready',
          actions: assign(({ event }) => ({ number: event.snapshot.number, inputs: event.snapshot.inputs })),
        },
      },
    },
    ready: {
      description: 'Waits for its cut to be in the journal, and for its turn.',
      // A run from before a restart may exist although this actor started none.
      on: { start: 'executing', replace: 'executing.replacing' },
    },
    executing: {
      initial: 'attempting',
      states: {
        attempting: {
          on: { replace: 'replacing', pause: { actions: 'notePause' } },
          exit: assign({ pauseAsked: false }),
          initial: 'choosing',
          states: {
            choosing: {
              always: [
                { guard: 'isBuiltIn', target: 'computing' },
                { guard: 'isPulled', target: 'offered' },
                { guard: 'isServer', target: 'serving' },
                { guard: 'mayReuse', target: 'recalling' },
                { target: 'running' },
              ],
            },
            recalling: {
              description: 'The cache is only a short cut: whatever goes wrong here leads to a run.',
              invoke: {
                id: 'recall',
                src: 'recall',
                input: ({ context }) => attemptOf(context),
                onDone: [
                  {
                    guard: ({ event }) => event.output.result !== undefined,
                    target: 'ended',
                    actions: assign({ outcome: ({ event }) => event.output.result }),
                  },
                  {
                    target: 'running',
                    actions: assign({
                      imageId: ({ event: { output } }) => ('imageId' in output ? output.imageId : undefined),
                    }),
                  },
                ],
                onError: 'running',
              },
              after: { callDeadline: 'running' },
            },
            running: {
              invoke: { id: 'seat', src: 'seat', input: ({ context }) => context.plan },
              initial: 'awaitingSeat',
              states: {
                awaitingSeat: {
                  always: { guard: 'pauseWasAsked', target: '#snapshot.executing.attempting.pausing' },
                  on: { 'seat.granted': [{ guard: 'isWarm', target: 'warm' }, { target: 'cold' }] },
                },
                warm: {
                  entry: 'askForWorker',
                  on: {
                    'job.done': [
                      {
                        guard: and(['isOurJob', 'jobWasPaused']),
                        target: '#snapshot.executing.attempting.pausing',
                      },
                      {
                        guard: and(['isOurJob', 'mustRunCold', 'pauseWasAsked']),
                        target: '#snapshot.executing.attempting.pausing',
                      },
                      { guard: and(['isOurJob', 'mustRunCold']), target: 'cold' },
                      {
                        guard: 'isOurJob',
                        target: '#snapshot.executing.attempting.ended',
                        actions: assign({ outcome: ({ event }) => event.outcome as Outcome }),
                      },
                    ],
                    'pool.restarted': [
                      { guard: 'pauseWasAsked', target: '#snapshot.executing.attempting.pausing' },
                      { target: 'warm', reenter: true },
                    ],
                    pause: { actions: ['notePause', sendParent({ type: 'job.pause' })] },
                  },
                },
                cold: {
                  invoke: {
                    id: 'run',
                    src: 'run',
                    input: ({ context }) => ({ order: attemptOf(context), settings: context.settings }),
                    onDone: {
                      target: '#snapshot.executing.attempting.ended',
                      actions: assign({ outcome: ({ event }) => event.output }),
                    },
                    onError: '#snapshot.executing.attempting.interrupted',
                  },
                  on: {
                    pause: { actions: ['notePause', sendTo('run', { type: 'pause' })] },
                    'run.paused': '#snapshot.executing.attempting.pausing',
                  },
                },
              },
            },
            serving: {
              invoke: {
                id: 'server',
                src: 'run',
                input: ({ context }) => ({ order: attemptOf(context), settings: context.settings }),
                onDone: { target: 'ended', actions: assign({ outcome: ({ event }) => event.output }) },
                onError: 'interrupted',
              },
              on: { pause: 'pausing' },
            },
            computing: {
              invoke: {
                id: 'step',
                src: 'step',
                input: ({ context }) => attemptOf(context),
                onDone: { target: 'ended', actions: assign({ outcome: ({ event }) => event.output }) },
                onError: [
                  { guard: 'isOutage', target: 'interrupted' },
                  {
                    target: 'ended',
                    actions: assign({ outcome: failureOf }),
                  },
                ],
              },
              after: { timeout: { guard: 'hasTimeout', target: 'ended', actions: 'timeOut' } },
            },
            offered: {
              invoke: {
                id: 'offer',
                src: 'offer',
                input: ({ context }) => attemptOf(context),
                onError: 'interrupted',
              },
              initial: 'untaken',
              states: {
                untaken: {
                  on: {
                    'offer.taken': 'taken',
                    pause: { target: '#snapshot.ready', actions: 'reportPause' },
                  },
                },
                taken: {
                  on: {
                    'offer.acked': {
                      target: '#snapshot.executing.attempting.ended',
                      actions: assign({ outcome: ({ event }) => event.result }),
                    },
                    'offer.abandoned': {
                      target: '#snapshot.executing.attempting.ended',
                      actions: assign({
                        outcome: ({ event }) =>
                          failure(event.reason ?? 'the executor ended between Next and Ack'),
                      }),
                    },
                  },
                  after: {
                    timeout: {
                      guard: 'hasTimeout',
                      target: '#snapshot.executing.attempting.ended',
                      actions: ['timeOut', sendParent({ type: 'executor.hung' })],
                    },
                  },
                },
              },
            },
            interrupted: {
              description: 'An outage costs no retry.',
              entry: ['noteTrouble', 'reportLastingOutage'],
              always: { guard: 'pauseWasAsked', target: 'pausing' },
              after: { outageBackoff: 'choosing' },
            },
            ended: {
              entry: assign(untroubled),
              always: [
                { guard: 'mayRetry', target: 'countingFailure', actions: 'reportAttempt' },
                { guard: 'isWorthRemembering', target: 'remembering' },
                { target: '#snapshot.executing.committing', actions: 'reportOutcome' },
              ],
            },
            remembering: {
              invoke: {
                id: 'remember',
                src: 'remember',
                input: ({ context }) => ({ attempt: attemptOf(context), result: context.outcome as Result }),
                onDone: { target: '#snapshot.executing.committing', actions: 'reportOutcome' },
                onError: { target: '#snapshot.executing.committing', actions: 'reportOutcome' },
              },
              after: { callDeadline: { target: '#snapshot.executing.committing', actions: 'reportOutcome' } },
            },
            countingFailure: {
              entry: assign({ failures: ({ context }) => context.failures + 1, outcome: undefined }),
              on: { 'failure.saved': 'backingOff' },
            },
            backingOff: {
              after: { retryBackoff: 'choosing' },
              always: { guard: 'pauseWasAsked', target: '#snapshot.ready', actions: 'reportPause' },
            },
            pausing: {
              invoke: {
                id: 'pauseRun',
                src: 'endRun',
                input: ({ context }) => attemptOf(context),
                onDone: { target: '#snapshot.ready', actions: 'reportPause' },
                onError: 'pauseInterrupted',
              },
              after: { callDeadline: 'pauseInterrupted' },
            },
            pauseInterrupted: { entry: 'noteTrouble', after: { outageBackoff: 'pausing' } },
          },
        },
        replacing: {
          description: 'The next snapshot starts only when this run is gone.',
          invoke: {
            id: 'endRun',
            src: 'endRun',
            input: ({ context }) => attemptOf(context),
            onDone: {
              target: 'committing',
              actions: [assign({ outcome: { kind: 'replaced' } }), 'reportOutcome'],
            },
            onError: 'replaceInterrupted',
          },
          after: { callDeadline: 'replaceInterrupted' },
        },
        replaceInterrupted: { entry: 'noteTrouble', after: { outageBackoff: 'replacing' } },
        committing: {
          description: 'The task journals the outcome, then publishes it in snapshot order.',
          entry: assign(untroubled),
          on: {
            released: [
              { guard: 'succeeded', target: '#snapshot.published' },
              { guard: 'wasReplaced', target: '#snapshot.replaced' },
              { target: '#snapshot.failed' },
            ],
          },
        },
      },
    },
    published: { type: 'final' },
    failed: { type: 'final' },
    replaced: { type: 'final' },
  },
});
