/** One agent's lease, between the bucket and a rival who may do anything that an agent may. */
import { assign } from 'xstate';
import { leaseMachine } from '../../machines/fleet/lease.machine.ts';
import type { LeaseObservation, Stance } from '../../machines/fleet/lease-rules.ts';
import { FLEET_FORMAT, type Lease, type Party } from '../../machines/fleet/records.ts';
import { defaultFleetSettings } from '../../machines/fleet/settings.ts';
import {
  answers,
  charged,
  isCalling,
  isDeadline,
  type Model,
  type Move,
  type Start,
  sends,
  throws,
} from './harness/model.ts';
import { OUTAGE } from './harness/stage.ts';
import { CRASH, planOf, settings } from './plans.ts';

const ME = { id: 'me', name: 'me', load: 1 };
const rival = (load: number): Party => ({ id: 'rival', name: 'rival', load });
const LEASE_LOOKS = 2;

type Budget = Partial<Record<'fault' | 'rival' | 'crash' | 'fence' | 'stance' | 'command', number>>;

export interface World {
  readonly budget: Budget;
  readonly stance: Stance;
  readonly stored: Lease | undefined;
  /** The bucket has been written since our last look. */
  readonly stale: boolean;
  /** What that look showed. */
  readonly seen?: Pick<LeaseObservation, 'lease' | 'stance' | 'fenced' | 'atRest'>;
  /** The waits since the rival was last seen to write, or we last failed to look. */
  readonly waits: number;
  /** Our last write named us as the holder, and we heard that it was stored. */
  readonly granted: boolean;
  readonly fenced: boolean;
  readonly drained: boolean;
  /** Containers of ours may exist. */
  readonly runs: boolean;
}

const leaseOf = (holder: Party, beat: number): Lease => ({ format: FLEET_FORMAT, holder, beat });
const isRivals = (lease?: Lease) => lease?.holder.id === 'rival';

/** `rivalLoad` is that of a rival who holds the lease at the start. */
export function startOf(name: string, stance: Stance, budget: Budget, rivalLoad?: number): Start<World> {
  const stored = rivalLoad === undefined ? undefined : leaseOf(rival(rivalLoad), 0);
  const flags = { stale: false, granted: false, fenced: false, drained: false, runs: true };
  return { name, input: { plan: planOf(), settings }, world: { budget, stance, stored, waits: 0, ...flags } };
}

export const FOR_OTHERS: Start<World> = {
  ...startOf('a task for other agents', 'never', { fault: 1 }),
  input: { plan: planOf({ cache: true }), settings },
};

function looks(_: unknown, { stored: lease, stance, fenced, seen: before, waits }: World): Move<World>[] {
  const isSilent = isRivals(lease) && isRivals(before?.lease) && lease?.beat === before?.lease?.beat;
  return [true, false].map((atRest) => {
    const seen = { lease, stance, fenced, atRest };
    const observation: LeaseObservation = { ...seen, revision: 1, me: ME, stopped: false, news: undefined };
    const change = { seen, stale: false, waits: isSilent ? waits : 0 };
    return answers<World>(atRest ? 'finds the work at rest' : 'finds a run going', observation, change);
  });
}

function writes({ lease }: { lease: Lease }, { stale }: World): Move<World>[] {
  // Only the rival's beats are counted, so that ours make no endless graph.
  const stored = isRivals(lease) ? lease : { ...lease, beat: 0 };
  return [
    throws('meets an outage', OUTAGE),
    ...(stale
      ? [answers<World>('comes second', false)]
      : [
          answers<World>('succeeds', true, { stored, stale: true, granted: !isRivals(lease) }),
          throws<World>('loses its reply', OUTAGE, { stored, stale: true }),
        ]),
  ];
}

export const leaseModel: Omit<Model<World>, 'starts'> = {
  machine: leaseMachine.provide({
    guards: { isForOthers: ({ context }) => context.plan?.spec.cache === true },
    actions: { configure: assign({ times: { ...defaultFleetSettings, lookMs: 1, leaseMs: LEASE_LOOKS } }) },
  }),
  effects: {
    look: looks,
    write: writes,
    abandonRuns: () => [answers('succeeds', undefined, { runs: false })],
    work: (_, world) => [charged(world, 'crash', throws('crashes', CRASH))].filter((move) => !!move),
  },
  events(world, scene) {
    const { stored, budget } = world;
    const rivalWrites = (name: string, lease: Lease) =>
      charged(world, 'rival', { name: `the rival ${name}`, world: { stored: lease, stale: true } });
    const beat = 10 + (budget.rival ?? 0);
    const isWorking = isCalling(scene, 'work');
    return [
      isRivals(stored)
        ? rivalWrites('renews', { ...(stored as Lease), beat })
        : rivalWrites('takes it', leaseOf(rival(0), beat)),
      isRivals(stored) && stored?.heir && rivalWrites('hands it over', leaseOf(ME, 0)),
      stored && !isRivals(stored) && rivalWrites('asks for it', { ...stored, heir: rival(0) }),
      isWorking && charged(world, 'fence', { name: 'the task is fenced', world: { fenced: true } }),
      charged(world, 'stance', { name: 'the spec is outdated', world: { stance: 'never' } }),
      ...['stop', 'start'].map((type) => isWorking && charged(world, 'command', sends(type))),
    ];
  },
  adjust(move, world, { snapshot }) {
    const isFault = isDeadline(move) || ('error' in move && move.error !== CRASH);
    const isBlind = isFault && move.call?.src !== 'abandonRuns' && snapshot.matches('standingBy');
    if (isFault)
      return charged(world, 'fault', isBlind ? { ...move, world: { ...move.world, waits: 0 } } : move);
    const hasWaited = move.timer && snapshot.matches({ standingBy: 'waiting' });
    return hasWaited ? { ...move, world: { waits: Math.min(LEASE_LOOKS, world.waits + 1) } } : move;
  },
  notes: {
    'call work': () => ({ runs: true, granted: false, drained: false }),
    'cancel work': () => ({ fenced: false }),
    'call write': () => ({ granted: false }),
    'send drain': () => ({ drained: true }),
  },
  rules: {
    'work begins only once a lease in our name is stored': {
      'call work': (_, { granted }) => granted,
    },
    "a rival's lease is taken only after it was silent for its whole length, with no outage between": {
      'call write': ({ lease }, { seen, waits }) =>
        isRivals(lease) || !isRivals(seen?.lease) || waits >= LEASE_LOOKS,
    },
    'an agent that may not do the work never takes the lease': {
      'call write': ({ lease }, { seen }, step) =>
        isRivals(lease) || isCalling(step, 'work') || seen?.stance !== 'never',
    },
    "asking leaves the holder's beat alone, so that its silence still shows": {
      'call write': ({ lease }, { seen }) =>
        !isRivals(lease) || !isRivals(seen?.lease) || lease.beat === seen?.lease?.beat,
    },
    'work ends as soon as another holder or the fence is seen': {
      'call write': (_, { seen }, step) =>
        !isCalling(step, 'work') || !(isRivals(seen?.lease) || seen?.fenced),
    },
    'an outage alone never ends the work': {
      'cancel work': (_, { seen, drained }) => isRivals(seen?.lease) || seen?.fenced === true || drained,
    },
    'the lease is handed over only when the work was drained, and has ended': {
      'call write': ({ lease }, { seen, drained }, step) =>
        !isRivals(lease) || isRivals(seen?.lease) || (drained && !!seen?.atRest && !isCalling(step, 'work')),
    },
    'no run is removed under the work': {
      'call abandonRuns': (_, __, step) => !isCalling(step, 'work'),
    },
    'it never rests, unless the task is for others and no run of ours is left': {
      rest: (_, { runs }, { timers, snapshot }) =>
        timers.length > 0 || (snapshot.context.plan.spec.cache && !runs),
    },
  },
  facets: ({ snapshot: { value, context }, world }) => [
    [value, world, context.tidy, context.heir?.id, Math.min(context.silentMs, LEASE_LOOKS)],
  ],
};
