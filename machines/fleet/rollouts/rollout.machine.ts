/**
 * Takes one version of an application through a fleet, stage by stage. All that it must remember is in the desired
 * state, so after a restart it goes on, and only a soak begins again. Parent: the hub.
 */
import { assign, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { decide, decides } from '../../kit/decide.ts';
import { effect } from '../../kit/effect.ts';
import { type Outage, waitAfter } from '../../kit/outage.ts';
import type { FleetSettings } from '../settings.ts';
import { isUp, NO_VIEW, type RolloutFacts, type StageTimes, type StageView, staging } from './decide.ts';
import type { Amendment } from './stages.ts';

export interface RolloutId {
  readonly key: string;
  /** Of its candidate. */
  readonly stamp: string;
}

export interface RolloutInput extends RolloutId {
  readonly limits: StageTimes;
  readonly times: Pick<FleetSettings, 'stageLookMs' | 'hubCallMs'>;
}

export interface RolloutContext extends RolloutInput, RolloutFacts {
  readonly outage?: Outage;
}

export interface StageLook extends RolloutId {
  /** Asks every device of the stage, as a stored report may be older than the soak. */
  readonly asksAll: boolean;
  /** Gives up on canaries that are chosen by labels and do not answer. */
  readonly takesAny: boolean;
}

export interface StageWrite extends RolloutId {
  readonly step: number;
  readonly amendment: Amendment;
}

const NO_TIME: StageTimes = { updating: 0, doubting: 0, soaking: 0 };
const LONGEST_RETRY_MS = 10_000;

const writing =
  (amendmentOf: (context: RolloutContext) => Amendment) =>
  ({ context }: { context: RolloutContext }): StageWrite => ({
    key: context.key,
    stamp: context.stamp,
    step: context.view.step,
    amendment: amendmentOf(context),
  });

/** Whatever became of a write, the next look shows it. */
const WRITE = {
  src: 'amend',
  onDone: { target: 'looking', actions: 'beginStage' },
  onOutage: { target: 'backingOff', actions: 'beginStage' },
  onRefused: asOutage,
} as const;

export const rolloutMachine = setup({
  types: { input: {} as RolloutInput, context: {} as RolloutContext },
  actors: { look: effect<StageLook, StageView>(), amend: effect<StageWrite>() },
  actions: {
    beginStage: assign({ spent: NO_TIME }),
    spendUpdating: assign(({ context: { spent, times, view } }) => ({
      spent: { ...NO_TIME, updating: spent.updating + view.waitedMs + times.stageLookMs },
    })),
    spendDoubting: assign(({ context: { spent, times, view } }) => ({
      spent: { ...spent, doubting: spent.doubting + view.waitedMs + times.stageLookMs },
    })),
    spendSoaking: assign(({ context: { spent, times } }) => ({
      spent: { ...spent, doubting: 0, soaking: spent.soaking + times.stageLookMs },
    })),
  },
  delays: {
    look: ({ context }) => context.times.stageLookMs,
    deadline: ({ context }) => context.times.hubCallMs,
    backoff: ({ context: { outage, times } }) =>
      waitAfter(outage, { firstMs: times.stageLookMs, longestMs: LONGEST_RETRY_MS }),
  },
}).createMachine({
  id: 'rollout',
  description: 'Takes one version of an application through a fleet, stage by stage.',
  context: ({ input }) => ({ ...input, view: { ...NO_VIEW, isUnproven: true }, spent: NO_TIME }),
  initial: 'looking',
  states: {
    looking: call({
      src: 'look',
      input: ({ context }) => ({
        key: context.key,
        stamp: context.stamp,
        asksAll: isUp(context, 'soaking'),
        takesAny: isUp(context, 'doubting'),
      }),
      onDone: { target: 'deciding', actions: assign({ view: ({ event }) => event.output }) },
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    deciding: {
      always: [
        { guard: decides(staging, 'end'), target: 'over' },
        { guard: decides(staging, 'revert'), target: 'reverting' },
        { guard: decides(staging, 'pause'), target: 'paused' },
        { guard: decides(staging, 'update'), target: 'updating' },
        { guard: decides(staging, 'doubt'), target: 'doubting' },
        { guard: decides(staging, 'drop'), target: 'dropping' },
        { guard: decides(staging, 'soak'), target: 'soaking' },
        { guard: decides(staging, 'pass'), target: 'passing' },
        { guard: decides(staging, 'admit'), target: 'admitting' },
        { guard: decides(staging, 'wait'), target: 'waiting' },
        { target: 'settling' },
      ],
    },
    admitting: call({ ...WRITE, input: writing(({ view }) => ({ type: 'admit', devices: view.next })) }),
    updating: { after: { look: { target: 'looking', actions: 'spendUpdating' } } },
    soaking: { after: { look: { target: 'looking', actions: 'spendSoaking' } } },
    passing: call({ ...WRITE, input: writing(({ view }) => ({ type: 'pass', proves: view.running > 0 })) }),
    doubting: { after: { look: { target: 'looking', actions: 'spendDoubting' } } },
    dropping: call({ ...WRITE, input: writing(({ view }) => ({ type: 'drop', devices: view.silent })) }),
    waiting: { after: { look: 'looking' } },
    paused: { after: { look: 'looking' } },
    reverting: call({
      ...WRITE,
      input: writing((context) => ({ type: 'revert', reason: decide(staging, context).reason })),
    }),
    settling: call({ ...WRITE, input: writing(() => ({ type: 'settle' })) }),
    backingOff: { after: { backoff: 'looking' } },
    over: { type: 'final' },
  },
});
