/** Holds values back until each input of a set has one that matches. Then they go on to their slots together. */
import { allNew } from '../all-new/index.ts';
import {
  groupAt,
  type HeldValues,
  type GroupMember,
  membersOf,
  type Removal,
  withGroup,
  withMember,
  withoutMember,
  withRefusal,
} from '../held/held.ts';
import { keyed, type GroupTimer } from '../held/keyed.ts';
import { sortable } from '../held/rows.ts';
import type { Policy, PolicyTask } from '../policy.ts';
import { slotFor } from '../slots.ts';

export interface MatchRules {
  readonly shape: unknown;
  readonly timer?: GroupTimer;
  /** The slots that a group has one value for. */
  slotsOf(id: string): readonly string[];
  /** Nothing for a value that goes straight to its slot. */
  match(member: GroupMember): { id: string } | { refusal: string } | undefined;
  describe(id: string): string;
}

export function matching(task: PolicyTask, rules: MatchRules): Policy {
  const plain = allNew.create(task);
  const headOf = (held: HeldValues, id: string, slot: string): [string, GroupMember] | undefined =>
    membersOf(held, id, `${slot}\n`).next().value;
  const headsOf = (held: HeldValues, id: string): [string, GroupMember][] =>
    rules
      .slotsOf(id)
      .map((slot) => headOf(held, id, slot))
      .filter((head) => head !== undefined);

  /** A key that comes again is matched in the order of arrival, and each of its values has its own wait. */
  function take(held: HeldValues, id: string): Removal {
    const heads = headsOf(held, id);
    let left = heads.reduce((rest, [key, member]) => withoutMember(rest, id, key, member), held);
    if (groupAt(left, id))
      left = withGroup(left, id, { stamp: Math.min(...headsOf(left, id).map(([, { since = 0 }]) => since)) });
    return { members: heads.map(([, member]) => member), left };
  }

  const groups = keyed(task, {
    shape: rules.shape,
    isOpenEnded: false,
    timer: rules.timer,
    take,
    admit(state, member, now) {
      const key = rules.match(member);
      if (key === undefined) return plain.admit(state, member, now);
      if ('refusal' in key) return { ...state, held: withRefusal(state.held, [member], key.refusal) };
      const { id } = key;
      const { stamp = now } = groupAt(state.held, id) ?? {};
      const place = `${slotFor(task, member.input).name}\n${sortable(member.order)}`;
      // Only one that waits behind another needs a time of its own.
      const timed = groupAt(state.held, id) ? Object.assign({}, member, { since: now }) : member;
      const held = withMember(state.held, id, place, timed, { stamp });
      if (headsOf(held, id).length < rules.slotsOf(id).length) return { ...state, held };
      const { members, left } = take(held, id);
      const missing = members.find(({ absent }) => absent);
      if (missing === undefined)
        return members.reduce<ReturnType<Policy['admit']>>((next, each) => plain.admit(next, each, now), {
          ...state,
          held: left,
        });
      const cause = missing.absent?.discarded ? 'its snapshot was discarded' : 'a step gave no value';
      const refusal = `${rules.describe(id)} gets nothing on the input ${missing.input}, since ${cause}`;
      return { ...state, held: withRefusal(left, members, refusal) };
    },
    describe(held, id) {
      const lacking = rules.slotsOf(id).filter((slot) => headOf(held, id, slot) === undefined);
      return `${rules.describe(id)} lacks a value on the input ${lacking.join(' and on ')}`;
    },
  });

  return {
    ...plain,
    shape: groups.shape,
    admit: (state, entrant, now) => groups.admit(state, entrant, now),
    nextCut: (state, moment) => groups.nextCut(state, moment) ?? plain.nextCut(state, moment),
    deadline: (state, moment) => groups.deadline(state, moment),
    waiting: (state) => groups.waiting(state),
  };
}
