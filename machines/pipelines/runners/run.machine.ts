/**
 * Takes one run from nothing to its outcome. Every step can be repeated, so an outage leads back to `locating`, and
 * so does a restart of the agent: whatever is found there is adopted. No container outlives its outcome. Parent: a
 * snapshot, its runner, or an executor. Child: the image.
 */
import { and, assign, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { activity, effect, outputIn } from '../../kit/effect.ts';
import { Overdue, Unavailable } from '../../kit/errors.ts';
import { certain } from '../../kit/invariant.ts';
import { eased, prolonged } from '../../kit/outage.ts';
import { HeldUp, type Workload } from '../../workloads/workload.ts';
import { callsAgent } from '../plan.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import {
  didNotStart,
  diskFailure,
  failure,
  failureOf,
  OUT_OF_MEMORY,
  timedOut,
  withLogTail,
} from '../snapshot/failures.ts';
import type { Failure, Result } from '../task/ledger.ts';
import { type AttemptOutcome, PAUSED, type RunOrder } from './attempt.ts';
import type { DiskEvent, DiskVerdict } from './disk.ts';
import { imageMachine, type ReadyImage } from './image.machine.ts';
import { runnerOf } from './index.ts';

export interface StagedRun {
  readonly order: RunOrder;
  /** The bytes that were free on the disk when it began. Unknown if it was adopted. */
  readonly freeAtStart: number | undefined;
}

export interface RunObservation extends Pick<Workload, 'state' | 'exitCode' | 'outOfMemory' | 'reason'> {
  readonly imageId: string | undefined;
  readonly startedAt: string | undefined;
  readonly finishedAt: string | undefined;
  readonly ranForMs: number;
  /** It has ended, and the engine has been restarted since it began, or its node drained. */
  readonly endedWithEngine?: boolean;
  /** It exited with 0, but may only have been obeying a signal, or was abandoned. */
  readonly untrusted?: boolean;
  /** An application that it uses has stopped since it began, or it runs without end and a secret has changed. */
  readonly cutOff?: boolean;
  /** It was made from an earlier spec of the task. */
  readonly outdated: boolean;
  /** The machine may have gone down since it began, so its folders may be half written. */
  readonly predatesBoot?: boolean;
  /** Where it was told to find the gRPC services. */
  readonly port: number;
}

/** What lineage keeps of a run that has ended. */
export type RunExit = Pick<RunObservation, 'exitCode' | 'imageId' | 'startedAt' | 'finishedAt'>;

export interface Callback {
  readonly host: string;
  readonly port: number;
}

export interface RunContext extends Calling, StagedRun {
  readonly seen: RunObservation | undefined;
  /** It has been out of our sight, through an outage or a restart of the agent. */
  readonly unwatched: boolean;
  readonly imageId: string | undefined;
  readonly callback: Callback | undefined;
  readonly outcome: AttemptOutcome | undefined;
  /** The task was stopped: what runs may finish, and nothing may be launched. */
  readonly pauseAsked: boolean;
}

export type ListenerEvent =
  | { readonly type: 'listener.opened'; readonly callback: Callback }
  | { readonly type: 'listener.failed'; readonly error: unknown }
  | { readonly type: 'listener.outOfMemory' };

/** How an engine that goes down, or a machine that loses power, leaves its containers. */
const KILLED_FROM_OUTSIDE = new Set([137, 143, 255]);

function timeoutOf({ plan, snapshot }: RunOrder): number {
  return (snapshot === undefined ? undefined : plan.spec.timeoutMs) ?? Infinity;
}

function exitFailure({ seen }: RunContext): Failure {
  if (seen === undefined) return failure('its container was removed while it ran');
  if (seen.exitCode === undefined && seen.reason) return failure(seen.reason);
  const how = seen.outOfMemory ? OUT_OF_MEMORY : `exited with code ${seen.exitCode ?? 'unknown'}`;
  return failure(seen.reason ? `${how}: ${seen.reason}` : how, seen.exitCode);
}

export const runMachine = setup({
  types: {
    input: {} as { order: RunOrder; settings: PipelineSettings },
    context: {} as RunContext,
    events: {} as ListenerEvent | DiskEvent | { type: 'pause' },
    output: {} as AttemptOutcome,
  },
  actors: {
    locate: effect<RunOrder, RunObservation | undefined>(),
    discard: effect<RunOrder>(),
    image: imageMachine,
    stage: effect<RunOrder, number>(),
    watchDisk: activity<StagedRun>(),
    judgeDisk: effect<StagedRun & { seen: RunExit | undefined }, DiskVerdict>(),
    freeDisk: effect<RunOrder, string[]>(),
    listener: activity<{ order: RunOrder; port: number }>(),
    launch: effect<{ order: RunOrder; imageId: string | undefined; callback: Callback | undefined }>(),
    awaitExit: effect<RunOrder, RunObservation | undefined>(),
    halt: effect<RunOrder>(),
    store: effect<StagedRun & { seen: RunExit | undefined }, Result>(),
    examine: effect<RunOrder, { logTail: string[]; diskFull: boolean }>(),
  },
  guards: {
    isHeldUp: ({ event }) => 'error' in event && event.error instanceof HeldUp,
    isOutage: ({ event }) => 'error' in event && event.error instanceof Unavailable,
    pauseWasAsked: ({ context }) => context.pauseAsked,
    runtimeIgnoresImages: (): boolean => false,
    absent: ({ context }) => context.seen === undefined,
    stillRunning: ({ context }) => context.seen?.state === 'running',
    unusable: ({ context: { seen } }) =>
      seen !== undefined &&
      (seen.outdated || seen.predatesBoot || seen.state === 'created' || seen.state === 'unknown'),
    // We cannot know which snapshot it holds, so its next outputs could not be told from a repeat.
    mayHoldASnapshot: ({ context: { order, seen } }) =>
      order.snapshot === undefined && order.plan.incoming.length > 0 && seen?.state === 'running',
    needsNoListener: ({ context }) => !callsAgent(context.order.plan),
    exited: ({ context }) => context.seen?.state === 'exited',
    overran: ({ context }) => (context.seen?.ranForMs ?? 0) > timeoutOf(context.order),
    ranOutOfMemory: ({ context }) => context.seen?.outOfMemory === true,
    // One that ends by itself may yet succeed, until its time is up.
    mustStartOver: ({ context: { seen, order } }) =>
      seen?.cutOff === true && (!runnerOf(order.plan).commitsAtExit || seen.ranForMs > timeoutOf(order)),
    untrusted: ({ context }) => context.seen?.untrusted === true,
    succeeded: ({ context }) => context.seen?.exitCode === 0,
    lostToAnOutage: ({ context: { unwatched, seen, order } }) =>
      seen?.endedWithEngine === true ||
      seen?.cutOff === true ||
      (unwatched &&
        (seen === undefined || KILLED_FROM_OUTSIDE.has(seen.exitCode ?? 255) || callsAgent(order.plan))),
  },
  actions: {
    noteFreeBytes: assign({ freeAtStart: ({ event }) => outputIn<number>(event) }),
    loseSight: assign({ unwatched: true }),
    failWithError: assign({ outcome: ({ event }) => failureOf({ event: event as { error: unknown } }) }),
    noteDeafListener: assign({
      outage: ({ context, event }) =>
        prolonged(context.outage, 'listener', 'error' in event ? event.error : new Overdue()),
    }),
    noteFullDisk: assign({ outage: ({ context }) => prolonged(context.outage, 'disk', 'the disk is full') }),
    failToStart: assign({ outcome: ({ context }) => didNotStart(context) }),
  },
  delays: {
    ...callDelays,
    startDeadline: ({ context }) => context.settings.startDeadlineMs,
    payloadDeadline: ({ context }) => context.settings.payloadDeadlineMs,
    recheck: ({ context }) =>
      Math.max(
        0,
        Math.min(context.settings.recheckMs, timeoutOf(context.order) - (context.seen?.ranForMs ?? 0)) + 1,
      ),
  },
}).createMachine({
  id: 'run',
  description:
    'One container, from its image to its stored outputs. After an outage or a restart it adopts what it finds.',
  context: ({ input }) => ({
    ...input,
    seen: undefined,
    freeAtStart: undefined,
    unwatched: false,
    imageId: undefined,
    callback: undefined,
    outcome: undefined,
    pauseAsked: false,
  }),
  on: { pause: { actions: assign({ pauseAsked: true }) } },
  initial: 'locating',
  states: {
    locating: call({
      src: 'locate',
      input: ({ context }) => context.order,
      onDone: {
        target: 'located',
        actions: assign(({ event }) => ({ seen: event.output, unwatched: event.output?.state === 'exited' })),
      },
      onRefused: asOutage,
    }),
    located: {
      always: [
        { guard: and(['absent', 'pauseWasAsked']), target: 'paused' },
        { guard: and(['absent', 'runtimeIgnoresImages']), target: 'staging', actions: assign(eased) },
        { guard: 'absent', target: 'fetchingImage' },
        { guard: 'unusable', target: 'discarding' },
        { guard: 'mayHoldASnapshot', target: 'discarding' },
        { guard: 'stillRunning', target: 'attended' },
        { target: 'ended' },
      ],
    },
    discarding: call({
      src: 'discard',
      input: ({ context }) => context.order,
      onDone: 'backingOff',
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    fetchingImage: {
      on: { pause: 'paused' },
      entry: assign(eased),
      invoke: {
        id: 'image',
        src: 'image',
        input: ({ context: { order, settings } }) => ({ plan: order.plan, settings }),
        onDone: [
          {
            guard: ({ event }) => event.output.kind === 'ready',
            target: 'staging',
            actions: assign({ imageId: ({ event }) => (event.output as ReadyImage).id }),
          },
          { target: 'done', actions: assign({ outcome: ({ event }) => event.output as Failure }) },
        ],
      },
    },
    staging: call({
      on: { pause: 'paused' },
      src: 'stage',
      input: ({ context }) => context.order,
      deadline: 'payloadDeadline',
      onDone: [
        { guard: 'needsNoListener', target: 'attended.launching', actions: 'noteFreeBytes' },
        { target: 'attended', actions: 'noteFreeBytes' },
      ],
      onOutage: 'backingOff',
      onRefused: { target: 'done', actions: 'failWithError' },
    }),
    attended: {
      description: 'The executor may call the agent.',
      invoke: [
        {
          id: 'listener',
          src: 'listener',
          input: ({ context }) => ({ order: context.order, port: context.seen?.port ?? 0 }),
        },
        {
          id: 'watchDisk',
          src: 'watchDisk',
          input: ({ context: { order, freeAtStart } }) => ({ order, freeAtStart }),
        },
      ],
      on: {
        'disk.filled': {
          target: 'freeingDisk',
          actions: assign({ outcome: ({ event }) => failure(event.reason) }),
        },
        'listener.outOfMemory': { target: 'halting', actions: assign({ outcome: failure(OUT_OF_MEMORY) }) },
      },
      initial: 'listening',
      states: {
        listening: {
          always: [{ guard: 'needsNoListener', target: 'listened' }],
          on: {
            'listener.opened': {
              target: 'listened',
              actions: assign({ callback: ({ event }) => event.callback }),
            },
            'listener.failed': [
              { guard: 'isOutage', target: '#run.backingOff', actions: 'noteDeafListener' },
              { target: '#run.discarding', actions: 'noteDeafListener' },
            ],
          },
          after: { deadline: { target: '#run.backingOff', actions: 'noteDeafListener' } },
        },
        listened: {
          always: [
            { guard: and(['absent', 'pauseWasAsked']), target: '#run.paused' },
            { guard: 'absent', target: 'launching' },
            { target: 'running' },
          ],
        },
        launching: {
          initial: 'asking',
          states: {
            asking: call({
              src: 'launch',
              input: ({ context: { order, imageId, callback } }) => ({ order, imageId, callback }),
              deadline: false,
              onDone: '#run.attended.running',
              onOutage: [{ guard: 'isHeldUp', target: 'heldUp' }, { target: '#run.backingOff' }],
              onRefused: { target: '#run.halting', actions: 'failWithError' },
            }),
            heldUp: {
              description: 'Its Pod has no node or no image yet. The start deadline runs on.',
              always: { guard: 'pauseWasAsked', target: '#run.paused' },
              after: { backoff: 'asking' },
            },
          },
          after: { startDeadline: { target: '#run.halting', actions: 'failToStart' } },
        },
        running: call({
          entry: assign(eased),
          src: 'awaitExit',
          input: ({ context }) => context.order,
          deadline: false,
          after: { recheck: 'checking' },
          onDone: { target: '#run.ended', actions: assign({ seen: ({ event }) => event.output }) },
          onRefused: asOutage,
          onOutage: 'outOfSight',
        }),
        checking: call({
          id: 'check',
          src: 'locate',
          input: ({ context }) => context.order,
          onDone: {
            target: 'checked',
            actions: assign(({ event }) => ({ seen: event.output, outage: undefined })),
          },
          onRefused: asOutage,
          onOutage: 'outOfSight',
        }),
        checked: {
          always: [
            { guard: 'mustStartOver', target: '#run.discarding' },
            { guard: 'overran', target: '#run.ended' },
            { guard: 'ranOutOfMemory', target: '#run.ended' },
            { guard: 'exited', target: '#run.ended' },
            { guard: 'absent', target: '#run.ended' },
            { target: 'running', actions: assign({ unwatched: false }) },
          ],
        },
        outOfSight: { entry: 'loseSight', after: { backoff: 'checking' } },
      },
    },
    ended: call({
      src: 'judgeDisk',
      input: ({ context: { order, freeAtStart, seen } }) => ({ order, freeAtStart, seen }),
      deadline: 'payloadDeadline',
      onDone: [
        {
          guard: ({ event }) => event.output.kind === 'filled',
          target: 'freeingDisk',
          actions: assign({ outcome: ({ event }) => diskFailure(event.output) }),
        },
        { guard: ({ event }) => event.output.kind === 'full', target: 'discarding', actions: 'noteFullDisk' },
        { target: 'judged' },
      ],
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    judged: {
      always: [
        {
          guard: 'overran',
          target: 'halting',
          actions: assign({ outcome: ({ context }) => timedOut(context.order.plan.spec.timeoutMs) }),
        },
        {
          guard: 'ranOutOfMemory',
          target: 'halting',
          actions: assign({ outcome: ({ context }) => exitFailure(context) }),
        },
        { guard: 'untrusted', target: 'discarding' },
        { guard: 'succeeded', target: 'storing' },
        { guard: 'lostToAnOutage', target: 'discarding' },
        { target: 'examining', actions: assign({ outcome: ({ context }) => exitFailure(context) }) },
      ],
    },
    storing: call({
      src: 'store',
      input: ({ context: { order, freeAtStart, seen } }) => ({ order, freeAtStart, seen }),
      deadline: 'payloadDeadline',
      onDone: { target: 'done', actions: assign({ outcome: ({ event }) => event.output }) },
      onOutage: 'backingOff',
      onRefused: { target: 'examining', actions: 'failWithError' },
    }),
    halting: call({
      description: 'A failed run must not live on beside the next attempt.',
      src: 'halt',
      input: ({ context }) => context.order,
      onDone: 'examining',
      onRefused: asOutage,
    }),
    freeingDisk: call({
      src: 'freeDisk',
      input: ({ context }) => context.order,
      onDone: {
        target: 'done',
        actions: assign({ outcome: ({ context, event }) => withLogTail(context.outcome, event.output) }),
      },
      onRefused: asOutage,
    }),
    examining: call({
      src: 'examine',
      input: ({ context }) => context.order,
      onDone: [
        { guard: ({ event }) => event.output.diskFull, target: 'discarding', actions: 'noteFullDisk' },
        {
          target: 'done',
          actions: assign({
            outcome: ({ context, event }) => withLogTail(context.outcome, event.output.logTail),
          }),
        },
      ],
      otherwise: 'done',
    }),
    backingOff: { after: { backoff: 'locating' } },
    paused: {
      description: 'Its snapshot clears it away.',
      type: 'final',
      entry: assign({ outcome: PAUSED }),
    },
    done: { type: 'final' },
  },
  output: ({ context }) => certain(context.outcome),
});
