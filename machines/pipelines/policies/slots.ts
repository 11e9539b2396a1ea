/** A task's slots: for each input, the values that it has admitted and may still put into a snapshot. */
import { own } from '../../kit/own.ts';
import type { InputSpec } from '../spec.ts';
import type { ValueRef } from '../values/value.ts';

export interface Slotted {
  readonly value: ValueRef;
  /** It has been in no snapshot yet. */
  readonly fresh: boolean;
}

/** By input, oldest first. */
export type Slots = Readonly<Record<string, readonly Slotted[]>>;

export interface TaskInputs {
  readonly inputs: readonly InputSpec[];
}

export function slotInputs({ inputs }: TaskInputs): InputSpec[] {
  return inputs.filter(({ mergeInto }) => mergeInto === undefined);
}

/** The input whose slot takes this input's values. */
export function slotFor(task: TaskInputs, input: string): InputSpec {
  const found = task.inputs.find(({ name }) => name === input);
  if (found === undefined) throw new Error(`The task has no input ${input}`);
  return found.mergeInto === undefined ? found : slotFor(task, found.mergeInto);
}

export function inSlot(slots: Slots, input: string): readonly Slotted[] {
  return own(slots, input) ?? [];
}

export function freshCount(slots: Slots): number {
  return Object.values(slots).reduce((sum, held) => sum + held.filter(({ fresh }) => fresh).length, 0);
}
