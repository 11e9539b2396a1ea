/**
 * A container with a long-lived shell, which runs one job after another. It is never adopted: after an outage it is
 * removed, and the job starts over in a new one. Parent: the pool. Child: the image.
 */
import { assign, sendParent, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { activity, effect, outputIn } from '../../kit/effect.ts';
import { eased, prolonged } from '../../kit/outage.ts';
import { HeldUp } from '../../workloads/workload.ts';
import { callsAgent, type TaskPlan } from '../plan.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import {
  didNotStart,
  diskFailure,
  failure,
  failureOf,
  OUT_OF_MEMORY,
  timedOut,
  timeoutDelay,
  withLogTail,
} from '../snapshot/failures.ts';
import type { Failure, Result } from '../task/ledger.ts';
import type { RunOrder } from './attempt.ts';
import type { DiskEvent, DiskVerdict } from './disk.ts';
import { imageMachine, type ReadyImage } from './image.machine.ts';
import type { Callback, ListenerEvent, RunExit, RunObservation, StagedRun } from './run.machine.ts';

/** One attempt at a snapshot. */
export interface Job {
  readonly snapshot: NonNullable<RunOrder['snapshot']>;
  /** The attempt's own tag, by which its snapshot knows the answer. */
  readonly attempt: string;
  /** The image that the tag named just now, where that was looked up. */
  readonly imageId: string | undefined;
}

/**
 * `cold` means that this image cannot be run in a worker, and needs a container of its own, and `paused` that
 * the task was stopped before the job began.
 */
export type JobOutcome = Result | Failure | { readonly kind: 'cold' | 'paused' };

export interface WorkerReport {
  readonly type: 'job.done';
  readonly worker: string;
  readonly job: Job;
  readonly outcome: JobOutcome;
}

export type ShellEvent = { readonly type: 'shell.ready' | 'shell.closed' };

export interface Execution {
  readonly seen: RunExit;
  /** As lineage keeps it. */
  readonly command: readonly string[];
  readonly outOfMemory: boolean;
  readonly disk: DiskVerdict;
}

export interface WorkerInput {
  readonly plan: TaskPlan;
  readonly tag: string;
  readonly settings: PipelineSettings;
}

export interface WorkerContext extends WorkerInput, Calling {
  readonly job: Job | undefined;
  readonly image: ReadyImage | undefined;
  readonly callback: Callback | undefined;
  readonly freeAtStart: number | undefined;
  readonly execution: Execution | undefined;
  /** Told only when the container is gone, so that a failed run never lives on beside its next attempt. */
  readonly outcome: JobOutcome | undefined;
  /** A create that is still on its way may leave a container after this one has gone. */
  readonly mayHaveStray: boolean;
  /** The task was stopped: the job may finish, but not begin. */
  readonly pauseAsked: boolean;
}

/** A worker's runs all take place in the container and the folders that are named after the worker. */
function orderOf({ plan, tag, job }: WorkerContext): RunOrder {
  return { plan, tag, ...(job && { snapshot: job.snapshot }) };
}

function stagedRunOf(context: WorkerContext): StagedRun {
  return { order: orderOf(context), freeAtStart: context.freeAtStart };
}

const startOver = (cause: string) =>
  ({ target: '#worker.backingOff', actions: { type: 'noteOutage', params: cause } }) as const;
const shellBroke = startOver("the connection to its worker's shell broke");
const failAndLeave = { target: '#worker.leaving', actions: 'failWithError' } as const;

export const workerMachine = setup({
  types: {
    input: {} as WorkerInput,
    context: {} as WorkerContext,
    events: {} as { type: 'job'; job: Job } | { type: 'pause' } | ShellEvent | ListenerEvent | DiskEvent,
  },
  actors: {
    discard: effect<RunOrder>(),
    image: imageMachine,
    launchWorker: effect<{ order: RunOrder; imageId: string | undefined }>(),
    prepareWorker: effect<RunOrder>(),
    shell: activity<RunOrder>(),
    stage: effect<RunOrder, number>(),
    watchDisk: activity<StagedRun>(),
    listener: activity<{ order: RunOrder; port: number }>(),
    execute: effect<
      StagedRun & { image: ReadyImage | undefined; callback: Callback | undefined },
      Execution
    >(),
    store: effect<StagedRun & { seen: RunExit | undefined; command?: readonly string[] }, Result>(),
    locate: effect<RunOrder, RunObservation | undefined>(),
    lastLines: effect<RunOrder, string[]>(),
  },
  guards: {
    isHeldUp: ({ event }) => 'error' in event && event.error instanceof HeldUp,
    runtimeCannotAttach: (): boolean => false,
    hasJob: ({ context }) => context.job !== undefined,
    pauseWasAsked: ({ context }) => context.pauseAsked,
    mayHaveStray: ({ context }) => context.mayHaveStray,
    hasOutcome: ({ context }) => context.outcome !== undefined,
    commandIsUnknown: ({ context: { plan, image } }) =>
      plan.spec.executor?.command === undefined && image?.defaults === undefined,
    tagHasMoved: ({ context: { job, image } }) => job?.imageId !== undefined && job.imageId !== image?.id,
    mayExecuteAtOnce: ({ context }) => !callsAgent(context.plan) && !context.pauseAsked,
    hasTimeout: ({ context }) => context.plan.spec.timeoutMs !== undefined,
    succeeded: ({ context }) => context.execution?.seen.exitCode === 0,
    filledDisk: ({ context }) => context.execution?.disk.kind === 'filled',
    diskIsFull: ({ context }) => context.execution?.disk.kind === 'full',
    ranOutOfMemory: ({ context }) => context.execution?.outOfMemory === true,
  },
  actions: {
    failWithError: assign({ outcome: ({ event }) => failureOf({ event: event as { error: unknown } }) }),
    noteFreeBytes: assign({ freeAtStart: ({ event }) => outputIn<number>(event) }),
    noteOutage: assign(({ context }, cause: unknown) => ({
      outage: prolonged(context.outage, 'worker', cause),
    })),
    report: sendParent(({ context: { job, outcome }, self }) => ({
      type: 'job.done',
      worker: self.id,
      job,
      outcome,
    })),
    forgetJob: assign({
      outage: undefined,
      job: undefined,
      outcome: undefined,
      execution: undefined,
      pauseAsked: false,
    }),
  },
  delays: {
    ...callDelays,
    startDeadline: ({ context }) => context.settings.startDeadlineMs,
    payloadDeadline: ({ context }) => context.settings.payloadDeadlineMs,
    timeout: ({ context }) => timeoutDelay(context.plan.spec.timeoutMs),
    idleness: ({ context }) => context.settings.workerIdleMs,
  },
}).createMachine({
  id: 'worker',
  description: 'A warm container, whose shell runs one job after another.',
  context: ({ input }) => ({
    ...input,
    job: undefined,
    image: undefined,
    callback: undefined,
    freeAtStart: undefined,
    execution: undefined,
    outcome: undefined,
    mayHaveStray: false,
    pauseAsked: false,
  }),
  on: {
    job: { actions: assign({ job: ({ event }) => event.job }) },
    pause: { guard: 'hasJob', actions: assign({ pauseAsked: true }) },
  },
  initial: 'absent',
  states: {
    absent: {
      always: [
        { guard: 'hasOutcome', actions: ['report', 'forgetJob'] },
        { guard: 'pauseWasAsked', actions: assign({ outcome: { kind: 'paused' } }) },
        { guard: 'hasJob', target: 'fetchingImage' },
        { guard: 'mayHaveStray', target: 'awaitingStray' },
      ],
    },
    awaitingStray: {
      description: 'Clears up once more when no call can be on its way any longer.',
      always: { guard: 'hasJob', target: 'fetchingImage' },
      after: { deadline: { target: 'leaving', actions: assign({ mayHaveStray: false }) } },
    },
    fetchingImage: {
      always: { guard: 'pauseWasAsked', target: 'absent' },
      invoke: {
        id: 'image',
        src: 'image',
        input: ({ context: { plan, settings } }) => ({ plan, settings }),
        onDone: [
          {
            guard: ({ event }) => event.output.kind === 'ready',
            target: 'fetched',
            actions: assign(({ context: { job }, event }) => ({
              image: event.output as ReadyImage,
              job: job && { ...job, imageId: undefined },
            })),
          },
          { target: 'absent', actions: assign({ outcome: ({ event }) => event.output as Failure }) },
        ],
      },
    },
    fetched: {
      always: [
        { guard: 'runtimeCannotAttach', target: 'absent', actions: assign({ outcome: { kind: 'cold' } }) },
        { guard: 'commandIsUnknown', target: 'absent', actions: assign({ outcome: { kind: 'cold' } }) },
        { target: 'launching' },
      ],
    },
    launching: {
      initial: 'clearing',
      states: {
        clearing: call({
          src: 'prepareWorker',
          input: ({ context }) => orderOf(context),
          deadline: false,
          onDone: 'asking',
          onOutage: '#worker.backingOff',
          onRefused: failAndLeave,
        }),
        asking: call({
          entry: assign({ mayHaveStray: true }),
          src: 'launchWorker',
          input: ({ context }) => ({ order: orderOf(context), imageId: context.image?.id }),
          deadline: false,
          onDone: '#worker.alive',
          onOutage: [{ guard: 'isHeldUp', target: 'heldUp' }, { target: '#worker.backingOff' }],
          onRefused: failAndLeave,
        }),
        heldUp: {
          description: 'Its Pod has no node or no image yet. The start deadline runs on.',
          always: { guard: 'pauseWasAsked', target: '#worker.leaving' },
          after: { backoff: 'asking' },
        },
      },
      after: {
        startDeadline: {
          target: 'leaving',
          actions: assign({ outcome: ({ context }) => didNotStart(context) }),
        },
      },
    },
    alive: {
      invoke: { id: 'shell', src: 'shell', input: ({ context }) => orderOf(context) },
      on: { 'shell.closed': 'lost' },
      initial: 'connecting',
      states: {
        connecting: {
          on: { 'shell.ready': 'idle' },
          after: { deadline: startOver("its worker's shell does not answer") },
        },
        idle: {
          always: [
            { guard: 'tagHasMoved', target: '#worker.leaving' },
            { guard: 'hasJob', target: 'staging' },
          ],
          on: { 'shell.closed': '#worker.leaving' },
          after: { idleness: '#worker.leaving' },
        },
        staging: call({
          src: 'stage',
          input: ({ context }) => orderOf(context),
          deadline: 'payloadDeadline',
          onDone: [
            { guard: 'mayExecuteAtOnce', target: 'attended.executing', actions: 'noteFreeBytes' },
            { target: 'attended', actions: 'noteFreeBytes' },
          ],
          onOutage: '#worker.backingOff',
          onRefused: failAndLeave,
          on: { 'shell.closed': shellBroke },
        }),
        attended: {
          invoke: [
            {
              id: 'listener',
              src: 'listener',
              input: ({ context }) => ({ order: orderOf(context), port: 0 }),
            },
            {
              id: 'watchDisk',
              src: 'watchDisk',
              input: ({ context }) => stagedRunOf(context),
            },
          ],
          on: {
            'disk.filled': {
              target: '#worker.examining',
              actions: assign({ outcome: ({ event }) => failure(event.reason) }),
            },
          },
          initial: 'listening',
          states: {
            listening: {
              always: { guard: 'pauseWasAsked', target: '#worker.leaving' },
              on: {
                'listener.opened': {
                  target: 'executing',
                  actions: assign({ callback: ({ event }) => event.callback }),
                },
                'listener.failed': {
                  target: '#worker.backingOff',
                  actions: {
                    type: 'noteOutage',
                    params: ({ event }: { event: { error: unknown } }) => event.error,
                  },
                },
              },
              after: { deadline: startOver('its listener did not open in time') },
            },
            executing: call({
              entry: assign(eased),
              src: 'execute',
              input: ({ context }) => ({
                ...stagedRunOf(context),
                image: context.image,
                callback: context.callback,
              }),
              deadline: false,
              onDone: {
                target: '#worker.alive.executed',
                actions: assign({ execution: ({ event }) => event.output }),
              },
              onOutage: '#worker.backingOff',
              onRefused: failAndLeave,
              after: {
                timeout: {
                  guard: 'hasTimeout',
                  target: '#worker.examining',
                  actions: assign({ outcome: ({ context }) => timedOut(context.plan.spec.timeoutMs) }),
                },
              },
            }),
          },
        },
        executed: {
          always: [
            {
              guard: 'filledDisk',
              target: '#worker.examining',
              actions: assign({ outcome: ({ context }) => diskFailure(context.execution?.disk) }),
            },
            { guard: 'diskIsFull', ...startOver('the disk is full') },
            {
              guard: 'ranOutOfMemory',
              target: '#worker.examining',
              actions: assign({
                outcome: ({ context }) => failure(OUT_OF_MEMORY, context.execution?.seen.exitCode),
              }),
            },
            { guard: 'succeeded', target: 'storing' },
            {
              target: '#worker.examining',
              actions: assign({
                outcome: ({ context: { execution } }) =>
                  failure(`exited with code ${execution?.seen.exitCode}`, execution?.seen.exitCode),
              }),
            },
          ],
        },
        storing: call({
          src: 'store',
          input: ({ context }) => ({
            ...stagedRunOf(context),
            seen: context.execution?.seen,
            command: context.execution?.command,
          }),
          deadline: 'payloadDeadline',
          onDone: {
            target: 'idle',
            actions: [assign({ outcome: ({ event }) => event.output }), 'report', 'forgetJob'],
          },
          onOutage: '#worker.backingOff',
          onRefused: { target: '#worker.examining', actions: 'failWithError' },
          on: { 'shell.closed': shellBroke },
        }),
      },
    },
    lost: call({
      description:
        'A container that was killed fails its job. An outage or a broken connection costs nothing.',
      src: 'locate',
      input: ({ context }) => orderOf(context),
      onDone: [
        {
          guard: ({ event: { output } }) =>
            output?.state === 'exited' && output.exitCode !== 0 && output.endedWithEngine !== true,
          target: 'examining',
          actions: assign({
            outcome: ({ event: { output } }) =>
              failure(
                output?.outOfMemory ? OUT_OF_MEMORY : `its worker ended with code ${output?.exitCode}`,
                output?.exitCode,
              ),
          }),
        },
        shellBroke,
      ],
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    examining: call({
      src: 'lastLines',
      input: ({ context }) => orderOf(context),
      onDone: {
        target: 'leaving',
        actions: assign({ outcome: ({ context, event }) => withLogTail(context.outcome, event.output) }),
      },
      otherwise: 'leaving',
    }),
    backingOff: { after: { backoff: 'leaving' } },
    leaving: call({
      src: 'discard',
      input: ({ context }) => orderOf(context),
      onDone: 'absent',
      onRefused: asOutage,
    }),
  },
});
