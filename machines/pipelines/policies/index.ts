import { certain } from '../../kit/invariant.ts';
import { drivingInputs, type Family } from '../ancestry/routes.ts';
import type { Grouping, GroupingOf, TaskSpec } from '../spec.ts';
import { allNew } from './all-new/index.ts';
import { batch } from './batch/index.ts';
import { gather } from './gather/index.ts';
import { group } from './group/index.ts';
import { byAncestor, join } from './join/index.ts';
import { keepingLatest } from './keep-latest/index.ts';
import type { Policy, PolicyTask, SnapshotPolicy } from './policy.ts';
import { slidingWindow } from './sliding-window/index.ts';
import { swapNewForOld } from './swap-new-for-old/index.ts';
import { window } from './window/index.ts';

/** By the name that `snapshotPolicy` gives. */
export const POLICIES = new Map<string, SnapshotPolicy>([
  ['AllNew', allNew],
  ['SwapNew4Old', swapNewForOld],
  ['SlidingWindow', slidingWindow],
]);

type Create<Kind extends Grouping['kind']> = (task: PolicyTask, grouping: GroupingOf<Kind>) => Policy;

/** By the field of a task that asks for it. */
const GROUPINGS: { readonly [Kind in Grouping['kind']]: Create<Kind> } = {
  batch,
  join,
  group,
  gather,
  window,
};

interface Planned {
  readonly spec: Pick<TaskSpec, 'snapshotPolicy' | 'grouping' | 'inputs'>;
  readonly families?: readonly Family[];
}

function drivingPolicy({ spec, families }: Planned): Policy {
  const task = { inputs: drivingInputs(spec) };
  const { grouping } = spec;
  if (grouping) return (GROUPINGS[grouping.kind] as Create<Grouping['kind']>)(task, grouping);
  return families ? byAncestor(task, families) : certain(POLICIES.get(spec.snapshotPolicy)).create(task);
}

const created = new WeakMap<Planned, Policy>();

export function policyOf(plan: Planned): Policy {
  const policy = created.get(plan) ?? keepingLatest(plan.spec, drivingPolicy(plan));
  created.set(plan, policy);
  return policy;
}
