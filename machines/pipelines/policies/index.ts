import { certain } from '../../kit/invariant.ts';
import type { TaskSpec } from '../spec.ts';
import { allNew } from './all-new/index.ts';
import type { Policy } from './policy.ts';
import { slidingWindow } from './sliding-window/index.ts';
import { swapNewForOld } from './swap-new-for-old/index.ts';

/** By the name that `snapshotPolicy` gives. */
export const POLICIES = new Map<string, Policy>([
  ['AllNew', allNew],
  ['SwapNew4Old', swapNewForOld],
  ['SlidingWindow', slidingWindow],
]);

export function policyOf({ snapshotPolicy }: Pick<TaskSpec, 'snapshotPolicy'>): Policy {
  return certain(POLICIES.get(snapshotPolicy));
}
