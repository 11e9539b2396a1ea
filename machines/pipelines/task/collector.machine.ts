/**
 * Garbage collection: removes the containers and folders of runs whose outcome is in the journal. Parent: the task.
 */
import { assign, sendParent, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { eased } from '../../kit/outage.ts';
import type { TaskPlan } from '../plan.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import { type Ledger, liveTags } from './ledger.ts';

/** A run that is over. Its folders always go. */
export interface Disposal {
  readonly tag: string;
  readonly keepContainer: boolean;
}

/** The collector lists what exists, and the task, which knows what is live by then, says what goes. */
export interface CollectorReport {
  readonly type: 'collector.found';
  readonly tags: readonly string[];
}

/** What of these runs the ledger no longer needs. */
export function disposalsOf(tags: readonly string[], ledger: Ledger): Disposal[] {
  const live = new Set(liveTags(ledger));
  return tags
    .filter((tag) => !live.has(tag))
    .map((tag) => ({ tag, keepContainer: ledger.failedRuns.includes(tag) }));
}

/** The runs that one journal entry ended, or pushed out of the kept failures. */
export function disposalsBetween(before: Ledger, after: Ledger): Disposal[] {
  const dropped = before.failedRuns.filter((tag) => !after.failedRuns.includes(tag));
  return disposalsOf([...liveTags(before), ...dropped], after);
}

export interface CollectorInput {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
}

export interface CollectorContext extends CollectorInput, Calling {
  readonly waiting: readonly Disposal[];
  readonly inHand: readonly Disposal[];
  /** A create that was given up on, by this agent or an earlier one, may yet leave a container. */
  readonly mayHaveStrays: boolean;
}

export const collectorMachine = setup({
  types: {
    input: {} as CollectorInput,
    context: {} as CollectorContext,
    events: {} as { type: 'dispose'; disposals: readonly Disposal[] },
  },
  actors: {
    listRuns: effect<TaskPlan, string[]>(),
    disposeOfRuns: effect<{ plan: TaskPlan; disposals: readonly Disposal[] }>(),
  },
  guards: {
    hasWork: ({ context }) => context.waiting.length > 0,
    mayHaveStrays: ({ context }) => context.mayHaveStrays,
  },
  delays: callDelays,
}).createMachine({
  id: 'collector',
  description: 'Removes the containers and folders of runs that are over.',
  context: ({ input }) => ({
    ...input,
    waiting: [],
    inHand: [],
    mayHaveStrays: input.plan.spec.executor !== undefined,
  }),
  on: {
    dispose: {
      actions: assign({ waiting: ({ context, event }) => [...context.waiting, ...event.disposals] }),
    },
  },
  initial: 'listing',
  states: {
    listing: call({
      src: 'listRuns',
      input: ({ context }) => context.plan,
      onDone: {
        target: 'idle',
        actions: [
          assign(eased),
          sendParent(({ event }) => ({ type: 'collector.found', tags: event.output })),
        ],
      },
      onRefused: asOutage,
    }),
    idle: {
      always: [
        { guard: 'hasWork', target: 'removing' },
        { guard: 'mayHaveStrays', target: 'awaitingStrays' },
      ],
    },
    awaitingStrays: {
      description: 'Lists once more when no call can be on its way any longer.',
      always: { guard: 'hasWork', target: 'removing' },
      after: { deadline: { target: 'listing', actions: assign({ mayHaveStrays: false }) } },
    },
    removing: call({
      description: 'After a failure, the next listing finds again whatever is left.',
      entry: assign(({ context }) => ({
        inHand: context.waiting,
        waiting: [],
        mayHaveStrays: context.mayHaveStrays || context.waiting.some(({ keepContainer }) => !keepContainer),
      })),
      src: 'disposeOfRuns',
      input: ({ context }) => ({ plan: context.plan, disposals: context.inHand }),
      onDone: { target: 'idle', actions: assign({ inHand: [] }) },
      onRefused: asOutage,
      retryFrom: '#collector.listing',
      whileBackingOff: { entry: assign({ waiting: [], inHand: [] }) },
    }),
  },
});
