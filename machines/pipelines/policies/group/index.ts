import type { GroupingOf } from '../../spec.ts';
import { counted } from '../../values/extent.ts';
import { groupAt, READY, withMember, withRefusal } from '../held/held.ts';
import { describeKeys, keyed, keyedId } from '../held/keyed.ts';
import { sortable } from '../held/rows.ts';
import type { Policy, PolicyTask } from '../policy.ts';

/** A key's values: `size` of them, or all until none has come for `quiet`. */
export function group(task: PolicyTask, { by, size: wanted, waitMs, quietMs }: GroupingOf<'group'>): Policy {
  const ms = quietMs ?? waitMs;
  return keyed(task, {
    shape: ['group', by, wanted],
    isOpenEnded: wanted === undefined,
    timer: ms === undefined ? undefined : { ms },
    admit(state, member, now) {
      const { held } = state;
      if (member.value === undefined) return state;
      const key = keyedId(member.value, by);
      if ('refusal' in key) return { ...state, held: withRefusal(held, [member], key.refusal) };
      const { size = 0, stamp: first = now } = groupAt(held, key.id) ?? {};
      const stamp = wanted === undefined ? now : size + 1 >= wanted ? READY : first;
      return { ...state, held: withMember(held, key.id, sortable(member.order), member, { stamp }) };
    },
    describe: (_, id, { size }) =>
      `${describeKeys(id, by)} has ${
        wanted === undefined
          ? `${counted(size, 'value')}, and waits for ${(quietMs ?? 0) / 1000}s of quiet`
          : `${size} of ${wanted} values`
      }`,
  });
}
