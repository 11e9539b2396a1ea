import { byCount } from '../by-count.ts';
import type { SnapshotPolicy } from '../policy.ts';
import { inSlot, slotInputs } from '../slots.ts';

/** Each value is in one snapshot. */
export const allNew: SnapshotPolicy = {
  create: (task) => ({
    ...byCount(task, ({ max }) => max),
    isShort: ({ slots }) =>
      slotInputs(task).every(({ name, min }) => inSlot(slots, name).length >= min) &&
      slotInputs(task).some(({ name, max }) => inSlot(slots, name).length < max),
    resume: (slots) =>
      Object.fromEntries(
        Object.entries(slots).map(([name, held]) => [name, held.filter(({ fresh }) => fresh)]),
      ),
  }),
};
