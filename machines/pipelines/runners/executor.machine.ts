/**
 * One launch of a long-lived executor: a `Custom` container, or a built-in source. It ends only when its container
 * is gone. Parent: the task.
 */
import { assign, sendParent, setup } from 'xstate';
import { backoffMs } from '../../kit/backoff.ts';
import { asOutage, call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { certain } from '../../kit/invariant.ts';
import { eased } from '../../kit/outage.ts';
import type { TaskPlan } from '../plan.ts';
import { type Calling, callDelays, type PipelineSettings, retryBackoff } from '../settings.ts';
import { failureOf } from '../snapshot/failures.ts';
import type { Outcome } from '../task/ledger.ts';
import type { RunOrder } from './attempt.ts';
import { runnerOf } from './index.ts';
import { runMachine } from './run.machine.ts';

export interface ExecutorInput {
  readonly plan: TaskPlan;
  readonly tag: string;
  /** Launches in a row that ended without getting anywhere. */
  readonly shortLaunches: number;
  readonly settings: PipelineSettings;
}

export interface ExecutorContext extends ExecutorInput, Calling {
  readonly outcome: Outcome;
}

export const executorMachine = setup({
  types: {
    input: {} as ExecutorInput,
    context: {} as ExecutorContext,
    events: {} as { type: 'end' },
    output: {} as Outcome,
  },
  actors: { run: runMachine, source: effect<{ order: RunOrder }>(), endRun: effect<RunOrder>() },
  guards: { mustWait: ({ context }) => context.shortLaunches > 0 },
  actions: { reportStable: sendParent({ type: 'executor.stable' }) },
  delays: {
    ...callDelays,
    relaunchBackoff: ({ context }) => backoffMs(retryBackoff(context.settings), context.shortLaunches),
    stableRun: ({ context }) => context.settings.stableRunMs,
  },
}).createMachine({
  id: 'executor',
  description: 'One launch of a `Custom` container or a built-in source.',
  context: ({ input }) => ({ ...input, outcome: { kind: 'replaced' } }),
  initial: 'starting',
  states: {
    starting: { always: [{ guard: 'mustWait', target: 'backingOff' }, { target: 'live' }] },
    backingOff: { after: { relaunchBackoff: 'live' }, on: { end: 'done' } },
    live: call({
      entry: assign(eased),
      id: 'launch',
      choose: ({ plan, tag, settings }) => ({
        src: certain(runnerOf(plan).executor),
        input: { order: { plan, tag }, settings },
      }),
      deadline: false,
      onDone: {
        target: 'done',
        actions: assign({
          outcome: ({ context, event }) => (event.output as Outcome | undefined) ?? context.outcome,
        }),
      },
      onRefused: { target: 'done', actions: assign({ outcome: failureOf }) },
      after: { stableRun: { actions: 'reportStable' } },
      on: { end: 'ending' },
    }),
    ending: call({
      src: 'endRun',
      input: ({ context: { plan, tag } }) => ({ plan, tag }),
      onDone: 'done',
      onRefused: asOutage,
    }),
    done: { type: 'final' },
  },
  output: ({ context }) => context.outcome,
});
