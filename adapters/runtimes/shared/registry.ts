/** Reads a failed pull, for which engines and kubelets give only words. */
import type { ImageRequest } from '../../../actors/ports/runtime.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';

/** The registry gave no verdict on the image, so a copy on the machine may stand in. */
export class OutOfReach extends Unavailable {}

export function registryOf(image: string): string {
  return /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1] ?? 'docker.io';
}

const OUT_OF_REACH =
  /dial tcp|connection re|timeout|timed out|deadline exceeded|no such host|unreachable|RegistryUnavailable|\bEOF\b|too ?many ?requests|pull QPS exceeded|status:? 5\d\d|: 5\d\d [a-z]/i;

/** Whether the registry gave no answer, is broken for now or limits its rate. Anything else is a refusal. */
export function isOutOfReach(image: string, said: string): boolean {
  // The image's name is quoted, and its own words say nothing of the cause.
  const repository = image.replace(/(:[^/@]*)?(@.*)?$/, '').replace(/^[^/]*[.:][^/]*\//, '');
  const wholeName = new RegExp(`(?<![\\w-])${repository.replace(/\W/g, '\\$&')}(?![\\w-])`, 'g');
  return OUT_OF_REACH.test(said.replace(wholeName, 'IMAGE'));
}

/**
 * Whether the name is that of an image built on the machine, as by `docker build -t app`. A name without a slash
 * can only be one of Docker Hub's official images, so if it is none, no registry has a newer one.
 */
export function isLocalName({ image, auth, forced }: ImageRequest, said: string): boolean {
  const isUnknown = /repository does not exist|requested access to the resource is denied/.test(said);
  return !image.includes('/') && !auth && !forced && isUnknown;
}
