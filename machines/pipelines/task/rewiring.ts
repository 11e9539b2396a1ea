/** How what a task holds follows its inputs when its spec changes. */
import { own } from '../../kit/own.ts';
import { inputOfKey, sourceOfKey, type TaskPlan } from '../plan.ts';
import type { Entrant } from '../policies/held/held.ts';
import { type Slots, slotFor, slotInputs } from '../policies/slots.ts';
import type { Inputs, ValueRef } from '../values/value.ts';
import type { Ledger } from './ledger.ts';

/** In the order in which their inputs are declared. */
function keysOf({ spec, incoming }: TaskPlan): string[] {
  return spec.inputs.flatMap(({ name }) => incoming.find(({ to }) => to.input === name)?.key ?? []);
}

/**
 * The key that each of these links has in the plan, if it is still there. A link that has gone was renamed if a
 * new one reads the same output. Several of those are paired in order.
 */
export function successorsOf(before: readonly string[], plan: TaskPlan): Map<string, string> {
  const keys = keysOf(plan);
  const unclaimed = new Set(keys.filter((key) => !before.includes(key)));
  const successors = new Map<string, string>();
  for (const old of before) {
    const key = keys.includes(old) ? old : [...unclaimed].find((it) => sourceOfKey(it) === sourceOfKey(old));
    if (key === undefined) continue;
    unclaimed.delete(key);
    successors.set(old, key);
  }
  return successors;
}

/** The name that each input of a stored ledger has in the plan, if it is still there. */
export function inputSuccessors(plan: TaskPlan, { cursors }: Ledger): Map<string, string> {
  const renamed = [...successorsOf(Object.keys(cursors), plan)].map(
    ([old, key]) => [inputOfKey(old), inputOfKey(key)] as const,
  );
  const taken = new Set(renamed.map(([, input]) => input));
  const same = plan.spec.inputs.flatMap(({ name }) => (taken.has(name) ? [] : [[name, name] as const]));
  return new Map([...same, ...renamed]);
}

/** Values by slot, each with the input that brings it there. Those of a slot that is gone or kept are left out. */
export function entrantsOf({ incoming, spec }: TaskPlan, inputs: Inputs): Entrant[] {
  return slotInputs(spec).flatMap(({ name, keep }) =>
    (keep ? [] : (own(inputs, name) ?? [])).map((value) => {
      const link = incoming.find(
        ({ from, to }) =>
          from.task === value.task && from.output === value.output && slotFor(spec, to.input).name === name,
      );
      return { input: link?.to.input ?? name, value };
    }),
  );
}

/** Moves what is held by input to the names that `renamed` gives. Others keep their name, if it is still free. */
function moved<T>(
  held: Readonly<Record<string, T>>,
  renamed: ReadonlyMap<string, string>,
): Record<string, T> {
  const taken = new Set(renamed.values());
  return Object.fromEntries(
    Object.entries(held).flatMap(([name, each]) =>
      !renamed.has(name) && taken.has(name) ? [] : [[renamed.get(name) ?? name, each]],
    ),
  );
}

/** The ledger with its cursors, slots and unfinished snapshots under the names that the plan has for them. */
export function rewired(plan: TaskPlan, ledger: Ledger): Ledger {
  const successors = [...successorsOf(Object.keys(ledger.cursors), plan)];
  const hasSlot = (input: string): boolean => slotFor(plan.spec, input).name === input;
  const renamed = new Map(
    successors
      .map(([old, key]) => [inputOfKey(old), inputOfKey(key)] as const)
      .filter(([old, input]) => own(ledger.slots, old) !== undefined && hasSlot(input)),
  );
  const cursors = new Map(successors.map(([old, key]) => [key, own(ledger.cursors, old)]));
  const slots: Slots = moved(ledger.slots, renamed);
  return {
    ...ledger,
    cursors: Object.fromEntries(keysOf(plan).map((key) => [key, cursors.get(key) ?? 0])),
    slots: Object.fromEntries(slotInputs(plan.spec).map(({ name }) => [name, own(slots, name) ?? []])),
    open: ledger.open.map((open) =>
      open.outcome === undefined ? { ...open, inputs: moved(open.inputs, renamed) } : open,
    ),
  };
}

/** The slot that each link which brings this value to the task would put it in. */
export function slotsOfValue({ incoming, spec }: TaskPlan, { task, output }: ValueRef): string[] {
  return incoming
    .filter(({ from }) => from.task === task && from.output === output)
    .map(({ to }) => slotFor(spec, to.input).name);
}

/** The inputs of an earlier snapshot, each under the name of the slot that takes such values today. */
export function refitted(plan: TaskPlan, inputs: Inputs): Inputs {
  const takes = (slot: string, values: readonly ValueRef[] = []): boolean =>
    values.some((value) => slotsOfValue(plan, value).includes(slot));
  const names = slotInputs(plan.spec).map(({ name }) => name);
  const unclaimed = new Set(names.filter((name) => !takes(name, own(inputs, name))));
  const renamed = new Map<string, string>();
  for (const [name, values] of Object.entries(inputs)) {
    const slot = takes(name, values) ? name : [...unclaimed].find((it) => takes(it, values));
    if (slot === undefined) continue;
    unclaimed.delete(slot);
    renamed.set(name, slot);
  }
  return moved(inputs, renamed);
}
