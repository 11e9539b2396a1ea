import type { ContainerSpec } from '../applications/spec.ts';
import type { Manifest } from './identity.ts';

/** No user's secret can have such a name, since theirs hold no colon. */
const PREFIX = 'registry:';

export const isPasswordName = (name: string): boolean => name.startsWith(PREFIX);

const secretName = (application: string, container: ContainerSpec): string =>
  `${PREFIX}${application}/${container.name}`;

/** The registry passwords written in a manifest, by the names under which they serve as secrets. */
export function passwordsOf(spec: Manifest): Record<string, string> {
  if (spec.kind !== 'Application') return {};
  return Object.fromEntries(
    spec.containers.flatMap((container) =>
      container.auth?.password === undefined
        ? []
        : [[secretName(spec.name, container), container.auth.password]],
    ),
  );
}

/** The spec as it may be shown or sent in an event: each password is replaced by the name of its secret. */
export function withoutPasswords<Spec extends Manifest>(spec: Spec): Spec {
  if (spec.kind !== 'Application') return spec;
  const containers = spec.containers.map((container) => {
    const { password, ...auth } = container.auth ?? {};
    if (password === undefined) return container;
    return { ...container, auth: { ...auth, fromSecret: secretName(spec.name, container) } };
  });
  return { ...spec, containers };
}
