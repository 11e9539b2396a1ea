import { membersOf } from '../../machines/applications/placement.ts';
import type { ApplicationSpec } from '../../machines/applications/spec.ts';
import {
  type Identity,
  keyedDigest,
  type SecretUse,
  secretsOfMember,
  secretUses,
  versionOf,
  workloadSecrets,
} from '../../machines/applications/version/version.ts';
import { messageOf, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { tracesOf } from '../../machines/kit/secret-encodings.ts';
import type { ApplicationsDeps } from './deps.ts';

export interface Resolved {
  /** Goes into a label, by which the values that a workload was given are recognised later. */
  readonly digest: string;
  bytes(name: string): Uint8Array;
  text(name: string): string;
}

/** The only holder of secret values in this branch. Effects ask it; no chart ever sees what it gives. */
export interface Vault {
  /** Rejects with `Refused`, naming each secret that is missing or of the wrong type. */
  resolve(application: string, uses: readonly SecretUse[]): Promise<Resolved>;
  identify(spec: ApplicationSpec): Promise<Identity>;
  /** Whether `scrub` knows the values behind this digest. */
  knows(application: string, digest: string): boolean;
  scrub(application: string, text: string): string;
  forget(application: string): void;
}

/** Stands for a log that `scrub` cannot vouch for. */
export const WITHHELD = '(log withheld: it may hold the earlier value of a secret)';

/** Sets of values kept for one application: a workload may still run with an earlier one. */
const REMEMBERED_SETS = 1024;

const decoder = new TextDecoder();
const hex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

export function createVault({ secrets, environment, versionKey }: ApplicationsDeps): Vault {
  const sha256 = (text: string): string => environment.sha256(text);
  const traces = new Map<string, Map<string, readonly string[]>>();

  /** Notes these values for `scrub`, and gives their digest. */
  function remember(application: string, values: ReadonlyMap<string, Uint8Array>): string {
    const digest = keyedDigest(
      new Map([...values].map(([name, value]) => [name, hex(value)])),
      versionKey,
      sha256,
    );
    const sets = traces.get(application) ?? new Map<string, readonly string[]>();
    traces.set(application, sets);
    sets.delete(digest);
    sets.set(
      digest,
      [...values.values()].flatMap((value) => tracesOf(decoder.decode(value))),
    );
    for (const oldest of [...sets.keys()].slice(0, -REMEMBERED_SETS)) sets.delete(oldest);
    return digest;
  }

  async function read(application: string, uses: readonly SecretUse[]): Promise<Map<string, Uint8Array>> {
    const values = new Map<string, Uint8Array>();
    const faults = new Set<string>();
    for (const { name, as } of uses) {
      const secret = await secrets.get(name);
      if (!secret) faults.add(`the secret "${name}" is missing`);
      else if (secret.type && secret.type !== as)
        faults.add(`the secret "${name}" has type ${secret.type}, not ${as}`);
      else values.set(name, secret.value);
    }
    if (faults.size === 0) return values;
    remember(application, values);
    throw new Refused([...faults].join('; '));
  }

  return {
    async resolve(application, uses) {
      const values = await read(application, uses);
      const bytes = (name: string): Uint8Array => values.get(name) ?? new Uint8Array();
      return { digest: remember(application, values), bytes, text: (name) => decoder.decode(bytes(name)) };
    },
    async identify(spec) {
      const values = await read(spec.name, secretUses(spec));
      const digestOf = (uses: readonly SecretUse[]): string =>
        remember(spec.name, new Map([...values].filter(([name]) => uses.some((use) => use.name === name))));
      remember(spec.name, values);
      const secrets = digestOf(workloadSecrets(spec));
      const own = membersOf(spec).map((member) => [member.name, digestOf(secretsOfMember(member))] as const);
      const memberSecrets = Object.fromEntries(own.filter(([, digest]) => digest));
      return { version: versionOf(spec, secrets, sha256), secrets, memberSecrets };
    },
    knows: (application, digest) => digest === '' || traces.get(application)?.has(digest) === true,
    scrub: (application, text) =>
      [...new Set([...(traces.get(application)?.values() ?? [])].flat())]
        .sort((a, b) => b.length - a.length)
        .reduce((rest, trace) => rest.replaceAll(trace, '***'), text),
    forget: (application) => void traces.delete(application),
  };
}

/** Runs an effect whose error may quote what it was given. Errors become events, so the cause is dropped too. */
export async function discreetly<T>(vault: Vault, application: string, effect: () => Promise<T>): Promise<T> {
  try {
    return await effect();
  } catch (error) {
    const message = vault.scrub(application, messageOf(error));
    throw error instanceof Refused ? new Refused(message) : new Unavailable(message);
  }
}
