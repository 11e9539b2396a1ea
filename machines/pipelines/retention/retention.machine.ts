/**
 * Trims logs by the retention rules, then sweeps the payloads that nothing names. One actor does both for all
 * pipelines, since a trim during a sweep could hide a reference that is moving from one place to another. Parent:
 * the pipelines.
 */
import { assign, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { type Calling, type PipelineSettings } from '../settings.ts';

/** A sweep lists every payload that is kept, so without a trim it happens only once in this many rounds. */
const ROUNDS_PER_SWEEP = 12;

export interface RetentionContext extends Calling {
  /** Counts the rounds that have begun and ended, for those who wait for one. */
  readonly begun: number;
  readonly ended: number;
  readonly asked: boolean;
  /** Sweeps that must still follow: what was too young for one is taken by the next. */
  readonly sweepsOwed: number;
}

export const retentionMachine = setup({
  types: {
    input: {} as { settings: PipelineSettings },
    context: {} as RetentionContext,
    events: {} as { type: 'tidy' },
  },
  actors: { trimLogs: effect<undefined, { trimmed: boolean }>(), sweepPayloads: effect<undefined>() },
  guards: {
    wasAsked: ({ context }) => context.asked,
    sweepIsDue: ({ context }) => context.sweepsOwed > 0 || context.begun % ROUNDS_PER_SWEEP === 0,
  },
  delays: {
    interval: ({ context }) => context.settings.retentionIntervalMs,
    deadline: ({ context }) => context.settings.payloadDeadlineMs,
  },
}).createMachine({
  id: 'retention',
  description: 'Trims old values, and sweeps the payloads that nothing names.',
  context: ({ input }) => ({ ...input, begun: 0, ended: 0, asked: false, sweepsOwed: 0 }),
  on: { tidy: { actions: assign({ asked: true }) } },
  initial: 'resting',
  states: {
    resting: {
      entry: assign({ ended: ({ context }) => context.begun }),
      always: { guard: 'wasAsked', target: 'trimming', actions: assign({ sweepsOwed: 3 }) },
      after: { interval: 'trimming' },
    },
    trimming: call({
      entry: assign(({ context }) => ({ asked: false, begun: context.begun + 1 })),
      src: 'trimLogs',
      onDone: [
        {
          guard: ({ event }) => event.output.trimmed,
          target: 'sweeping',
          actions: assign({ sweepsOwed: 3 }),
        },
        { guard: 'sweepIsDue', target: 'sweeping' },
        { target: 'resting' },
      ],
      onOutage: 'resting',
      onRefused: asOutage,
    }),
    sweeping: call({
      src: 'sweepPayloads',
      onDone: {
        target: 'resting',
        actions: assign({ sweepsOwed: ({ context }) => Math.max(0, context.sweepsOwed - 1) }),
      },
      onOutage: 'resting',
      onRefused: asOutage,
    }),
  },
});
