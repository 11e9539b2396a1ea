/** What needs attention in a fleet, for `why`, the fleet's page and the support bundle alike. */
import type { Explanation } from './control.ts';
import type { DeviceStatus, FleetStatus, RolloutStatus } from './fleet-control.ts';

export interface FleetTrouble extends Explanation {
  readonly application?: string;
  readonly device?: string;
}

function ofRollout(
  fleet: string,
  { name, revision, state, reason, passed, devices }: RolloutStatus,
): FleetTrouble[] {
  const about = { name, application: name };
  if (state === 'failed')
    return [
      {
        ...about,
        state: 'failed',
        reason: `revision ${revision} was taken back: ${reason}`,
        advice: `\`troupe logs --fleet ${fleet} --device DEVICE --previous ${name}\` shows what it printed there. Mend it, and apply it again.`,
      },
    ];
  if (state !== 'active' && state !== 'paused') return [];
  const advice = `\`troupe rollout ${state === 'paused' ? 'resume' : 'abort'} --fleet ${fleet} ${name}\` ${state === 'paused' ? 'goes on' : 'takes it back'}.`;
  const progress = `revision ${revision} has passed on ${passed.length} of ${devices} devices; ${reason}`;
  return [{ ...about, state: state === 'paused' ? 'paused' : 'rolling out', reason: progress, advice }];
}

function ofDevice(
  fleet: string,
  { name: device, online, lastSeen, errors, applications, troubles = [] }: DeviceStatus,
): FleetTrouble[] {
  if (!online) {
    const reason = lastSeen
      ? `it was last seen at ${lastSeen.slice(0, 19)}Z`
      : 'it is enrolled, and has never reported';
    return [{ name: device, device, state: 'offline', reason }];
  }
  const troubled = applications.flatMap(({ name, state, reason, failure }): FleetTrouble[] => {
    if (failure === undefined && state !== 'failed' && state !== 'unknown') return [];
    const advice = `\`troupe why --fleet ${fleet} --device ${device} ${name}\` says more.`;
    return [
      {
        name: `${name} on ${device}`,
        application: name,
        device,
        state: state === 'running' ? 'failed' : state,
        reason: failure ?? reason,
        advice,
      },
    ];
  });
  const tasks = troubles.map(({ name, state, reason }) => ({
    name: `${name} on ${device}`,
    device,
    state,
    reason,
    advice: `\`troupe why --fleet ${fleet} --device ${device} ${name}\` says more.`,
  }));
  return [
    ...troubled,
    ...tasks,
    ...errors.map((reason) => ({ name: device, device, state: 'invalid', reason })),
  ];
}

/** Rollouts first, and devices that are merely offline last. */
export function fleetTroubles({ fleet, held, rollouts, devices }: FleetStatus): FleetTrouble[] {
  const advice = 'First repeat what was done since the backup: applies, secrets, labels and revocations.';
  return [
    ...(held ? [{ name: fleet, state: 'held', reason: held, advice }] : []),
    ...rollouts.flatMap((rollout) => ofRollout(fleet, rollout)),
    ...devices
      .toSorted((a, b) => Number(b.online) - Number(a.online))
      .flatMap((device) => ofDevice(fleet, device)),
  ];
}
