/** Where a service's image comes from. */
import { isAbsolute } from 'node:path';
import type { ContainerSpec, ImageBuild } from '../../../machines/applications/spec.ts';
import { stated } from '../fields.ts';
import { BAD_IMAGE, isImageName, withTag } from '../image.ts';
import type { ServiceAtHand } from './service.ts';

const POLICIES = ['missing', 'if_not_present', 'always', 'never', 'build'];

function buildOf({ service: { build }, path, report }: ServiceAtHand): ImageBuild | undefined {
  if (!build) return undefined;
  const { context, dockerfile, target, args = {}, labels, network, no_cache: noCache, pull } = build;
  if (!isAbsolute(context))
    return report.error(
      [...path, 'build'],
      'Troupe builds only from a folder; clone the repository, and name that',
    );
  const variables = Object.fromEntries(
    Object.entries(args).flatMap(([name, value]) => (value === null ? [] : [[name, value] as const])),
  );
  return { context, ...stated({ dockerfile, target, variables, labels, network, noCache, pull }) };
}

export function imageOf(
  at: ServiceAtHand,
): Pick<ContainerSpec, 'image' | 'forcePull' | 'pull' | 'build' | 'platform'> {
  const { project, name, service, path, report } = at;
  const { image = `${project.name}-${name}`, pull_policy: policy = 'missing', platform } = service;
  if (!isImageName(image)) report.error([...path, 'image'], BAD_IMAGE);
  if (!POLICIES.includes(policy))
    report.error(
      [...path, 'pull_policy'],
      `Troupe cannot honour "${policy}"; for newer images, run "troupe update"`,
    );
  // Compose pulls such an image, and builds it only when told to.
  const build = policy === 'always' && service.image ? undefined : buildOf(at);
  return {
    image: withTag(image),
    forcePull: policy === (build ? 'build' : 'always'),
    pull: policy === 'never' && !build ? 'never' : 'ifAbsent',
    build,
    platform,
  };
}
