/**
 * Removes unused images. Applications may share one, so there is a single janitor for them all. Parent: the
 * supervisor.
 */
import { assign, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';
import { janitorEffects } from './effects.ts';
import type { ApplicationSettings } from './settings.ts';

export interface JanitorInput {
  readonly settings: ApplicationSettings;
}

export const janitorMachine = setup({
  types: {
    input: {} as JanitorInput,
    context: {} as JanitorInput & { readonly asked: boolean; readonly outage?: Outage },
    events: {} as { readonly type: 'sweep' },
  },
  actors: janitorEffects,
  guards: { asked: ({ context }) => context.asked },
  actions: {
    noteAsked: assign({ asked: true }),
    beginSweep: assign({ asked: false }),
  },
  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    backoff: ({ context }) => waitAfter(context.outage, context.settings.fetchRetry),
  },
}).createMachine({
  id: 'janitor',
  description: 'Removes the images that no version needs.',
  context: ({ input }) => ({ ...input, asked: false }),
  on: { sweep: { actions: 'noteAsked' } },
  initial: 'idle',
  states: {
    idle: { always: { guard: 'asked', target: 'sweeping' } },
    sweeping: call({
      entry: 'beginSweep',
      src: 'sweep',
      onDone: 'idle',
      onRefused: asOutage,
      whileBackingOff: { on: { sweep: 'calling' } },
    }),
  },
});
