/**
 * Publishes one batch of committed snapshots. After a crash it starts over: the logs skip what they have. Parent:
 * the task.
 */
import { assign, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { effect } from '../../kit/effect.ts';
import { prolonged } from '../../kit/outage.ts';
import { type Calling, callDelays, type PipelineSettings } from '../settings.ts';
import type { TaskAddress } from '../values/value.ts';
import { type FinishedSnapshot, sizeOf } from './ledger.ts';

export interface Publication {
  readonly address: TaskAddress;
  /** Committed, and in snapshot order. */
  readonly snapshots: readonly FinishedSnapshot[];
  /** How many of their values are already appended. */
  readonly appended: number;
}

export interface Appended {
  readonly count: number;
  /** Names the full link that kept the next value out. */
  readonly blocked?: string;
}

type Context = Publication & Calling;

function valueCount({ snapshots }: Publication): number {
  return snapshots.reduce(
    (sum, { outcome }) => sum + (outcome.kind === 'succeeded' ? sizeOf(outcome) : 0),
    0,
  );
}

export const publisherMachine = setup({
  types: {
    input: {} as Omit<Publication, 'appended'> & { settings: PipelineSettings },
    context: {} as Context,
    output: {} as { through: number },
  },
  actors: {
    appendValues: effect<Publication, Appended>(),
    setAside: effect<Publication>(),
    reportAbsences: effect<Publication>(),
  },
  guards: {
    valuesRemain: ({ context }) => context.appended < valueCount(context),
    isAwaited: (_: { context: Context }): boolean => false,
    someFailed: ({ context }) =>
      context.snapshots.some(({ outcome }) => outcome.kind === 'failed' || 'aside' in outcome),
  },
  delays: callDelays,
}).createMachine({
  id: 'publisher',
  description: "Appends one batch of committed results to a task's outputs, and sets failed snapshots aside.",
  context: ({ input }) => ({ ...input, appended: 0 }),
  initial: 'choosing',
  states: {
    choosing: {
      always: [
        { guard: 'valuesRemain', target: 'appending' },
        { guard: 'isAwaited', target: 'reportingAbsences' },
        { target: 'appended' },
      ],
    },
    reportingAbsences: call({
      description: 'Tells the tasks that pair or gather of each snapshot that gave no value.',
      src: 'reportAbsences',
      input: ({ context }) => context,
      onDone: 'appended',
      onRefused: asOutage,
    }),
    appended: { always: [{ guard: 'someFailed', target: 'settingAside' }, { target: 'done' }] },
    appending: call({
      src: 'appendValues',
      input: ({ context }) => context,
      onDone: [
        {
          guard: ({ event }) => event.output.count > 0,
          target: 'choosing',
          actions: assign(({ context, event }) => ({
            outage: undefined,
            appended: context.appended + event.output.count,
          })),
        },
        {
          target: 'backpressured',
          actions: assign({
            outage: ({ context, event }) => prolonged(context.outage, 'backpressure', event.output.blocked),
          }),
        },
      ],
      onRefused: asOutage,
    }),
    backpressured: {
      description: 'A link is at its backlog limit.',
      after: { backoff: 'appending' },
    },
    settingAside: call({
      src: 'setAside',
      input: ({ context }) => context,
      onDone: 'done',
      onRefused: asOutage,
    }),
    done: { type: 'final' },
  },
  output: ({ context }) => ({ through: context.snapshots.at(-1)?.number ?? 0 }),
});
