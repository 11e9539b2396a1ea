/**
 * One snapshot, from the values that it collects to its published result. It makes one attempt at a time, each
 * through its task's runner, and none before the last failure is in the journal. Parent: the task.
 */
import { assign, enqueueActions, sendParent, setup } from 'xstate';
import { backoffMs } from '../../kit/backoff.ts';
import { asOutage, call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { Hopeless } from '../../kit/errors.ts';
import { type Notice, reporting } from '../../kit/events.ts';
import { certain } from '../../kit/invariant.ts';
import { relayTo } from '../../kit/tree.ts';
import type { TaskPlan } from '../plan.ts';
import type { Attempt, AttemptOutcome, RunnerInput, RunOrder } from '../runners/attempt.ts';
import { commandMachine } from '../runners/command.machine.ts';
import { runnerOf } from '../runners/index.ts';
import { offerMachine } from '../runners/offer.machine.ts';
import { runMachine } from '../runners/run.machine.ts';
import { type Calling, callDelays, type PipelineSettings, retryBackoff } from '../settings.ts';
import { attemptTag, type Failure, type OpenSnapshot, type Outcome, type Result } from '../task/ledger.ts';
import { taskNotice } from '../task/notices.ts';
import type { SnapshotContents } from '../values/value.ts';
import { failureOf } from './failures.ts';

/** The id of the child that makes an attempt. */
export const RUNNER = 'runner';

export interface SnapshotInput {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  /** Given when it was cut before this actor's time. */
  readonly recovered?: OpenSnapshot;
}

export interface SnapshotContext extends Calling, SnapshotContents {
  readonly plan: TaskPlan;
  /** 0 until it is cut. */
  readonly number: number;
  /** While collecting: how many values each slot holds. */
  readonly filled: Readonly<Record<string, number>>;
  readonly failures: number;
  readonly outcome: Outcome | undefined;
  readonly rerun: boolean;
  /** The task was stopped during this attempt, so nothing more may start. */
  readonly pauseAsked: boolean;
}

/** What the task tells a snapshot. */
export type SnapshotCommand =
  | { readonly type: 'filled'; readonly filled: Readonly<Record<string, number>> }
  | { readonly type: 'cut'; readonly snapshot: OpenSnapshot }
  | {
      readonly type:
        | 'start'
        | 'group'
        | 'ungroup'
        | 'replace'
        | 'pause'
        | 'failure.saved'
        | 'released'
        | 'pool.restarted';
    };

/** What a snapshot tells its task. */
export type SnapshotReport =
  | { readonly type: 'snapshot.attemptFailed'; readonly number: number; readonly failure: Failure }
  | { readonly type: 'snapshot.finished'; readonly number: number; readonly outcome: Outcome }
  | { readonly type: 'snapshot.paused'; readonly number: number }
  | { readonly type: 'executor.hung' };

/** Fewer tries in a row than this are a passing hitch. */
const OUTAGES_TO_REPORT = 5;

function attemptOf({ plan, number, failures, inputs, window }: SnapshotContext): Attempt {
  return {
    plan,
    tag: attemptTag({ number, failures }),
    snapshot: { number, inputs, ...(window && { window }) },
  };
}

function runnerFor(context: SnapshotContext): {
  src: 'command' | 'run' | 'offer' | 'step';
  input: RunnerInput;
} {
  const { plan, settings, rerun, failures } = context;
  const input = { order: attemptOf(context), settings, mayReuse: !rerun && failures === 0 };
  return { src: certain(runnerOf(plan).attempt), input };
}

/** How the runner ended: with an outcome, or with a refusal. */
function outcomeIn(event: object): AttemptOutcome {
  return 'error' in event ? failureOf({ event }) : (event as { output: AttemptOutcome }).output;
}

function isHopeless(event: object): boolean {
  return 'error' in event && event.error instanceof Hopeless;
}

const retry = { guard: 'mayRetry', target: 'countingFailure', actions: 'reportFailure' } as const;
const pause = { target: '#snapshot.ready', actions: ['endPause', 'reportPause'] } as const;
const commit = { target: 'committing', actions: ['noteOutcome', 'reportOutcome'] } as const;

export const snapshotMachine = setup({
  types: {
    input: {} as SnapshotInput,
    context: {} as SnapshotContext,
    events: {} as SnapshotCommand | { type: 'executor.hung' },
  },
  actors: {
    command: commandMachine,
    run: runMachine,
    offer: offerMachine,
    step: effect<RunnerInput, Result>(),
    endRun: effect<RunOrder>(),
  },
  guards: {
    wasCut: ({ context }) => context.number > 0,
    hasOutcome: ({ context }) => context.outcome !== undefined,
    isUnfinished: ({ context }) => context.outcome === undefined,
    runsUntilReplaced: ({ context }) => runnerOf(context.plan).runsUntilReplaced === true,
    pauseWasAsked: ({ context }) => context.pauseAsked,
    neverBegan: ({ event }) => outcomeIn(event).kind === 'paused',
    mayRetry: ({ context, event }) =>
      outcomeIn(event).kind === 'failed' &&
      context.failures < context.plan.spec.retries &&
      !isHopeless(event),
    succeeded: ({ context }) => context.outcome?.kind === 'succeeded',
    wasReplaced: ({ context }) => context.outcome?.kind === 'replaced',
  },
  actions: {
    report: (_: unknown, _notice: Notice): void => {},
    reportLastingOutage: enqueueActions(({ context: { plan, number, outage }, enqueue }) => {
      if (outage?.times !== OUTAGES_TO_REPORT) return;
      const message = `snapshot ${number} is held up, and will be tried again: ${outage.reason}`;
      enqueue(reporting(taskNotice(plan, { type: 'snapshot.waiting', level: 'warn', message })));
    }),
    notePause: assign({ pauseAsked: true }),
    endPause: assign({ pauseAsked: false, outage: undefined }),
    giveWay: assign({ outcome: { kind: 'replaced' } }),
    noteOutcome: assign({ outcome: ({ event }) => outcomeIn(event) as Outcome }),
    tellRunner: relayTo(RUNNER),
    tellTask: sendParent(({ event }) => event),
    reportFailure: sendParent(({ context: { number }, event }) => ({
      type: 'snapshot.attemptFailed',
      number,
      failure: outcomeIn(event),
    })),
    reportOutcome: sendParent(({ context: { number, outcome } }) => ({
      type: 'snapshot.finished',
      number,
      outcome,
    })),
    reportPause: sendParent(({ context: { number } }) => ({ type: 'snapshot.paused', number })),
  },
  delays: {
    ...callDelays,
    retryBackoff: ({ context }) => backoffMs(retryBackoff(context.settings), context.failures),
  },
}).createMachine({
  id: 'snapshot',
  description:
    "One snapshot, from its values to its published result. Each attempt is made by its task's runner: `command`, `run`, `offer` or a built-in step.",
  context: ({ input: { plan, settings, recovered } }) => ({
    plan,
    settings,
    number: recovered?.number ?? 0,
    inputs: recovered?.inputs ?? {},
    window: recovered?.window,
    filled: {},
    failures: recovered?.failures ?? 0,
    outcome: recovered?.outcome,
    rerun: recovered?.rerun ?? false,
    pauseAsked: false,
  }),
  initial: 'collecting',
  states: {
    collecting: {
      description: "The task's policy says when its values are complete.",
      always: [
        { guard: 'hasOutcome', target: 'executing.committing' },
        { guard: 'wasCut', target: 'ready' },
      ],
      on: {
        filled: { actions: assign({ filled: ({ event }) => event.filled }) },
        cut: {
          target: 'ready',
          actions: assign(
            ({
              event: {
                snapshot: { number, inputs, window },
              },
            }) => ({ number, inputs, window }),
          ),
        },
      },
    },
    ready: {
      description: 'Waits for its cut to be in the journal, and for its turn.',
      // A run from before a restart may exist although this actor started none.
      on: {
        start: 'executing',
        group: 'executing.grouped',
        replace: { target: 'executing.endingRun', actions: 'giveWay' },
      },
    },
    executing: {
      on: {
        pause: { actions: 'notePause' },
        replace: { guard: 'isUnfinished', target: '.endingRun', actions: 'giveWay' },
      },
      initial: 'attempting',
      states: {
        grouped: {
          description:
            'Its task makes the attempt in one call with others, then journals and publishes the result.',
          on: {
            ungroup: { target: '#snapshot.ready', actions: 'endPause' },
            released: '#snapshot.published',
          },
        },
        attempting: call({
          description: 'An outage costs no retry.',
          id: RUNNER,
          choose: runnerFor,
          deadline: false,
          onDone: [{ guard: 'neverBegan', target: 'endingRun' }, retry, commit],
          onRefused: [retry, commit],
          whileBackingOff: {
            entry: 'reportLastingOutage',
            always: { guard: 'pauseWasAsked', target: '#snapshot.executing.endingRun' },
          },
          on: {
            pause: [
              { guard: 'runsUntilReplaced', target: 'endingRun' },
              { actions: ['notePause', 'tellRunner'] },
            ],
            'pool.restarted': { actions: 'tellRunner' },
            'executor.hung': { actions: 'tellTask' },
          },
        }),
        countingFailure: {
          entry: assign({ failures: ({ context }) => context.failures + 1 }),
          on: { 'failure.saved': 'backingOff' },
        },
        backingOff: {
          always: { guard: 'pauseWasAsked', ...pause },
          after: { retryBackoff: 'attempting' },
        },
        endingRun: call({
          description: 'It pauses, or gives way to the next snapshot, only when its run is gone.',
          src: 'endRun',
          input: ({ context }) => attemptOf(context),
          onDone: [
            {
              guard: 'wasReplaced',
              target: 'committing',
              actions: [assign({ outage: undefined }), 'reportOutcome'],
            },
            pause,
          ],
          onRefused: asOutage,
        }),
        committing: {
          description: 'The task journals the outcome, then publishes it in snapshot order.',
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
    failed: { description: 'Its retries are used up, and it is set aside.', type: 'final' },
    replaced: { type: 'final' },
  },
});
