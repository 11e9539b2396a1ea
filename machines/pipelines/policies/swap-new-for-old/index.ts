import { byCount } from '../by-count.ts';
import type { SnapshotPolicy } from '../policy.ts';
import { inSlot, slotFor } from '../slots.ts';

/** Each slot keeps its newest value, and a new one on any input makes a snapshot. */
export const swapNewForOld: SnapshotPolicy = {
  flawOf: ({ max }) => (max > 1 ? 'must be 1' : undefined),
  create: (task) => ({
    ...byCount(task, (_, held) => (held > 1 ? 1 : 0)),
    accepts: ({ slots }, { name, max }) => inSlot(slots, name).length <= max,
    admit(state, { input, value }) {
      if (value === undefined) return state;
      const { name } = slotFor(task, input);
      const isUnused = inSlot(state.slots, name).some(({ fresh }) => fresh);
      return {
        ...state,
        slots: { ...state.slots, [name]: [{ value, fresh: true }] },
        ...(isUnused && { replaced: (state.replaced ?? 0) + 1 }),
      };
    },
  }),
};
