/** What the operator of a fleet does, all of it at the hub. */
import type { Device } from '../device.ts';
import type { Cast } from '../invariants/invariant.ts';
import { FLEET as fleet } from '../scenario.ts';
import { type Release, type RolloutAction, releaseManifest, STAGED as name } from './scenario.ts';

export const FINAL: Release = { variant: 99, crashes: false };

function filesOf({ world }: Cast, release: Release) {
  return [{ file: `/${name}.yaml`, bytes: Buffer.from(releaseManifest(world.scenario.rollouts!, release)) }];
}

export async function enrolAll({ world, devices, user }: Cast): Promise<void> {
  const [hub, ...others] = devices as [Device, ...Device[]];
  hub.boot();
  await user.insist('secret', hub, (control) =>
    control.fleetSetSecret({ fleet, name: 'token', value: Buffer.from('t') }),
  );
  for (const device of others) {
    if (!world.scenario.rollouts?.unenrolled.includes(device.name))
      device.invitation = await hub.agent?.control.fleetEnrol({ fleet, device: device.name });
    device.boot();
  }
  await world.clock.sleep(2000);
}

export function operate(cast: Cast, action: RolloutAction): Promise<unknown> {
  return cast.user.attempt(action.do, cast.devices[0], (control) =>
    action.do === 'steer'
      ? control.fleetRollout({ fleet, name, verb: action.verb })
      : control.fleetApply({ fleet, files: filesOf(cast, action) }),
  );
}

export function releaseFinal(cast: Cast): Promise<void> {
  return cast.user.insist('the last release', cast.devices[0], (control) =>
    control.fleetApply({ fleet, files: filesOf(cast, FINAL) }),
  );
}
