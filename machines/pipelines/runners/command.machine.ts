/**
 * The runner of a task that runs a command for each snapshot: from the cache, in a warm worker, or in a container
 * of its own. Nothing runs without one of the agent's run slots. Parent: the snapshot. Child: a run.
 */
import { and, assign, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { activity, effect } from '../../kit/effect.ts';
import { eased } from '../../kit/outage.ts';
import { relayTo } from '../../kit/tree.ts';
import { type Calling, callDelays } from '../settings.ts';
import type { Recalled } from '../snapshot/cache.ts';
import { isLack } from '../snapshot/failures.ts';
import type { Result } from '../task/ledger.ts';
import { type Attempt, type AttemptOutcome, PAUSED, type RunnerInput } from './attempt.ts';
import type { PoolRequest } from './pool.machine.ts';
import { runMachine } from './run.machine.ts';
import type { WorkerReport } from './worker.machine.ts';

export interface CommandContext extends RunnerInput, Calling {
  readonly outcome: AttemptOutcome;
  /** The image that the cache was asked about. */
  readonly imageId?: string;
  /** The task was stopped: what runs may finish, and nothing may begin. */
  readonly pauseAsked: boolean;
}

export const commandMachine = setup({
  types: {
    input: {} as RunnerInput,
    context: {} as CommandContext,
    events: {} as WorkerReport | { type: 'slot.granted' | 'pause' | 'pool.restarted' },
    output: {} as AttemptOutcome,
  },
  actors: {
    run: runMachine,
    runSlot: activity<Attempt>(),
    checkNeeds: effect<Attempt>(),
    recall: effect<Attempt, Recalled>(),
    remember: effect<{ attempt: Attempt; result: Result }>(),
  },
  guards: {
    mayReuse: ({ context }) => context.mayReuse && context.order.plan.spec.cache,
    isWarm: ({ context }) => context.order.plan.spec.warm,
    pauseWasAsked: ({ context }) => context.pauseAsked,
    isOurJob: ({ context, event }) => event.type === 'job.done' && event.job.attempt === context.order.tag,
    mustRunCold: ({ event }) => event.type === 'job.done' && event.outcome.kind === 'cold',
    lacksSomething: ({ context }) => isLack(context.outcome),
    isWorthRemembering: ({ context }) =>
      context.order.plan.spec.cache && context.outcome.kind === 'succeeded',
  },
  actions: {
    askPool: (_, _request: PoolRequest) => {},
    notePause: assign({ pauseAsked: true }),
  },
  delays: callDelays,
}).createMachine({
  id: 'command',
  description: 'One attempt at a snapshot: from the cache, in a warm worker, or in a container of its own.',
  context: ({ input }) => ({ ...input, outcome: PAUSED, pauseAsked: false }),
  on: { pause: { actions: 'notePause' } },
  initial: 'starting',
  states: {
    starting: { always: [{ guard: 'mayReuse', target: 'recalling' }, { target: 'running' }] },
    recalling: call({
      description: 'The cache is only a short cut: whatever goes wrong here leads to a run.',
      src: 'recall',
      input: ({ context }) => context.order,
      onDone: [
        {
          guard: ({ event }) => event.output.result !== undefined,
          target: 'done',
          actions: assign({ outcome: ({ event }) => event.output.result as Result }),
        },
        {
          target: 'running',
          actions: assign({
            imageId: ({ event: { output } }) => ('imageId' in output ? output.imageId : undefined),
          }),
        },
      ],
      otherwise: 'running',
    }),
    running: {
      invoke: { id: 'runSlot', src: 'runSlot', input: ({ context }) => context.order },
      initial: 'awaitingSlot',
      states: {
        awaitingSlot: {
          description: 'The table `granting` of [pipelines](#pipelines) says when.',
          always: { guard: 'pauseWasAsked', target: '#command.done' },
          on: { 'slot.granted': [{ guard: 'isWarm', target: 'warm' }, { target: 'cold' }] },
        },
        warm: {
          entry: {
            type: 'askPool',
            params: ({ context: { order, imageId } }) => ({
              type: 'job',
              job: { attempt: order.tag, snapshot: order.snapshot, imageId },
            }),
          },
          on: {
            'job.done': [
              { guard: and(['isOurJob', 'mustRunCold', 'pauseWasAsked']), target: '#command.done' },
              { guard: and(['isOurJob', 'mustRunCold']), target: 'cold' },
              {
                guard: 'isOurJob',
                target: '#command.ended',
                actions: assign({ outcome: ({ event }) => event.outcome as AttemptOutcome }),
              },
            ],
            'pool.restarted': [
              { guard: 'pauseWasAsked', target: '#command.done' },
              { target: 'warm', reenter: true },
            ],
            pause: { actions: ['notePause', { type: 'askPool', params: { type: 'job.pause' } }] },
          },
        },
        cold: call({
          entry: assign(eased),
          src: 'run',
          input: ({ context: { order, settings } }) => ({ order, settings }),
          deadline: false,
          onDone: { target: '#command.ended', actions: assign({ outcome: ({ event }) => event.output }) },
          onRefused: asOutage,
          whileBackingOff: { always: { guard: 'pauseWasAsked', target: '#command.done' } },
          on: { pause: { actions: ['notePause', relayTo('run')] } },
        }),
      },
    },
    lacking: call({
      description: 'Waits without a run slot for a secret, or for an application that the task uses.',
      always: { guard: 'pauseWasAsked', target: 'done' },
      src: 'checkNeeds',
      input: ({ context }) => context.order,
      onDone: 'running',
      onRefused: asOutage,
    }),
    ended: {
      always: [
        { guard: 'lacksSomething', target: 'lacking', actions: assign({ outcome: PAUSED }) },
        { guard: 'isWorthRemembering', target: 'remembering' },
        { target: 'done' },
      ],
    },
    remembering: call({
      src: 'remember',
      input: ({ context }) => ({ attempt: context.order, result: context.outcome as Result }),
      onDone: 'done',
      otherwise: 'done',
    }),
    done: { type: 'final' },
  },
  output: ({ context }) => context.outcome,
});
