/**
 * Retention on a fleet: every agent clears its own cache, and the one with the lease trims and sweeps for all.
 * Parent: the pipelines. Child: the lease on retention.
 */
import { setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { effect } from '../kit/effect.ts';
import { type Calling, type PipelineSettings } from '../pipelines/settings.ts';
import { leaseMachine } from './lease.machine.ts';

export const housekeepingMachine = setup({
  types: {
    input: {} as { settings: PipelineSettings },
    context: {} as Calling,
    events: {} as { type: 'tidy' },
  },
  actors: { lease: leaseMachine, clearCache: effect<undefined>() },
  delays: {
    interval: ({ context }) => context.settings.retentionIntervalMs,
    deadline: ({ context }) => context.settings.payloadDeadlineMs,
  },
}).createMachine({
  id: 'housekeeping',
  description: 'Retention on a fleet.',
  context: ({ input }) => input,
  invoke: { id: 'lease', src: 'lease', input: ({ context: { settings } }) => ({ settings }) },
  initial: 'resting',
  states: {
    resting: { on: { tidy: 'clearingCache' }, after: { interval: 'clearingCache' } },
    clearingCache: call({ src: 'clearCache', onDone: 'resting', onOutage: 'resting', onRefused: asOutage }),
  },
});
