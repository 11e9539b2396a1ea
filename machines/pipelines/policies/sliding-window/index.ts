import { byCount } from '../by-count.ts';
import type { SnapshotPolicy } from '../policy.ts';

/** Each snapshot has the last values of each input, and moves on by its `slide`. */
export const slidingWindow: SnapshotPolicy = {
  flawOf: ({ min, max }) => (max > min ? `must equal minSequenceLength (${min})` : undefined),
  create: (task) => byCount(task, ({ slide }) => slide),
};
