import type { InputSpec } from '../spec.ts';
import type { ValueRef } from '../values/value.ts';
import type { Cut, Holding, Policy, PolicyTask } from './policy.ts';
import { inSlot, type Slots, slotFor, slotInputs } from './slots.ts';

/** Koalja's policies all cut when each slot has its minimum. They differ in how many values a cut `drops`. */
export function byCount(task: PolicyTask, drops: (slot: InputSpec, held: number) => number): Policy {
  const own = slotInputs(task);

  // A slot is above its max only after the spec changed; what is over goes into the following snapshots.
  function cut(state: Holding): Cut {
    const inputs: Record<string, ValueRef[]> = {};
    const slots: Record<string, Slots[string]> = { ...state.slots };
    let fresh = 0;
    for (const slot of own) {
      const held = inSlot(state.slots, slot.name);
      const taken = held.slice(0, slot.max);
      inputs[slot.name] = taken.map(({ value }) => value);
      fresh += taken.filter((slotted) => slotted.fresh).length;
      const used = taken.map(({ value }) => ({ value, fresh: false }));
      slots[slot.name] = [...used, ...held.slice(slot.max)].slice(drops(slot, held.length));
    }
    return { inputs, fresh, left: { ...state, slots } };
  }

  return {
    shape: '',
    accepts: ({ slots }, { name, max }) => inSlot(slots, name).length < max,
    admit(state, { input, value }) {
      if (value === undefined) return state;
      const { name } = slotFor(task, input);
      return {
        ...state,
        slots: { ...state.slots, [name]: [...inSlot(state.slots, name), { value, fresh: true }] },
      };
    },
    nextCut: (state) =>
      own.every(({ name, min }) => inSlot(state.slots, name).length >= min) &&
      own.some(({ name }) => inSlot(state.slots, name).some(({ fresh }) => fresh))
        ? () => cut(state)
        : undefined,
    resume: (slots) => slots,
    lacking: ({ slots }) =>
      own
        .map(({ name, min }) => ({ input: name, count: min - inSlot(slots, name).length }))
        .filter(({ count }) => count > 0),
  };
}
