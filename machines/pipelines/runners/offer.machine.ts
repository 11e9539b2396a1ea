/**
 * The runner of a `Custom` task: offers one snapshot to the long-lived executor, which takes it by `Next` and
 * finishes it by `Ack`. Parent: the snapshot.
 */
import { assign, sendParent, setup } from 'xstate';
import { activity } from '../../kit/effect.ts';
import { failure, timedOut, timeoutDelay } from '../snapshot/failures.ts';
import type { Result } from '../task/ledger.ts';
import { type Attempt, type AttemptOutcome, PAUSED, type RunnerInput } from './attempt.ts';

export type OfferEvent =
  | { readonly type: 'offer.taken' }
  | { readonly type: 'offer.abandoned'; readonly reason?: string }
  | { readonly type: 'offer.acked'; readonly result: Result };

export const offerMachine = setup({
  types: {
    input: {} as RunnerInput,
    context: {} as { readonly order: Attempt; readonly outcome: AttemptOutcome },
    events: {} as OfferEvent | { type: 'pause' },
    output: {} as AttemptOutcome,
  },
  actors: { answerCalls: activity<Attempt>() },
  guards: { hasTimeout: ({ context }) => context.order.plan.spec.timeoutMs !== undefined },
  delays: { timeout: ({ context }) => timeoutDelay(context.order.plan.spec.timeoutMs) },
}).createMachine({
  id: 'offer',
  description: 'One attempt at a snapshot by a `Custom` executor.',
  context: ({ input }) => ({ order: input.order, outcome: PAUSED }),
  invoke: { id: 'answerCalls', src: 'answerCalls', input: ({ context }) => context.order },
  initial: 'offered',
  states: {
    offered: { on: { 'offer.taken': 'taken', pause: 'done' } },
    taken: {
      on: {
        'offer.acked': { target: 'done', actions: assign({ outcome: ({ event }) => event.result }) },
        'offer.abandoned': {
          target: 'done',
          actions: assign({
            outcome: ({ event }) => failure(event.reason ?? 'the executor ended between Next and Ack'),
          }),
        },
      },
      after: {
        timeout: {
          guard: 'hasTimeout',
          target: 'done',
          actions: [
            assign({ outcome: ({ context }) => timedOut(context.order.plan.spec.timeoutMs) }),
            sendParent({ type: 'executor.hung' }),
          ],
        },
      },
    },
    done: { type: 'final' },
  },
  output: ({ context }) => context.outcome,
});
