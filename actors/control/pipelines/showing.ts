/** Stored records as users get them. */
import { timeOf } from '../../../machines/pipelines/values/traits.ts';
import type { Page, Value, ValueRef } from '../../../machines/pipelines/values/value.ts';
import type { Shown, ShownSetAside, ShownValue, TraitedSetAside } from '../../ports/control.ts';

const countIn = (pages: readonly Page[]): number => pages.reduce((sum, { count }) => sum + count, 0);

function shown<Ref extends ValueRef>(value: Ref): Shown<Ref> {
  const { descent: _, keys = {}, time: __, ...record } = value;
  return { ...record, keys, time: timeOf(value) };
}

export function shownValue({ parents, ...value }: Value): ShownValue {
  return { ...shown(value), ...(parents && { parentCount: countIn(parents) }) };
}

export function shownSetAside({ inputs, more, ...snapshot }: TraitedSetAside): ShownSetAside {
  return {
    ...snapshot,
    inputs: Object.fromEntries(Object.entries(inputs).map(([input, values]) => [input, values.map(shown)])),
    ...(more && { moreInputs: countIn(more) }),
  };
}
