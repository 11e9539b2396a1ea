/**
 * Reads one link a batch at a time, and reads on only when the task says from where. Parent: the task.
 */
import { assign, sendParent, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { activity, effect } from '../../kit/effect.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import type { OutputAddress, ValueRef } from '../values/value.ts';

export interface Arrival {
  readonly position: number;
  readonly value: ValueRef;
}

/** No arrivals means that the link has been read to its end. */
export interface InputReport {
  readonly type: 'input.read';
  readonly link: string;
  readonly arrivals: readonly Arrival[];
}

export interface InputOrder {
  readonly link: string;
  readonly source: OutputAddress;
  readonly after: number;
  readonly settings: PipelineSettings;
}

export interface InputContext extends InputOrder, Calling {
  /** The log grew while it was being read. */
  readonly stale: boolean;
}

export const inputMachine = setup({
  types: {
    input: {} as InputOrder,
    context: {} as InputContext,
    events: {} as { type: 'log.grew' } | { type: 'more'; after: number },
  },
  actors: {
    watchLink: activity<OutputAddress>(),
    readLink: effect<Pick<InputOrder, 'source' | 'after'>, Arrival[]>(),
  },
  guards: { grewMeanwhile: ({ context }) => context.stale },
  actions: {
    handOver: sendParent(({ context: { link } }, arrivals: readonly Arrival[]) => ({
      type: 'input.read',
      link,
      arrivals,
    })),
  },
  delays: callDelays,
}).createMachine({
  id: 'input',
  description: 'Reads one link for its task.',
  context: ({ input }) => ({ ...input, stale: false }),
  invoke: { id: 'watchLink', src: 'watchLink', input: ({ context }) => context.source },
  on: { 'log.grew': { actions: assign({ stale: true }) } },
  initial: 'reading',
  states: {
    reading: call({
      entry: assign({ stale: false }),
      src: 'readLink',
      input: ({ context: { source, after } }) => ({ source, after }),
      onDone: [
        {
          guard: ({ event }) => event.output.length > 0,
          target: 'handedOver',
          actions: { type: 'handOver', params: ({ event }) => event.output },
        },
        { target: 'caughtUp', actions: { type: 'handOver', params: [] } },
      ],
      onRefused: asOutage,
    }),
    handedOver: {
      on: { more: { target: 'reading', actions: assign({ after: ({ event }) => event.after }) } },
    },
    caughtUp: { always: { guard: 'grewMeanwhile', target: 'reading' } },
  },
});
