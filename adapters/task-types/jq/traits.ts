/** From what the options `keys` and `time` gave for a result to its traits. */
import type { ValueTraits } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import type { Keys } from '../../../machines/pipelines/values/value.ts';
import type { JqOutput } from './program.ts';

/** As seconds this is in the year 5138, and as milliseconds in 1973. */
const FIRST_MILLISECOND = 1e11;
const LATEST_MS = Date.UTC(2200, 0);

function shown(given: unknown): string {
  return JSON.stringify(given).slice(0, 80);
}

function single(option: string, given: readonly unknown[]): unknown {
  if (given.length === 1) return given[0];
  throw new Refused(`the option "${option}" must give one answer for each result, and gave ${given.length}`);
}

function keysFrom(given: unknown): Keys {
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    throw new Refused(
      `the option "keys" must give an object, such as {sensor: .id}, and gave ${shown(given)}`,
    );
  const entries = Object.entries(given).map(([key, text]: [string, unknown]) => {
    if (typeof text === 'string' || typeof text === 'boolean') return [key, String(text)] as const;
    throw new Refused(`the key ${shown(key)} must be text or a number, and is ${shown(text)}`);
  });
  return Object.fromEntries(entries);
}

function timeFrom(given: unknown): string {
  // Fewer digits are more likely a date, as 20260301 is.
  const count = typeof given === 'string' && /^\d{9,}(\.\d+)?$/.test(given) ? Number(given) : given;
  if (typeof count === 'string') return count;
  if (typeof count !== 'number')
    throw new Refused(`the option "time" must give a time, and gave ${shown(given)}`);
  // Rounding up could cross into the next window, and 1.001 * 1000 is just below 1001.
  const ms = Math.floor(count < FIRST_MILLISECOND ? Math.round(count * 1e6) / 1000 : count);
  if (ms >= 0 && ms < LATEST_MS) return new Date(ms).toISOString();
  throw new Refused(`the time ${shown(given)} is neither seconds nor milliseconds since 1970`);
}

export function traitsIn({ keys, time }: JqOutput): ValueTraits {
  if (keys === undefined && time === undefined) return {};
  return checkedTraits({
    keys: keys && keysFrom(single('keys', keys)),
    time: time && timeFrom(single('time', time)),
  });
}

/** For results that become one value: the keys on which they agree, and the latest time. */
export function sharedTraits(first: ValueTraits, second: ValueTraits): ValueTraits {
  const keys = Object.entries(first.keys ?? {}).filter(([key, text]) => own(second.keys ?? {}, key) === text);
  return {
    keys: Object.fromEntries(keys),
    time: (second.time ?? '') > (first.time ?? '') ? second.time : first.time,
  };
}
