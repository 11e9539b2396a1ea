/**
 * Moves values from outside on, from the task's inbox to its outputs. Moving one twice adds nothing. Parent: the
 * task.
 */
import { assign, sendParent, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { activity, effect } from '../../kit/effect.ts';
import { prolonged } from '../../kit/outage.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import type { TaskAddress } from '../values/value.ts';
import type { TaskRequest } from './requests.ts';

export type IntakeReport =
  | { readonly type: 'intake.moved'; readonly through: number }
  | { readonly type: 'intake.requests'; readonly requests: readonly TaskRequest[] };

/** How far one batch got, and what lies next in the inbox. */
export interface Moved {
  readonly through: number;
  readonly next:
    | { readonly kind: 'more' | 'nothing' }
    | { readonly kind: 'requests'; readonly requests: readonly TaskRequest[] }
    | { readonly kind: 'blocked'; readonly reason: string };
}

export interface IntakeInput {
  readonly address: TaskAddress;
  readonly after: number;
  readonly settings: PipelineSettings;
}

export interface IntakeContext extends IntakeInput, Calling {
  readonly next: Moved['next'];
  readonly stale: boolean;
}

export const intakeMachine = setup({
  types: {
    input: {} as IntakeInput,
    context: {} as IntakeContext,
    events: {} as { type: 'log.grew' } | { type: 'more' },
  },
  actors: {
    watchInbox: activity<TaskAddress>(),
    moveValues: effect<Pick<IntakeInput, 'address' | 'after'>, Moved>(),
  },
  guards: {
    grewMeanwhile: ({ context }) => context.stale,
    hasMore: ({ context }) => context.next.kind === 'more',
    linkIsFull: ({ context }) => context.next.kind === 'blocked',
    requestsAreNext: ({ context }) => context.next.kind === 'requests',
  },
  actions: {
    noteBackpressure: assign(({ context: { next, outage } }) => ({
      outage: prolonged(outage, 'backpressure', next.kind === 'blocked' && next.reason),
    })),
    endBackpressure: assign({ outage: undefined }),
    handOverRequests: sendParent(({ context: { next } }) => ({
      type: 'intake.requests',
      requests: next.kind === 'requests' ? next.requests : [],
    })),
    passRequests: assign({
      after: ({ context: { next, after } }) =>
        (next.kind === 'requests' && next.requests.at(-1)?.position) || after,
    }),
  },
  delays: { ...callDelays, linger: ({ context }) => context.settings.lingerMs },
}).createMachine({
  id: 'intake',
  description: "Moves values from outside on, from a task's inbox to its outputs.",
  context: ({ input }) => ({ ...input, next: { kind: 'more' }, stale: false }),
  invoke: { id: 'watchInbox', src: 'watchInbox', input: ({ context }) => context.address },
  on: { 'log.grew': { actions: assign({ stale: true }) } },
  initial: 'moving',
  states: {
    moving: call({
      entry: assign({ stale: false }),
      src: 'moveValues',
      input: ({ context: { address, after } }) => ({ address, after }),
      onDone: [
        {
          guard: ({ context, event }) => event.output.through > context.after,
          target: 'moved',
          actions: [
            'endBackpressure',
            assign(({ event: { output } }) => ({ after: output.through, next: output.next })),
            sendParent(({ context }) => ({ type: 'intake.moved', through: context.after })),
          ],
        },
        { target: 'moved', actions: assign({ next: ({ event }) => event.output.next }) },
      ],
      onRefused: asOutage,
    }),
    moved: {
      always: [
        { guard: 'hasMore', target: 'resting' },
        { guard: 'linkIsFull', target: 'backpressured' },
        { guard: 'requestsAreNext', target: 'handedOver' },
        { target: 'caughtUp' },
      ],
    },
    resting: { after: { linger: 'moving' } },
    handedOver: { entry: ['endBackpressure', 'handOverRequests', 'passRequests'], on: { more: 'moving' } },
    caughtUp: { entry: 'endBackpressure', always: { guard: 'grewMeanwhile', target: 'moving' } },
    backpressured: { entry: 'noteBackpressure', after: { backoff: 'moving' } },
  },
});
