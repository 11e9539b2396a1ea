/** What an apply would change in a manifest. */
import { membersOf } from '../applications/placement.ts';
import type { ApplicationSpec } from '../applications/spec.ts';
import { survivors } from '../applications/version/carrying.ts';
import { versionedText } from '../applications/version/version.ts';
import type { Manifest } from './identity.ts';
import { passwordsOf, withoutPasswords } from './passwords.ts';

export interface Difference {
  /** In the normalised manifest, such as `containers.web.image`. */
  readonly field: string;
  readonly from?: unknown;
  readonly to?: unknown;
}

export interface Comparison {
  readonly differences: readonly Difference[];
  /** The containers and execs that would be removed or made anew. */
  readonly replaces: readonly string[];
}

/** A map, or a list whose items have names. */
function partsOf(value: unknown): Map<string, unknown> | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (!Array.isArray(value)) return new Map(Object.entries(value));
  const named = new Map(value.map((item: { name?: unknown } | null) => [item?.name, item]));
  const isNamed = named.size === value.length && [...named.keys()].every((name) => typeof name === 'string');
  return isNamed ? (named as Map<string, unknown>) : undefined;
}

function between(from: unknown, to: unknown, path: readonly string[]): Difference[] {
  if (JSON.stringify(from) === JSON.stringify(to)) return [];
  const [before, after] = [partsOf(from), partsOf(to)];
  if (!before || !after) return [{ field: path.join('.'), from, to }];
  const keys = new Set([...before.keys(), ...after.keys()]);
  return [...keys].flatMap((key) => between(before.get(key), after.get(key), [...path, key]));
}

function replaced(before: ApplicationSpec, after: ApplicationSpec): string[] {
  const [was, is] = [before, after].map((spec) => versionedText(spec, ''));
  const names = membersOf(before).map(({ name }) => name);
  const release = (spec: ApplicationSpec): Parameters<typeof survivors>[0] => ({
    version: '',
    spec,
    pins: [],
  });
  const kept = survivors(release(before), release(after), names);
  return was === is ? [] : names.filter((name) => !kept.has(name));
}

/** Env files hold passwords, and a diff ends up in the logs of CI. */
const SENSITIVE = /pass|pwd?\b|secret|token|key|credential|auth|salt/i;
const MASK = '***';

function hidden(value: unknown, name: string): unknown {
  if (typeof value === 'string')
    return SENSITIVE.test(name) ? MASK : value.replace(/(:\/\/[^\s/@:]*:)[^\s/@]+@/g, `$1${MASK}@`);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => hidden(item, name));
  const label = String((value as { name?: string }).name);
  return Object.fromEntries(
    Object.entries(value).map(([key, part]) => [key, hidden(part, nameOf(key, label))]),
  );
}

/** A variable's value goes by the variable's name. A secret's name is no secret. */
function nameOf(key: string, owner: string): string {
  if (key === 'value') return owner;
  return key === 'fromSecret' ? '' : key === 'base64' || key === 'contents' ? 'secret' : key;
}

function masked({ field, from, to }: Difference): Difference {
  const [key = '', owner = ''] = field.split('.').reverse();
  return { field, from: hidden(from, nameOf(key, owner)), to: hidden(to, nameOf(key, owner)) };
}

/** A password that changed is told of, and not shown. */
export function compare(before: Manifest, after: Manifest): Comparison {
  const [was, is] = [passwordsOf(before), passwordsOf(after)];
  const passwords = Object.keys(is).filter((name) => name in was && was[name] !== is[name]);
  return {
    differences: [
      ...between(withoutPasswords(before), withoutPasswords(after), []).map(masked),
      ...passwords.map((name) => ({ field: name.replace(/^.*\/\//, 'secrets.'), from: MASK, to: MASK })),
    ],
    replaces: before.kind === 'Application' && after.kind === 'Application' ? replaced(before, after) : [],
  };
}
