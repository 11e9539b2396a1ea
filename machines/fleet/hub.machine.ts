/** A fleet's hub: answers the enrolled devices, and keeps an actor for each rollout that is under way. Parent: the agent. */
import { assign, enqueueActions, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { activity, effect, outputIn } from '../kit/effect.ts';
import type { Notice } from '../kit/events.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';
import { dismissed, isDown, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import { childrenOf } from '../kit/tree.ts';
import { type RolloutId, type RolloutInput, rolloutMachine } from './rollouts/rollout.machine.ts';
import type { FleetSettings } from './settings.ts';

export interface HubInput {
  readonly fleet: string;
  readonly times: Pick<FleetSettings, 'surveyMs' | 'hubCallMs'>;
}

export interface HubContext extends HubInput, Supervising {
  /** The desired state may have changed since the last survey began. */
  readonly stirred: boolean;
  readonly outage?: Outage;
}

const RETRY = { firstMs: 500, longestMs: 10_000 };
const PREFIX = 'rollout:';

export const rolloutId = ({ key, stamp }: RolloutId): string =>
  `${PREFIX}${key.replace(/^.*\//, '')}@${stamp}`;

export const hubMachine = setup({
  types: {
    input: {} as HubInput,
    context: {} as HubContext,
    events: {} as { type: 'hub.stirred' } | SupervisionEvent,
  },
  actors: {
    rollout: rolloutMachine,
    /** Loads the key and the enrolments, and marks the desired state as one that has a hub. */
    open: effect<undefined>(),
    serve: activity<undefined>(),
    /** Tells the devices that have news, and gives the rollouts that are under way. */
    survey: effect<undefined, readonly RolloutInput[] | 'held'>(),
  },
  actions: {
    report: (_, _notice: Notice) => {},
    driveRollouts: enqueueActions(({ context, event, enqueue, self }) => {
      const wanted = new Map(
        outputIn<readonly RolloutInput[]>(event).map((input) => [rolloutId(input), input]),
      );
      const driven = Object.keys(childrenOf(self)).filter((id) => id.startsWith(PREFIX));
      for (const id of driven) if (!wanted.has(id)) enqueue.stopChild(id);
      for (const [id, input] of wanted)
        if (!driven.includes(id) && !isDown(context, id)) enqueue.spawnChild('rollout', { id, input });
      enqueue.assign({
        crashes: dismissed(context, ...Object.keys(context.crashes).filter((id) => !wanted.has(id))),
      });
    }),
    stir: assign({ stirred: true }),
  },
  guards: { stirred: ({ context }) => context.stirred, restored: ({ event }) => outputIn(event) === 'held' },
  delays: {
    survey: ({ context }) => context.times.surveyMs,
    deadline: ({ context }) => context.times.hubCallMs,
    backoff: ({ context }) => waitAfter(context.outage, RETRY),
  },
}).createMachine({
  id: 'hub',
  description: "Answers a fleet's enrolled devices, and drives its rollouts.",
  context: ({ input }) => ({ ...input, stirred: false, crashes: {} }),
  initial: 'opening',
  states: {
    opening: call({
      src: 'open',
      onDone: 'serving',
      onRefused: asOutage,
      whileBackingOff: {
        entry: {
          type: 'report',
          params: ({ context: { fleet, outage } }) => ({
            type: 'fleet.unserved',
            level: outage?.isNew ? 'error' : 'debug',
            message: `the hub of ${fleet} cannot begin, and will try again: ${outage?.reason}`,
          }),
        },
      },
    }),
    serving: {
      invoke: { id: 'serve', src: 'serve' },
      on: {
        'hub.stirred': { actions: 'stir' },
        ...supervise({
          timing: () => ({ backoff: RETRY, stableMs: RETRY.longestMs }),
          only: (_: HubContext, id) => id.startsWith(PREFIX),
          notice: (_, id, reason) => ({
            type: 'actor.crashed',
            level: 'error',
            message: `${id} failed, and will be started again: ${reason}`,
          }),
          onDue: { actions: 'stir' },
        }),
      },
      initial: 'surveying',
      states: {
        surveying: call({
          entry: assign({ stirred: false }),
          src: 'survey',
          onDone: [
            { guard: 'restored', target: 'held' },
            { target: 'resting', actions: 'driveRollouts' },
          ],
          onRefused: asOutage,
        }),
        held: {
          description: 'Restored from a backup: devices get nothing until the operator resumes it.',
          after: { survey: 'surveying' },
        },
        resting: { always: { guard: 'stirred', target: 'surveying' }, after: { survey: 'surveying' } },
      },
    },
  },
});
