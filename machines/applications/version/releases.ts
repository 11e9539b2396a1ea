/** A version names one manifest with one set of images. These rules keep it so when a tag moves. */

import type { ApplicationSpec, ContainerSpec } from '../spec.ts';
import type { ApplicationRecord, PastRelease, Pin, Release } from './record.ts';

const REMEMBERED = 32;
/** A record is written whole at each change, so few versions keep their manifests. */
const RETURNABLE = 10;

/** The manifest's own version. With other images than it first had, it runs as `VERSION-2`, `VERSION-3`, … */
export function declaredAs(release: { readonly version: string } | undefined): string | undefined {
  return release?.version.split('-')[0];
}

/** Whether each change to the container asks the registry what the tag names now. */
export function followsTag({ image, forcePull, pull }: ContainerSpec): boolean {
  return forcePull || (pull === undefined && image.endsWith(':latest'));
}

/** The record's past, with its current version as the newest entry. */
export function pastWithCurrent(
  { current, proven, past = [] }: ApplicationRecord,
  outcome: PastRelease['outcome'],
): readonly PastRelease[] {
  if (!current) return past;
  const entry = {
    ...current,
    outcome,
    proven,
    pins: current.pins.map(({ container, imageId, digest }) => ({ container, imageId, digest })),
    // A stand-in is not what the manifest asked for, so it is nothing to return to.
    good: outcome === 'superseded' && current.pins.every(({ caveat }) => caveat?.kind !== 'standIn'),
  };
  return [entry, ...past.filter(({ version }) => version !== current.version)]
    .slice(0, REMEMBERED)
    .map((each, index) => (index < RETURNABLE ? each : { ...each, spec: undefined }));
}

/** The release that this manifest had when it last ran well, if it ever did. */
export function earlierRelease(
  { fallback, past = [] }: ApplicationRecord,
  spec: ApplicationSpec,
  declared: string,
): Release | undefined {
  const earlier =
    declaredAs(fallback) === declared
      ? fallback
      : past.find((each) => each.good && declaredAs(each) === declared);
  if (!earlier) return undefined;
  const pins = earlier.pins.map((pin): Pin => {
    const container = spec.containers.find(({ name }) => name === pin.container);
    if (pin.caveat || !container || !followsTag(container)) return pin;
    const reason = `this version ran before, so ${container.name} runs the image that ${container.image} named then`;
    return { ...pin, caveat: { kind: 'earlier', reason } };
  });
  return { version: earlier.version, spec, pins };
}

/** Gives a fetched release the version that its images had before, or one that no other images have had. */
export function named({ current, fallback, past = [] }: ApplicationRecord, release: Release): Release {
  const declared = declaredAs(release);
  const namesakes = [current, fallback, ...past].flatMap((each) =>
    each && declaredAs(each) === declared ? each : [],
  );
  if (namesakes.length === 0) return release;
  const same = namesakes.find(({ pins }) =>
    pins.every(({ imageId }, index) => imageId === release.pins[index]?.imageId),
  );
  const last = Math.max(...namesakes.map(({ version }) => Number(version.split('-')[1] ?? 1)));
  return { ...release, version: same?.version ?? `${declared}-${last + 1}` };
}
