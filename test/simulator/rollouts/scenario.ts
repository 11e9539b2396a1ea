import { randomFor } from '../random.ts';
import type { Action, Fault, Scenario } from '../scenario.ts';

export const HUB = 'hub';
export const DEVICES = ['ann', 'bob', 'cyd', 'dee', 'eve'];
export const STAGED = 'till';
/** Longer than a device needs to find a crash whose event was lost. */
export const SOAK_MS = 90_000;
export const ROLLOUT_TIMES = {
  stageLookMs: 10_000,
  surveyMs: 60_000,
  silenceMs: 20_000,
  heartbeatMs: 120_000,
  checkMs: 10_000,
};

export const labelsOf = (device: string) => ({
  ring: device === 'cyd' ? 'first' : 'rest',
  side: device < 'c' ? 'left' : 'right',
});

export interface RolloutShape {
  readonly canary: number | { ring: string };
  readonly batch: number | string;
  readonly rollback: boolean;
  /** These read the desired state themselves. */
  readonly unenrolled: readonly string[];
}

export interface Release {
  readonly variant: number;
  readonly crashes: boolean;
  readonly side?: string;
}

export type RolloutAction =
  ({ do: 'release' } & Release) | { do: 'steer'; verb: 'pause' | 'resume' | 'abort' };

export function releaseManifest(
  { canary, batch, rollback, unenrolled }: RolloutShape,
  { variant, crashes, side }: Release,
): string {
  const env = [
    { name: 'RELEASE', value: String(variant) },
    ...(crashes ? [{ name: 'CRASHES', value: 'yes' }] : []),
    ...(unenrolled.length === 0 ? [{ name: 'TOKEN', fromSecret: 'token' }] : []),
  ];
  return JSON.stringify({
    name: STAGED,
    scheduling: side && { selectors: { side } },
    rollout: { canary, batch, soak: `${SOAK_MS}ms` },
    spec: { rollback, containers: [{ name: 'main', image: `till:${variant}`, stopGracePeriod: '1s', env }] },
  });
}

export function rolloutScenario(seed: number, faults: readonly Fault[]): Scenario {
  const random = randomFor(seed, 'scenario');
  const devices = DEVICES.slice(0, random.pick([3, 4, 5]));
  let variant = 0;
  const release = (): Action => ({
    do: 'release',
    variant: ++variant,
    crashes: random.chance(0.4),
    side: random.pick([undefined, undefined, 'left', 'right']),
  });
  const ms = () => random.pick([300, 15_000, 60_000, 200_000]);
  const strike = (): Action => ({
    do: random.pick(['crash', 'crash', 'freeze', 'reboot'] as const),
    afterCalls: random.below(12),
    ms: ms(),
  });
  const outage = (): Action => ({
    do: 'outage',
    of: random.pick(['network', 'network', 'nats', 'engine', 'disk'] as const),
    ms: ms(),
  });
  const steer = (): Action => ({
    do: 'steer',
    verb: random.pick(['pause', 'resume', 'resume', 'abort'] as const),
  });
  const actions = [
    release(),
    ...Array.from({ length: 3 + random.below(7) }, () =>
      random.pick([release, strike, strike, outage, outage, steer])(),
    ),
  ];
  return {
    seed,
    agents: devices.length + 1,
    fleet: false,
    rollouts: {
      canary: random.pick([1, 1, 2, { ring: 'first' }]),
      batch: random.pick([1, 2, '50%', '100%']),
      rollback: random.chance(0.3),
      unenrolled: random.chance(0.4) ? devices.filter(() => random.chance(0.5)) : [],
    },
    steps: actions.map((action) => ({
      ...action,
      afterMs: random.below(random.pick([400, 20_000, 120_000])),
      agent: random.chance(0.35) ? 0 : 1 + random.below(devices.length),
    })),
    faults: faults.filter(() => random.chance(0.6)),
    faultRate: random.pick([0, 0.02, 0.05, 0.15]),
  };
}
