/**
 * The root of the tree. It keeps each branch running, and passes what the sources declare on to the others. An
 * event for a branch that is down is dropped: the sources repeat themselves when it is back.
 */
import {
  type AnyActorLogic,
  assertEvent,
  assign,
  enqueueActions,
  type PromiseActorLogic,
  setup,
} from 'xstate';
import type { DesiredEvent } from '../desired/events.ts';
import type { Backoff } from '../kit/backoff.ts';
import { call } from '../kit/call.ts';
import { messageOf } from '../kit/errors.ts';
import type { Notice } from '../kit/events.ts';
import { certain } from '../kit/invariant.ts';
import { isDown, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import { relayTo } from '../kit/tree.ts';

/**
 * In the order in which they start, so that the sources find the others listening. `nats` is the private server, and
 * `switchboard` the one that a `hub` runs for its devices. `registration` reports to a fleet, `remote` answers it, and
 * `registry` reports to Koalja's pipeline agent. All those may be absent.
 */
export const BRANCHES = [
  'nats',
  'switchboard',
  'applications',
  'pipelines',
  'sources',
  'registration',
  'remote',
  'registry',
  'hub',
] as const;
export type BranchName = (typeof BRANCHES)[number];

export interface AgentSettings {
  readonly restartBackoff: Backoff;
  /** A branch that has run this long starts its backoff afresh. */
  readonly stableMs: number;
  /** How long `--rm` waits for the workloads to go. */
  readonly removalDeadlineMs: number;
}

export const defaultAgentSettings: AgentSettings = {
  restartBackoff: { firstMs: 500, longestMs: 60_000 },
  stableMs: 60_000,
  removalDeadlineMs: 120_000,
};

interface AgentInput {
  readonly settings: AgentSettings;
  readonly branches: readonly { readonly id: BranchName; readonly input?: unknown }[];
}

interface AgentContext extends AgentInput, Supervising {
  /** Why workloads that were to be removed may still be there. */
  readonly leftBehind?: string;
}

type AgentMachineEvent =
  DesiredEvent | SupervisionEvent | { readonly type: 'agent.stop'; readonly removeWorkloads: boolean };

export const agentMachine = setup({
  types: {
    context: {} as AgentContext,
    events: {} as AgentMachineEvent,
    input: {} as AgentInput,
    output: {} as { readonly leftBehind: string | undefined },
  },
  actors: {} as Record<BranchName, AnyActorLogic> & { removeEverything: PromiseActorLogic<void> },
  guards: { removesWorkloads: ({ event }) => event.type === 'agent.stop' && event.removeWorkloads },
  actions: {
    report: (_: unknown, _notice: Notice): void => {},
    tellApplications: relayTo('applications'),
    tellPipelines: relayTo('pipelines'),
    startBranches: enqueueActions(({ context, enqueue }) => {
      for (const { id, input } of context.branches) enqueue.spawnChild(id, { id, input });
    }),
    restartBranch: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'child.due');
      const { id, input } = certain(context.branches.find((branch) => branch.id === event.id));
      enqueue.spawnChild(id, { id, input });
      // New sources declare everything unasked.
      if ((id === 'applications' || id === 'pipelines') && !isDown(context, 'sources'))
        enqueue.sendTo('sources', { type: 'desired.resend' });
    }),
  },
  delays: { deadline: ({ context }) => context.settings.removalDeadlineMs },
}).createMachine({
  id: 'agent',
  description: 'The root of the tree. It keeps each branch running, and passes on what the sources declare.',
  context: ({ input }) => ({ ...input, crashes: {} }),
  output: ({ context }) => ({ leftBehind: context.leftBehind }),
  entry: 'startBranches',
  on: {
    'application.declared': { actions: 'tellApplications' },
    'application.withdrawn': { actions: 'tellApplications' },
    'secret.changed': { actions: 'tellApplications' },
    'pipeline.declared': { actions: 'tellPipelines' },
    'pipeline.withdrawn': { actions: 'tellPipelines' },
    'desired.loaded': { actions: ['tellApplications', 'tellPipelines'] },
    ...supervise({
      timing: ({ settings }: AgentContext) => ({
        backoff: settings.restartBackoff,
        stableMs: settings.stableMs,
      }),
      notice: (_, id, reason) => ({
        type: 'agent.branch-failed',
        level: 'error',
        message: `the ${id} branch failed, and will be started again: ${reason}`,
      }),
      onDue: { actions: 'restartBranch' },
    }),
  },
  initial: 'running',
  states: {
    running: {
      on: {
        'agent.stop': [{ guard: 'removesWorkloads', target: 'removingWorkloads' }, { target: 'stopped' }],
      },
    },
    removingWorkloads: call({
      src: 'removeEverything',
      overdue: 'they were not gone by the deadline',
      onDone: 'stopped',
      otherwise: {
        target: 'stopped',
        actions: assign({ leftBehind: ({ event }) => messageOf(event.error) }),
      },
      on: {
        'agent.stop': {
          guard: ({ event }) => !event.removeWorkloads,
          target: 'stopped',
          actions: assign({ leftBehind: 'their removal was interrupted' }),
        },
      },
    }),
    stopped: { type: 'final' },
  },
});
