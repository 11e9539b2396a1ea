import type { GroupingOf } from '../../spec.ts';
import { groupAt, READY, withMember } from '../held/held.ts';
import { keyed } from '../held/keyed.ts';
import { sortable } from '../held/rows.ts';
import type { Policy, PolicyTask } from '../policy.ts';

const ID = 'batch';

/** Up to `max` values, at most `wait` after the first. */
export function batch(task: PolicyTask, { max, waitMs }: GroupingOf<'batch'>): Policy {
  const policy = keyed(task, {
    shape: ['batch', max],
    isOpenEnded: true,
    timer: waitMs === undefined ? undefined : { ms: waitMs, isPunctual: true },
    admit(state, member, now) {
      if (member.value === undefined) return state;
      const { size = 0, stamp = now } = groupAt(state.held, ID) ?? {};
      const change = { stamp: size + 1 >= max ? READY : stamp };
      return { ...state, held: withMember(state.held, ID, sortable(member.order), member, change) };
    },
    describe: (_, __, { size }) => `the batch has ${size} of ${max} values`,
  });
  return { ...policy, cutsEvery: max };
}
