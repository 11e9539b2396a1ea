import { byCount, type Policy } from '../policy.ts';
import { inSlot } from '../slots.ts';

/** Each slot keeps its newest value, and a new one on any input makes a snapshot. */
export const swapNewForOld: Policy = {
  ...byCount((_, held) => (held > 1 ? 1 : 0)),
  flawOf: ({ max }) => (max > 1 ? 'must be 1' : undefined),
  accepts: (slots, { name, max }) => inSlot(slots, name).length <= max,
  admit: (slots, { name }, value) => ({ ...slots, [name]: [{ value, fresh: true }] }),
};
