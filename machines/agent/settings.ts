import { Refused } from '../kit/errors.ts';

export type Overrides<T> = {
  readonly [Key in keyof T]?: T[Key] extends readonly unknown[]
    ? T[Key]
    : T[Key] extends object
      ? Overrides<T[Key]>
      : T[Key];
};

/** A longer timer fires at once. */
const LONGEST_MS = 2 ** 31 - 1;

/** The defaults with `given` laid over them. Refuses, by its path, whatever has not the shape of the defaults. */
export function overridden<T>(defaults: T, given: unknown, path = 'settings'): T {
  if (given === undefined) return defaults;
  if (typeof defaults === 'number') {
    const most = path.endsWith('Ms') && defaults <= LONGEST_MS ? LONGEST_MS : Number.MAX_SAFE_INTEGER;
    if (typeof given === 'number' && given >= 0 && given <= most) return given as T;
    throw new Refused(`${path} must be a number from 0 to ${most}`);
  }
  if (Array.isArray(defaults)) {
    if (!Array.isArray(given)) throw new Refused(`${path} must be a list`);
    return given.map((item, index): unknown => overridden(defaults[0], item, `${path}[${index}]`)) as T;
  }
  if (!isObject(defaults)) {
    if (typeof given === typeof defaults) return given as T;
    throw new Refused(`${path} must be a ${typeof defaults}`);
  }
  if (!isObject(given)) throw new Refused(`${path} must be an object`);
  const known = Object.keys(defaults);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new Refused(`${path} has no "${unknown}"; it has ${known.join(', ')}`);
  return Object.fromEntries(
    known.map((key) => [key, overridden(defaults[key], given[key], `${path}.${key}`)]),
  ) as T;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
