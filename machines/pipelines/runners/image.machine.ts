/**
 * Gets an executor's image. An engine that is down is waited for; a registry only for a while. Parent: a run or a
 * worker.
 */
import { assign, setup } from 'xstate';
import { call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { certain } from '../../kit/invariant.ts';
import { prolonged } from '../../kit/outage.ts';
import type { TaskPlan } from '../plan.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import { failure, failureOf } from '../snapshot/failures.ts';
import type { Failure } from '../task/ledger.ts';

export interface ReadyImage {
  readonly kind: 'ready';
  readonly id: string;
  /** What it runs unless told otherwise, where the runtime can tell. */
  readonly defaults: { readonly entrypoint: readonly string[]; readonly args: readonly string[] } | undefined;
}

/** The engine answers, but the registry does not. */
export interface RegistryTrouble {
  readonly kind: 'registryTrouble';
  readonly reason: string;
}

export interface ImageContext extends Calling {
  readonly plan: TaskPlan;
  readonly waitedMs: number;
  readonly outcome: ReadyImage | Failure;
}

export const imageMachine = setup({
  types: {
    input: {} as { plan: TaskPlan; settings: PipelineSettings },
    context: {} as ImageContext,
    output: {} as ReadyImage | Failure,
  },
  actors: { fetchImage: effect<TaskPlan, ReadyImage | RegistryTrouble>() },
  guards: {
    outOfPatience: ({ context }) => context.waitedMs >= context.settings.registryPatienceMs,
  },
  delays: { ...callDelays, pullDeadline: ({ context }) => context.settings.pullDeadlineMs },
}).createMachine({
  id: 'image',
  description: "Gets an executor's image.",
  context: ({ input }) => ({
    ...input,
    waitedMs: 0,
    outcome: failure(`its image did not come within ${input.settings.pullDeadlineMs / 1000}s`),
  }),
  initial: 'fetching',
  states: {
    fetching: call({
      src: 'fetchImage',
      input: ({ context }) => context.plan,
      deadline: 'pullDeadline',
      onDone: [
        {
          guard: ({ event }) => event.output.kind === 'ready',
          target: 'done',
          actions: assign({ outcome: ({ event }) => event.output as ReadyImage }),
        },
        {
          target: 'registryDown',
          actions: [
            assign({
              outage: ({ context, event }) =>
                prolonged(context.outage, 'registry', (event.output as RegistryTrouble).reason),
            }),
            assign({ waitedMs: ({ context }) => context.waitedMs + callDelays.backoff({ context }) }),
          ],
        },
      ],
      onDeadline: 'done',
      onRefused: { target: 'done', actions: assign({ outcome: failureOf }) },
    }),
    registryDown: {
      always: {
        guard: 'outOfPatience',
        target: 'done',
        actions: assign({ outcome: ({ context }) => failure(certain(context.outage).reason) }),
      },
      after: { backoff: 'fetching' },
    },
    done: { type: 'final' },
  },
  output: ({ context }) => context.outcome,
});
