import type { FleetChange, FleetStatus, RolloutStatus } from '../../../actors/ports/fleet-control.ts';
import { someOf } from '../../../machines/fleet/rollouts/decide.ts';
import { type Columns, table } from './output.ts';

const isUnderWay = ({ state }: RolloutStatus): boolean => state === 'active' || state === 'paused';

export const ROLLOUT_COLUMNS: Columns<RolloutStatus> = {
  ROLLOUT: ({ name }) => name,
  REVISION: ({ revision }) => revision,
  STATE: ({ state }) => state,
  PASSED: (rollout) => (isUnderWay(rollout) ? `${rollout.passed.length} of ${rollout.devices}` : ''),
  TRYING: ({ trying }) => someOf(trying),
  REASON: ({ reason }) => reason,
};

/** Where a change makes an application begin or cease to run. */
export function placementView({ starts, stops }: Pick<FleetChange, 'starts' | 'stops'>): string[] {
  return [
    ...(starts ? [`  starts on ${someOf(starts, 50)}`] : []),
    ...(stops ? [`  stops on ${someOf(stops, 50)}`] : []),
  ];
}

export function fleetView({ fleet, revision, key, held, declared, rollouts, devices }: FleetStatus): string {
  const applications = devices.flatMap(({ name: device, applications }) =>
    applications.map((each) => ({ device, ...each })),
  );
  const errors = devices.flatMap(({ name, errors, troubles = [] }) =>
    [...errors, ...troubles.map((each) => `${each.name} is ${each.state}: ${each.reason}`)].map(
      (message) => ({ name, message }),
    ),
  );
  const online = devices.filter((device) => device.online).length;
  const sections = [
    `Fleet ${fleet}, revision ${revision}: ${online} of ${devices.length} devices online${key ? `\nSigned by ${key}` : ''}`,
    held && `Held: ${held}`,
    declared.length > 0 &&
      table(declared, {
        DECLARED: ({ name }) => name,
        KIND: ({ kind, stopped }) => `${kind}${stopped ? ' (stopped)' : ''}`,
        REVISION: (each) => each.revision,
      }),
    rollouts.length > 0 && table(rollouts, ROLLOUT_COLUMNS),
    devices.length > 0 &&
      table(devices, {
        DEVICE: ({ name }) => name,
        'LAST SEEN': ({ lastSeen, online }) =>
          lastSeen ? `${lastSeen.slice(0, 19)}Z${online ? '' : ' (offline)'}` : 'never',
        REVISION: (each) => each.revision,
        LABELS: ({ labels }) =>
          Object.entries(labels)
            .map(([label, value]) => `${label}=${value}`)
            .join(','),
        TASKS: ({ tasks }) => tasks.join(','),
      }),
    applications.length > 0 &&
      table(applications, {
        DEVICE: ({ device }) => device,
        APPLICATION: ({ name }) => name,
        STATE: ({ state }) => state,
        REVISION: (each) => each.revision,
        VERSION: ({ version }) => version,
        RESTARTS: ({ restarts }) => restarts,
        REASON: ({ reason, failure }) => reason || failure,
      }),
    errors.length > 0 && table(errors, { DEVICE: ({ name }) => name, ERROR: ({ message }) => message }),
  ];
  return sections.filter(Boolean).join('\n\n');
}
