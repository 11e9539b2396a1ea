import { byCount, type Policy } from '../policy.ts';

/** Each snapshot has the last values of each input, and moves on by its `slide`. */
export const slidingWindow: Policy = {
  ...byCount(({ slide }) => slide),
  flawOf: ({ min, max }) => (max > min ? `must equal minSequenceLength (${min})` : undefined),
};
