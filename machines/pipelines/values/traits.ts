/** A value's name, keys and time: their limits, and what a result inherits of them. */
import { Refused } from '../../kit/errors.ts';
import { own } from '../../kit/own.ts';
import type { TaskSpec } from '../spec.ts';
import type { SnapshotContents, Keys, TimeWindow, Traits, ValueRef } from './value.ts';

const MOST_KEYS = 32;
const LONGEST_TEXT = 1024;

/** A key's name is also part of a variable's name, and of a template's field. */
export const KEY_NAME = /^[A-Za-z]\w{0,62}$/;
export const KEY_NAME_RULE = 'must start with a letter, and hold up to 63 ASCII letters, digits and "_"';

function checkText(text: unknown, what: string): void {
  if (typeof text !== 'string') throw new Refused(`${what} must be text`);
  if (text.length > LONGEST_TEXT) throw new Refused(`${what} is longer than ${LONGEST_TEXT} characters`);
  if (text.includes('\0')) throw new Refused(`${what} holds a NUL character`);
}

function checkedTime(time: string): string {
  const isWhole = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i.test(time);
  // `Date` would take 30 February for a day in March.
  const day = isWhole ? new Date(time.slice(0, 10)).getUTCDate() : undefined;
  if (day === Number(time.slice(8, 10)) && !Number.isNaN(Date.parse(time)))
    return new Date(time).toISOString();
  throw new Refused(
    `the time ${JSON.stringify(time.slice(0, 40))} must be a date and time with its zone, such as 2026-03-01T12:00:00Z`,
  );
}

/** Traits from outside, as they are stored. Refuses what no value may have. */
export function checkedTraits({ name, keys = {}, time }: Traits): Traits {
  if (name !== undefined) checkText(name, "a value's name");
  const entries = Object.entries(keys);
  if (entries.length > MOST_KEYS) throw new Refused(`a value has at most ${MOST_KEYS} keys`);
  for (const [key, text] of entries) {
    if (!KEY_NAME.test(key))
      throw new Refused(`the name of the key ${JSON.stringify(key.slice(0, 80))} ${KEY_NAME_RULE}`);
    checkText(text, `the key ${key}`);
  }
  return stated({ name, keys, time: time === undefined ? undefined : checkedTime(time) });
}

export function checkedWindow(given: TimeWindow): TimeWindow {
  const window = { start: checkedTime(given.start), end: checkedTime(given.end) };
  if (window.start >= window.end) throw new Refused('a window must end after its start');
  return window;
}

/** Without what says nothing, so that it can be spread over others. */
export function stated({ name, keys, time, window }: Traits): Traits {
  const traits: { -readonly [Trait in keyof Traits]: Traits[Trait] } = {};
  if (name !== undefined) traits.name = name;
  if (keys !== undefined && Object.keys(keys).length > 0) traits.keys = keys;
  if (time !== undefined) traits.time = time;
  if (window !== undefined) traits.window = window;
  return traits;
}

export function timeOf({ time, createdAt }: ValueRef): string {
  return time ?? createdAt;
}

/** The values that make a snapshot, by input. Those that are only kept beside them pass nothing on. */
export function drivingValues(
  { inputs }: Pick<TaskSpec, 'inputs'>,
  contents: SnapshotContents,
): (readonly ValueRef[])[] {
  return Object.entries(contents.inputs)
    .filter(([name, { length }]) => length > 0 && !inputs.some((input) => input.name === name && input.keep))
    .map(([, values]) => values);
}

function agreed<T>(values: readonly ValueRef[], read: (value: ValueRef) => T): T | undefined {
  const first = values[0] && read(values[0]);
  return values.every((value) => read(value) === first) ? first : undefined;
}

/** An input that lacks a key has no say in it. One whose own values differ in it rules it out. */
function agreedKeys(byInput: readonly (readonly ValueRef[])[]): Keys {
  const names = new Set(byInput.flatMap(([first]) => Object.keys(first?.keys ?? {})));
  const entries = [...names].flatMap((name) => {
    const read = ({ keys = {} }: ValueRef): string | undefined => own(keys, name);
    const text = agreed(
      byInput.filter((values) => values.some((value) => read(value) !== undefined)).flat(),
      read,
    );
    return text === undefined ? [] : [[name, text] as const];
  });
  return Object.fromEntries(entries);
}

/** What a snapshot's results inherit, and its templates see. */
export function traitsOf(spec: Pick<TaskSpec, 'inputs' | 'grouping'>, contents: SnapshotContents): Traits {
  const byInput = drivingValues(spec, contents);
  const first = byInput[0]?.[0];
  const whole = spec.grouping?.kind === 'gather' ? own(first?.descent ?? {}, spec.grouping.task) : undefined;
  if (first && byInput.length === 1 && byInput[0]?.length === 1) {
    const { name, keys, window } = first;
    return stated({
      name: whole?.name ?? name,
      keys,
      time: timeOf(first),
      window: contents.window ?? window,
    });
  }
  const values = byInput.flat();
  const sharesWindow =
    agreed(values, ({ window }) => window && `${window.start} ${window.end}`) !== undefined;
  return stated({
    name: whole?.name ?? agreed(values, ({ name }) => name),
    keys: agreedKeys(byInput),
    time: first && values.map(timeOf).reduce((a, b) => (b > a ? b : a)),
    window: contents.window ?? (sharesWindow ? first?.window : undefined),
  });
}

/** A value's own traits over those that it inherits. */
export function overlaid(inherited: Traits, given: Traits): Traits {
  return stated({
    name: given.name ?? inherited.name,
    keys:
      given.keys && inherited.keys ? { ...inherited.keys, ...given.keys } : (given.keys ?? inherited.keys),
    time: given.time ?? inherited.time,
    window: given.window ?? inherited.window,
  });
}
