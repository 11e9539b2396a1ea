/** What an update leaves alone. */
import { DEVICE_ADDRESS } from '../../desired/catalog.ts';
import { canonicalJson } from '../../kit/sorting.ts';
import { hasOwnNetwork, membersOf } from '../placement.ts';
import type { ApplicationSpec } from '../spec.ts';
import type { Pin, Release } from './record.ts';

/** By name, all that goes into each workload but its image and the values of its secrets. */
function shapesOf(spec: ApplicationSpec): Map<string, string> {
  const isShared = hasOwnNetwork(spec);
  return new Map(
    membersOf(spec).map((member) => {
      // A new address from DHCP is no reason to replace what merely inherits it.
      const env = Object.fromEntries(
        member.env.flatMap((each) => (each.name === DEVICE_ADDRESS ? [] : [[each.name, each]])),
      );
      const network = 'networkMode' in member && member.networkMode === 'bridge' && isShared;
      const own = { ...member, env, auth: undefined, build: undefined, dependsOn: undefined };
      return [member.name, canonicalJson([own, network, spec.configVersion])];
    }),
  );
}

/** The containers and execs that both declare alike. */
function unchangedIn(before: ApplicationSpec, after: ApplicationSpec): Set<string> {
  const earlier = shapesOf(before);
  return new Set([...shapesOf(after)].flatMap(([name, shape]) => (earlier.get(name) === shape ? name : [])));
}

/** A container that did not change keeps its image, wherever its tag has moved. */
export function pinsKept(before: Release | undefined, after: ApplicationSpec): Pin[] {
  if (!before) return [];
  const unchanged = unchangedIn(before.spec, after);
  return before.pins.filter(({ container }) => unchanged.has(container));
}

/** Those of the `sound` members of one version that may run on in the other. */
export function survivors(before: Release, after: Release, sound: readonly string[]): Set<string> {
  const unchanged = unchangedIn(before.spec, after.spec);
  const imageOf = ({ pins }: Release, name: string): string | undefined =>
    pins.find(({ container }) => container === name)?.imageId;
  const kept = new Set(
    sound.filter((name) => unchanged.has(name) && imageOf(before, name) === imageOf(after, name)),
  );
  for (let size = -1; size !== kept.size; ) {
    size = kept.size;
    for (const { name, job, dependsOn = [] } of membersOf(after.spec))
      if (job || dependsOn.some((other) => other.restart && !kept.has(other.name))) kept.delete(name);
  }
  return kept;
}
