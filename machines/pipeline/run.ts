import { and, assign, sendParent, setup } from 'xstate';
import { activity, effect } from '../effect.ts';
import type { Workload } from '../workload.ts';
import type { DiskEvent, DiskVerdict } from './disk.ts';
import {
  didNotStart,
  diskFailure,
  failure,
  failureOf,
  OUT_OF_MEMORY,
  timedOut,
  withLogTail,
} from './failures.ts';
import { imageMachine, type ReadyImage } from './image.ts';
import type { Failure, Result } from './ledger.ts';
import { isHeldUp, isOutage, noteTrouble, type Patience, patientDelays, untroubled } from './patience.ts';
import { callsAgent, type TaskPlan } from './plan.ts';
import type { PipelineSettings } from './settings.ts';
import type { Inputs } from './value.ts';

/** One launch of a task's executor. */
export interface RunOrder {
  readonly plan: TaskPlan;
  readonly tag: string;
  /** Absent for a long-lived executor. */
  readonly snapshot?: { readonly number: number; readonly inputs: Inputs };
}

export interface StagedRun {
  readonly order: RunOrder;
  /** The bytes that were free on the disk when it began. Unknown if it was adopted. */
  readonly freeAtStart: number | undefined;
}

export interface Sighting extends Pick<Workload, 'state' | 'exitCode' | 'outOfMemory' | 'reason'> {
  readonly imageId: string | undefined;
  readonly startedAt: string | undefined;
  readonly finishedAt: string | undefined;
  readonly ranForMs: number;
  /** It has ended, and the engine has been restarted since it began. */
  readonly endedWithEngine?: boolean;
  /** It exited with 0, but may only have been obeying a signal, or was abandoned. */
  readonly untrusted?: boolean;
  /** It was made from an earlier spec of the task. */
  readonly outdated: boolean;
  /** The machine may have gone down since it began, so its folders may be half written. */
  readonly predatesBoot?: boolean;
  /** Where it was told to find the gRPC services. */
  readonly port: number;
}

/** What lineage keeps of a run that has ended. */
export type Ending = Pick<Sighting, 'exitCode' | 'imageId' | 'startedAt' | 'finishedAt'>;

export interface Callback {
  readonly host: string;
  readonly port: number;
}

export interface RunContext extends Patience, StagedRun {
  readonly seen: Sighting | undefined;
  /** It has been out of our sight, through an outage or a restart of the agent. */
  readonly unwatched: boolean;
  readonly imageId: string | undefined;
  readonly callback: Callback | undefined;
  readonly outcome: Result | Failure | undefined;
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

/**
 * Takes one run from nothing to its outcome. Every step can be repeated, so an outage leads back to
 * `locating`, and so does a restart of the agent: whatever is found there is adopted.
 */
export const runMachine = setup({
  types: {
    input: {} as { order: RunOrder; settings: PipelineSettings },
    context: {} as RunContext,
    events: {} as ListenerEvent | DiskEvent | { type: 'pause' },
    output: {} as Result | Failure,
  },
  actors: {
    locate: effect<RunOrder, Sighting | undefined>(),
    discard: effect<RunOrder>(),
    image: imageMachine,
    stage: effect<RunOrder, number>(),
    watchDisk: activity<StagedRun>(),
    judgeDisk: effect<StagedRun & { seen: Ending | undefined }, DiskVerdict>(),
    freeDisk: effect<RunOrder, string[]>(),
    listener: activity<{ order: RunOrder; port: number }>(),
    launch: effect<{ order: RunOrder; imageId: string | undefined; callback: Callback | undefined }>(),
    awaitExit: effect<RunOrder, Sighting | undefined>(),
    halt: effect<RunOrder>(),
    store: effect<StagedRun & { seen: Ending | undefined }, Result>(),
    examine: effect<RunOrder, { logTail: string[]; diskFull: boolean }>(),
  },
  guards: {
    isOutage,
    isHeldUp,
    pauseWasAsked: ({ context }) => context.pauseAsked,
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
    untrusted: ({ context }) => context.seen?.untrusted === true,
    succeeded: ({ context }) => context.seen?.exitCode === 0,
    lostToAnOutage: ({ context: { unwatched, seen, order } }) =>
      seen?.endedWithEngine === true ||
      (unwatched &&
        (seen === undefined || KILLED_FROM_OUTSIDE.has(seen.exitCode ?? 255) || callsAgent(order.plan))),
  },
  actions: {
    noteTrouble: assign(noteTrouble),
    loseSight: assign({ unwatched: true }),
    failWithError: assign({ outcome: failureOf }),
    noteFullDisk: assign(({ context }) => ({ outages: context.outages + 1, trouble: 'the disk is full' })),
    failToStart: assign({ outcome: ({ context }) => didNotStart(context) }),
  },
  delays: {
    ...patientDelays,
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
  context: ({ input }) => ({
    ...input,
    ...untroubled,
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
    locating: {
      invoke: {
        id: 'locate',
        src: 'locate',
        input: ({ context }) => context.order,
        onDone: {
          target: 'located',
          actions: assign(({ event }) => ({
            seen: event.output,
            unwatched: event.output?.state === 'exited',
          })),
        },
        onError: 'interrupted',
      },
      after: { callDeadline: 'interrupted' },
    },
    located: {
      always: [
        { guard: and(['absent', 'pauseWasAsked']), target: 'paused' },
        { guard: 'absent', target: 'fetchingImage' },
        { guard: 'unusable', target: 'discarding' },
        { guard: 'mayHoldASnapshot', target: 'discarding' },
        { guard: 'stillRunning', target: 'attended' },
        { target: 'ended' },
      ],
    },
    discarding: {
      invoke: {
        id: 'discard',
        src: 'discard',
        input: ({ context }) => context.order,
        onDone: 'waiting',
        onError: 'interrupted',
      },
      after: { callDeadline: 'interrupted' },
    },
    fetchingImage: {
      on: { pause: 'paused' },
      entry: assign({ trouble: undefined }),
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
    staging: {
      on: { pause: 'paused' },
      invoke: {
        id: 'stage',
        src: 'stage',
        input: ({ context }) => context.order,
        onDone: { target: 'attended', actions: assign({ freeAtStart: ({ event }) => event.output }) },
        onError: [
          { guard: 'isOutage', target: 'interrupted' },
          { target: 'done', actions: 'failWithError' },
        ],
      },
      after: { payloadDeadline: 'interrupted' },
    },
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
              { guard: 'isOutage', target: '#run.interrupted' },
              { target: '#run.discarding', actions: 'noteTrouble' },
            ],
          },
          after: { callDeadline: '#run.interrupted' },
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
            asking: {
              invoke: {
                id: 'launch',
                src: 'launch',
                input: ({ context: { order, imageId, callback } }) => ({ order, imageId, callback }),
                onDone: '#run.attended.running',
                onError: [
                  { guard: 'isHeldUp', target: 'heldUp' },
                  { guard: 'isOutage', target: '#run.interrupted' },
                  { target: '#run.halting', actions: 'failWithError' },
                ],
              },
            },
            heldUp: {
              description: 'Its Pod has no node or no image yet. The start deadline runs on.',
              entry: 'noteTrouble',
              always: { guard: 'pauseWasAsked', target: '#run.paused' },
              after: { outageBackoff: 'asking' },
            },
          },
          after: { startDeadline: { target: '#run.halting', actions: 'failToStart' } },
        },
        running: {
          entry: assign({ trouble: undefined }),
          invoke: {
            id: 'awaitExit',
            src: 'awaitExit',
            input: ({ context }) => context.order,
            onDone: { target: '#run.ended', actions: assign({ seen: ({ event }) => event.output }) },
            onError: 'outOfSight',
          },
          after: { recheck: 'checking' },
        },
        checking: {
          invoke: {
            id: 'check',
            src: 'locate',
            input: ({ context }) => context.order,
            onDone: {
              target: 'checked',
              actions: assign(({ event }) => ({ seen: event.output, outages: 0 })),
            },
            onError: 'outOfSight',
          },
          after: { callDeadline: 'outOfSight' },
        },
        checked: {
          always: [
            { guard: 'overran', target: '#run.ended' },
            { guard: 'ranOutOfMemory', target: '#run.ended' },
            { guard: 'exited', target: '#run.ended' },
            { guard: 'absent', target: '#run.ended' },
            { target: 'running', actions: assign({ unwatched: false }) },
          ],
        },
        outOfSight: { entry: ['noteTrouble', 'loseSight'], after: { outageBackoff: 'checking' } },
      },
    },
    ended: {
      invoke: {
        id: 'judgeDisk',
        src: 'judgeDisk',
        input: ({ context: { order, freeAtStart, seen } }) => ({ order, freeAtStart, seen }),
        onDone: [
          {
            guard: ({ event }) => event.output.kind === 'filled',
            target: 'freeingDisk',
            actions: assign({ outcome: ({ event }) => diskFailure(event.output) }),
          },
          {
            guard: ({ event }) => event.output.kind === 'full',
            target: 'discarding',
            actions: 'noteFullDisk',
          },
          { target: 'judged' },
        ],
        onError: 'interrupted',
      },
      after: { payloadDeadline: 'interrupted' },
    },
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
    storing: {
      invoke: {
        id: 'store',
        src: 'store',
        input: ({ context: { order, freeAtStart, seen } }) => ({ order, freeAtStart, seen }),
        onDone: { target: 'done', actions: assign({ outcome: ({ event }) => event.output }) },
        onError: [
          { guard: 'isOutage', target: 'interrupted' },
          { target: 'examining', actions: 'failWithError' },
        ],
      },
      after: { payloadDeadline: 'interrupted' },
    },
    halting: {
      description: 'A failed run must not live on beside the next attempt.',
      initial: 'stopping',
      states: {
        stopping: {
          invoke: {
            id: 'halt',
            src: 'halt',
            input: ({ context }) => context.order,
            onDone: '#run.examining',
            onError: 'interrupted',
          },
          after: { callDeadline: 'interrupted' },
        },
        interrupted: { entry: 'noteTrouble', after: { outageBackoff: 'stopping' } },
      },
    },
    freeingDisk: {
      initial: 'removing',
      states: {
        removing: {
          invoke: {
            id: 'freeDisk',
            src: 'freeDisk',
            input: ({ context }) => context.order,
            onDone: {
              target: '#run.done',
              actions: assign({
                outcome: ({ context, event }) => withLogTail(context.outcome, event.output),
              }),
            },
            onError: 'interrupted',
          },
          after: { callDeadline: 'interrupted' },
        },
        interrupted: { entry: 'noteTrouble', after: { outageBackoff: 'removing' } },
      },
    },
    examining: {
      invoke: {
        id: 'examine',
        src: 'examine',
        input: ({ context }) => context.order,
        onDone: [
          {
            guard: ({ event }) => event.output.diskFull,
            target: 'discarding',
            actions: 'noteFullDisk',
          },
          {
            target: 'done',
            actions: assign({
              outcome: ({ context, event }) => withLogTail(context.outcome, event.output.logTail),
            }),
          },
        ],
        onError: 'done',
      },
      after: { callDeadline: 'done' },
    },
    interrupted: { entry: 'noteTrouble', always: 'waiting' },
    waiting: { after: { outageBackoff: 'locating' } },
    paused: { description: 'Its snapshot clears it away.', entry: sendParent({ type: 'run.paused' }) },
    done: { type: 'final' },
  },
  output: ({ context }) => context.outcome ?? failure('it ended without an outcome'),
});
