import { byCount, type Policy } from '../policy.ts';

/** Each value is in one snapshot. */
export const allNew: Policy = {
  ...byCount(({ max }) => max),
  resume: (slots) =>
    Object.fromEntries(
      Object.entries(slots).map(([name, held]) => [name, held.filter(({ fresh }) => fresh)]),
    ),
};
