import { byKey, byName, canonicalJson } from '../../kit/sorting.ts';
import type { ApplicationSpec, ContainerSpec, ExecSpec } from '../spec.ts';

export type Sha256 = (text: string) => string;

export interface Identity {
  readonly version: string;
  /** A keyed digest of the values of the secrets that the workloads are given; empty if there are none. */
  readonly secrets: string;
  /** The same for each container or exec that is given any. */
  readonly memberSecrets?: Readonly<Record<string, string>>;
}

export interface SecretUse {
  readonly name: string;
  readonly as: 'Environment' | 'File';
}

export function secretsOfMember({ env, secrets = [] }: ExecSpec & Partial<ContainerSpec>): SecretUse[] {
  return [
    ...env.flatMap((each) =>
      'fromSecret' in each ? { name: each.fromSecret, as: 'Environment' as const } : [],
    ),
    ...secrets.map(({ name }) => ({ name, as: 'File' as const })),
  ];
}

/** The secrets that the workloads are given. */
export function workloadSecrets({ containers, execs }: ApplicationSpec): SecretUse[] {
  return [...containers, ...execs].flatMap(secretsOfMember);
}

/** Registry passwords. The sources turn one that stands in a manifest into a secret too. */
export function loginSecrets({ containers }: ApplicationSpec): SecretUse[] {
  return containers.flatMap(({ auth }) =>
    auth?.fromSecret ? { name: auth.fromSecret, as: 'Environment' } : [],
  );
}

export function secretUses(spec: ApplicationSpec): SecretUse[] {
  return [...workloadSecrets(spec), ...loginSecrets(spec)];
}

/** Tells nothing of the values to anyone without the key. */
export function keyedDigest(values: ReadonlyMap<string, string>, key: string, sha256: Sha256): string {
  if (values.size === 0) return '';
  return sha256(key + sha256(key + canonicalJson([...values].sort(byKey)))).slice(0, 16);
}

/**
 * Covers what shapes the workloads, and so not the description, the scheduling, `rollback` or a login. With no
 * secrets it needs no key, so an agent that lost its state folder still recognises the version.
 */
export function versionOf(spec: ApplicationSpec, secretsDigest: string, sha256: Sha256): string {
  return sha256(versionedText(spec, secretsDigest)).slice(0, 12);
}

export function versionedText(
  { containers, execs, configVersion }: ApplicationSpec,
  secretsDigest: string,
): string {
  const settled = [containers, execs].map((members) =>
    members.map((member) => ({ ...member, auth: undefined, env: member.env.toSorted(byName) })),
  );
  return canonicalJson([settled, configVersion, secretsDigest]);
}
