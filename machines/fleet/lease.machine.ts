/**
 * Runs a task, or the fleet's retention, on one agent at a time. Two agents may both think that they hold a lease,
 * as after a freeze: it only saves work, and the journal's fence is what keeps a result from being published twice.
 * Parent: the pipeline, or housekeeping. Child: the work.
 */
import { type AnyActorLogic, assign, forwardTo, sendTo, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { activity, effect } from '../kit/effect.ts';
import type { Notice } from '../kit/events.ts';
import { type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import type { TaskPlan } from '../pipelines/plan.ts';
import { type Calling, callDelays, type PipelineSettings, restartTiming } from '../pipelines/settings.ts';
import { taskNotice } from '../pipelines/task/notices.ts';
import {
  askedFor,
  handedTo,
  held,
  isMine,
  type LeaseObservation,
  shouldAsk,
  shouldGiveWay,
  showsNoLife,
} from './lease-rules.ts';
import type { Lease, Party } from './records.ts';
import { defaultFleetSettings, type FleetSettings } from './settings.ts';

/** The id of the child that runs while the lease is held. */
export const WORK = 'work';

export interface LeaseInput {
  /** Absent for the lease on retention. */
  readonly plan?: TaskPlan;
  readonly settings: PipelineSettings;
}

export interface LeaseContext extends LeaseInput, Calling, Supervising {
  readonly times: FleetSettings;
  /** From 0 up to 1. Keeps agents that find a lease free at one moment from all writing it. */
  readonly jitter: number;
  readonly seen: LeaseObservation;
  /** For how long, by our own waits, the holder has been seen to write nothing. */
  readonly silentMs: number;
  /** No run of ours is left from when we, or an earlier start of this agent, held it. */
  readonly tidy: boolean;
  /** Who gets the lease once our runs are over. */
  readonly heir: Party | undefined;
}

export interface LeaseWrite {
  readonly plan: TaskPlan | undefined;
  readonly revision: number;
  readonly lease: Lease;
}

const UNSEEN: LeaseObservation = {
  revision: 0,
  lease: undefined,
  me: { id: '', name: '', load: 0 },
  stance: 'never',
  stopped: false,
  fenced: false,
  atRest: true,
  news: undefined,
};

/** The busier an agent, the longer it lets others take a free lease, up to this load. */
const DEFERRING_LOAD = 3;

type Scope = { readonly context: LeaseContext };

const planOf = ({ context }: Scope): TaskPlan | undefined => context.plan;

const writing =
  (next: (context: LeaseContext) => Lease) =>
  ({ context }: Scope): LeaseWrite => ({
    plan: context.plan,
    revision: context.seen.revision,
    lease: next(context),
  });

function noticeOf({ plan }: LeaseContext, type: string, level: Notice['level'], message: string): Notice {
  return plan
    ? taskNotice(plan, { type, level, message })
    : { type, level: level === 'error' ? level : 'debug', message: `retention: ${message}` };
}

const telling = (type: string, level: Notice['level'], say: (context: LeaseContext) => string) =>
  ({
    type: 'report',
    params: ({ context }: Scope): Notice => noticeOf(context, type, level, say(context)),
  }) as const;

/** What the calls to the fleet's bucket have in common. */
const toBucket = { deadline: 'answerDeadline', onOutage: 'cutOff', onRefused: asOutage } as const;

const looking = {
  ...toBucket,
  src: 'look',
  input: planOf,
  onDone: {
    target: 'deciding',
    actions: {
      type: 'observe',
      params: ({ event }: { event: { output: LeaseObservation } }) => event.output,
    },
  },
} as const;

export const leaseMachine = setup({
  types: {
    input: {} as LeaseInput,
    context: {} as LeaseContext,
    events: {} as { readonly type: 'stop' | 'start' } | SupervisionEvent,
  },
  actors: {
    look: effect<TaskPlan | undefined, LeaseObservation>(),
    /** Answers whether the lease still had that revision. */
    write: effect<LeaseWrite, boolean>(),
    abandonRuns: effect<TaskPlan | undefined>(),
    /** Keeps the lease counted in the agent's load for no longer than this actor lives. */
    enrol: activity<TaskPlan | undefined>(),
    followStop: activity<TaskPlan | undefined>(),
    work: {} as AnyActorLogic,
  },
  guards: {
    isForOthers: () => false,
    isOurs: ({ context: { seen } }) => isMine(seen) && seen.stance !== 'never',
    isFree: ({ context: { seen, silentMs, times } }) =>
      seen.stance !== 'never' && (seen.lease === undefined || silentMs >= times.leaseMs),
    runsMayBeLeft: ({ context }) => !context.tidy && !isMine(context.seen),
    holderIsBusier: ({ context }) => !isMine(context.seen) && shouldAsk(context.seen),
    wasTaken: ({ context }) => !isMine(context.seen),
    wasFenced: ({ context }) => context.seen.fenced,
    heirIsLessBusy: ({ context }) => context.heir === undefined && shouldGiveWay(context.seen),
    runsAreOver: ({ context }) => context.heir !== undefined && context.seen.atRest,
    wasWritten: ({ event }) => 'output' in event && event.output === true,
  },
  actions: {
    report: (_: unknown, _notice: Notice) => {},
    configure: (): void => {},
    observe: assign(({ context }, seen: LeaseObservation) => ({
      outage: undefined,
      seen,
      silentMs: showsNoLife(context.seen.lease, seen.lease) ? context.silentMs : 0,
    })),
    countSilence: assign({ silentMs: ({ context }) => context.silentMs + context.times.lookMs }),
  },
  delays: {
    ...callDelays,
    answerDeadline: ({ context }) => context.times.callMs,
    nextLook: ({ context }) => context.times.lookMs,
    nextRenewal: ({ context: { times, heir } }) =>
      heir ? Math.min(times.lookMs, times.renewMs) : times.renewMs,
    deference: ({ context: { seen, times, jitter } }) =>
      ((Math.min(seen.me.load, DEFERRING_LOAD) + jitter) * times.lookMs) / (DEFERRING_LOAD + 1),
  },
}).createMachine({
  id: 'lease',
  description: "Runs a task, or a fleet's retention, on one agent at a time.",
  context: ({ input: { plan, settings } }) => ({
    plan,
    settings,
    crashes: {},
    times: defaultFleetSettings,
    jitter: 0,
    seen: UNSEEN,
    silentMs: 0,
    tidy: false,
    heir: undefined,
  }),
  entry: 'configure',
  invoke: { id: 'enrol', src: 'enrol', input: planOf },
  on: supervise({
    timing: (context: LeaseContext) => restartTiming(context),
    only: (_, id) => id === WORK,
    notice: (context, _, reason) =>
      noticeOf(context, 'task.error', 'error', `failed, and will be started again: ${reason}`),
    onCrash: { target: '.standingBy.backingOff' },
    onDue: { target: '.standingBy.looking' },
  }),
  initial: 'standingBy',
  states: {
    standingBy: {
      initial: 'starting',
      states: {
        starting: {
          always: [{ guard: 'isForOthers', target: 'withdrawn' }, { target: 'looking' }],
        },
        withdrawn: {
          description: 'This agent never takes it, so it does not even look.',
          always: { guard: 'runsMayBeLeft', target: '#lease.abandoning' },
        },
        looking: call(looking),
        deciding: {
          always: [
            { guard: 'isOurs', target: 'taking' },
            { guard: 'isFree', target: 'deferring' },
            { guard: 'runsMayBeLeft', target: '#lease.abandoning' },
            { guard: 'holderIsBusier', target: 'asking' },
            { target: 'waiting' },
          ],
        },
        waiting: { after: { nextLook: { target: 'looking', actions: 'countSilence' } } },
        backingOff: { description: 'The work threw. The lease may run out meanwhile.' },
        deferring: { after: { deference: 'taking' } },
        taking: call({
          ...toBucket,
          id: 'take',
          src: 'write',
          input: writing(({ seen }) => held(seen)),
          onDone: [{ guard: 'wasWritten', target: '#lease.holding' }, { target: 'looking' }],
        }),
        asking: call({
          ...toBucket,
          id: 'ask',
          src: 'write',
          input: writing(({ seen }) => askedFor(seen)),
          onDone: 'waiting',
        }),
        cutOff: {
          description: 'The holder may have met the same outage, so its silence counts afresh.',
          entry: assign({ silentMs: 0 }),
          after: { nextLook: 'looking' },
        },
      },
    },

    holding: {
      entry: [
        assign({ tidy: false, silentMs: 0, heir: undefined }),
        telling('task.owned', 'info', ({ seen }) =>
          seen.lease && !isMine(seen) ? `taken over from ${seen.lease.holder.name}` : 'runs on this agent',
        ),
      ],
      invoke: [
        {
          id: WORK,
          src: 'work',
          input: ({ context: { plan, settings, seen } }: Scope) => ({
            plan,
            settings,
            stopped: seen.stopped,
          }),
        },
        { id: 'followStop', src: 'followStop', input: planOf },
      ],
      on: { stop: { actions: forwardTo(WORK) }, start: { actions: forwardTo(WORK) } },
      initial: 'held',
      states: {
        held: { after: { nextRenewal: 'looking' } },
        looking: call(looking),
        deciding: {
          always: [
            {
              guard: 'wasTaken',
              target: '#lease.abandoning',
              actions: telling(
                'task.lost',
                'warn',
                ({ seen }) => `${seen.lease?.holder.name ?? 'nobody'} has it now`,
              ),
            },
            { guard: 'wasFenced', target: '#lease.abandoning' },
            { guard: 'runsAreOver', target: '#lease.handingOver' },
            {
              guard: 'heirIsLessBusy',
              target: 'renewing',
              actions: [
                assign({ heir: ({ context }) => context.seen.lease?.heir }),
                sendTo(WORK, { type: 'drain' }),
              ],
            },
            { target: 'renewing' },
          ],
        },
        renewing: call({
          ...toBucket,
          id: 'renew',
          src: 'write',
          input: writing(({ seen, heir }) => held(seen, heir)),
          onDone: [{ guard: 'wasWritten', target: 'held' }, { target: 'looking' }],
        }),
        cutOff: {
          description:
            'Runs go on, since nobody may be able to take over. Only news of a new holder ends them.',
          after: { nextLook: 'looking' },
        },
      },
    },

    handingOver: {
      description: 'If either step fails, the lease is still ours to take again, or it runs out.',
      entry: telling('task.handed-over', 'info', ({ heir }) => `moves to ${heir?.name}, which is less busy`),
      initial: 'removingRuns',
      states: {
        removingRuns: call({
          src: 'abandonRuns',
          input: planOf,
          onDone: { target: 'naming', actions: assign({ tidy: true }) },
          otherwise: 'naming',
        }),
        naming: call({
          id: 'handOver',
          src: 'write',
          input: writing(({ seen, heir }) => handedTo(seen, heir ?? seen.me)),
          deadline: 'answerDeadline',
          onDone: '#lease.standingBy',
          otherwise: '#lease.standingBy',
        }),
      },
    },

    abandoning: call({
      description: 'The fence keeps the results of our runs out; we only remove them.',
      src: 'abandonRuns',
      input: planOf,
      onDone: { target: 'standingBy', actions: assign({ tidy: true }) },
      onRefused: asOutage,
    }),
  },
});
