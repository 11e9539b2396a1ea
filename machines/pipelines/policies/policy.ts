import type { InputSpec } from '../spec.ts';
import type { ValueRef } from '../values/value.ts';
import { type Cut, inSlot, type Slots, slotInputs, type TaskInputs } from './slots.ts';

/**
 * Which values make a snapshot. Its state is the slots, which the ledger stores. It is pure: the time is handed in.
 * The task makes every cut that is possible before it admits the next value.
 */
export interface Policy {
  /** Why an input's lengths do not suit it, for the manifest's reader. */
  flawOf?(input: InputSpec): string | undefined;
  /** While this is false, the links into that slot are not read. */
  accepts(slots: Slots, slot: InputSpec): boolean;
  admit(slots: Slots, slot: InputSpec, value: ValueRef): Slots;
  canCut(slots: Slots, task: TaskInputs, now: number): boolean;
  cut(slots: Slots, task: TaskInputs): Cut;
  /** The time at which a cut becomes possible with no further value. The task wakes for it. */
  deadline?(slots: Slots, task: TaskInputs): number | undefined;
  /** What it keeps of stored slots, which another policy may have filled. */
  resume(slots: Slots): Slots;
  /** How many values each short slot still needs, for `why`. */
  lacking(slots: Slots, task: TaskInputs): { input: string; count: number }[];
}

/** Koalja's policies all cut as soon as each slot has its minimum. They differ in how many values a cut `drops`. */
export function byCount(drops: (slot: InputSpec, held: number) => number): Policy {
  const lacking: Policy['lacking'] = (slots, task) =>
    slotInputs(task)
      .map(({ name, min }) => ({ input: name, count: min - inSlot(slots, name).length }))
      .filter(({ count }) => count > 0);
  return {
    lacking,
    accepts: (slots, { name, max }) => inSlot(slots, name).length < max,
    admit: (slots, { name }, value) => ({
      ...slots,
      [name]: [...inSlot(slots, name), { value, fresh: true }],
    }),
    canCut: (slots, task) =>
      lacking(slots, task).length === 0 &&
      slotInputs(task).some(({ name }) => inSlot(slots, name).some(({ fresh }) => fresh)),
    // A slot is above its max only after the spec changed; what is over goes into the following snapshots.
    cut(slots, task) {
      const inputs: Record<string, ValueRef[]> = {};
      const left: Record<string, Slots[string]> = {};
      let fresh = 0;
      for (const slot of slotInputs(task)) {
        const held = inSlot(slots, slot.name);
        const taken = held.slice(0, slot.max);
        inputs[slot.name] = taken.map(({ value }) => value);
        fresh += taken.filter((slotted) => slotted.fresh).length;
        const used = taken.map(({ value }) => ({ value, fresh: false }));
        left[slot.name] = [...used, ...held.slice(slot.max)].slice(drops(slot, held.length));
      }
      return { inputs, fresh, left };
    },
    resume: (slots) => slots,
  };
}
