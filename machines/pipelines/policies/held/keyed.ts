/** What the policies share that sort values into groups: timers, flushes, the limit, and setting aside. */
import { own } from '../../../kit/own.ts';
import { certain } from '../../../kit/invariant.ts';
import { counted } from '../../values/extent.ts';
import type { TimeWindow, ValueRef } from '../../values/value.ts';
import type { Cut, Holding, PolicyMoment, Policy, PolicyTask } from '../policy.ts';
import { slotFor } from '../slots.ts';
import {
  type Group,
  groupAt,
  groupsInTurn,
  type HeldValues,
  heldCount,
  type GroupMember,
  NOTHING_HELD,
  READY,
  type Removal,
  withoutGroup,
} from './held.ts';

/** After a restart, those before a task get at most this long to deliver what they owe. */
const LONGEST_CATCHING_UP_MS = 60_000;

export interface GroupTimer {
  readonly ms: number;
  /** It does not stand for silence, so it need not wait for a restart to be over. */
  readonly isPunctual?: true;
  /** The group that it is running for, and since when. Default: the first in turn, since its stamp. */
  readonly runsFor?: (held: HeldValues) => { readonly id: string; readonly since: number } | undefined;
}

export interface GroupRules {
  readonly shape: unknown;
  /** The group is whole at any size, so its timer and a flush run it. Otherwise they set it aside. */
  readonly isOpenEnded: boolean;
  readonly timer?: GroupTimer;
  admit(state: Required<Pick<Holding, 'held'>> & Holding, member: GroupMember, now: number): Holding;
  /** Such as `sample="A" has 2 of 3 values`. */
  describe(held: HeldValues, id: string, group: Group): string;
  /** Takes a snapshot's members out. Default: the whole group. */
  take?(held: HeldValues, id: string, moment: PolicyMoment): Removal & { readonly window?: TimeWindow };
  /** Why a group that is complete must not run. */
  flawOf?(members: readonly GroupMember[]): string | undefined;
}

export const NO_KEY = 'the value has no key';

/** A value's keys as a group's id, or the name of the first that it lacks. */
export function keyedId(
  { keys = {} }: ValueRef,
  by: readonly string[],
): { id: string } | { refusal: string } {
  const lacking = by.find((key) => own(keys, key) === undefined);
  if (lacking === undefined) return { id: JSON.stringify(by.map((key) => own(keys, key))) };
  const names = Object.keys(keys).join(', ');
  return { refusal: `${NO_KEY} ${lacking}${names ? `, only ${names}` : ''}` };
}

export function describeKeys(id: string, by: readonly string[]): string {
  const texts = JSON.parse(id) as string[];
  return by.map((key, index) => `${key}=${JSON.stringify(texts[index])}`).join(' ');
}

export function keyed(task: PolicyTask, rules: GroupRules): Required<Omit<Policy, 'isShort' | 'cutsEvery'>> {
  const { timer, isOpenEnded } = rules;

  function running(held: HeldValues, { awakeSince }: PolicyMoment): { id: string; at: number } | undefined {
    if (timer === undefined) return undefined;
    const [id, group] = groupsInTurn(held).next().value ?? [];
    const found = timer.runsFor ? timer.runsFor(held) : group && { id: certain(id), since: group.stamp };
    const earliest = timer.isPunctual ? -Infinity : awakeSince + Math.min(timer.ms, LONGEST_CATCHING_UP_MS);
    return found && { id: found.id, at: Math.max(found.since + timer.ms, earliest) };
  }

  /** With a `cause`, the group is not whole. */
  function cut(state: Holding, held: HeldValues, id: string, moment: PolicyMoment, cause?: string): Cut {
    const group = certain(groupAt(held, id));
    const unmatched = group.refusal ?? (cause && `${rules.describe(held, id, group)}, ${cause}`);
    const take = group.refusal === undefined ? rules.take?.(held, id, moment) : undefined;
    const { members, left } = take ?? withoutGroup(held, id);
    const inputs = new Map<string, ValueRef[]>();
    let fresh = 0;
    for (const { input, value } of members) {
      if (value === undefined) continue;
      const { name } = slotFor(task, input);
      const values = inputs.get(name) ?? [];
      inputs.set(name, values);
      values.push(value);
      fresh += 1;
    }
    const made = { inputs: Object.fromEntries(inputs), fresh, left: { ...state, held: left } };
    if (fresh === 0) {
      const absent = certain((members.find((member) => member.absent?.discarded) ?? members[0])?.absent);
      return { ...made, absent: cause ? { ...absent, discarded: true } : absent };
    }
    if (unmatched) return { ...made, refusal: unmatched, unmatched: true };
    const refusal = rules.flawOf?.(members);
    return { ...made, window: take?.window, ...(refusal !== undefined && { refusal, partial: true }) };
  }

  return {
    shape: JSON.stringify([rules.shape, task.inputs.map(({ name, mergeInto }) => [name, mergeInto])]),
    accepts: () => true,
    admit(state, { input, value, absent }, now) {
      const { held = NOTHING_HELD } = state;
      const order = held.order + 1;
      const member = value ? { input, value, order } : { input, absent, order };
      return rules.admit({ ...state, held: { ...held, order } }, member, now);
    },
    nextCut(state, moment) {
      const { held = NOTHING_HELD } = state;
      const [id, group] = groupsInTurn(held).next().value ?? [];
      if (id === undefined || group === undefined) return undefined;
      if (group.stamp === READY || (isOpenEnded && group.order <= held.closedThrough))
        return () => cut(state, held, id, moment);
      if (group.order <= held.expiredThrough) return () => cut(state, held, id, moment, 'and was flushed');
      if (heldCount(held) - held.queued > moment.limit) {
        const cause = `and had waited longest when the task came to hold over ${counted(moment.limit, 'value')} (--held-limit)`;
        return () => cut(state, held, id, moment, cause);
      }
      const due = running(held, moment);
      if (due === undefined || due.at > moment.time()) return undefined;
      const cause = isOpenEnded ? undefined : `and has waited for ${certain(timer).ms / 1000}s`;
      return () => cut(state, held, due.id, moment, cause);
    },
    deadline({ held = NOTHING_HELD }, moment) {
      const due = running(held, moment);
      return due && { at: due.at, startsRun: isOpenEnded };
    },
    resume: (slots) => Object.fromEntries(Object.keys(slots).map((name) => [name, []])),
    lacking: () => [],
    *waiting({ held = NOTHING_HELD }) {
      for (const [id, group] of groupsInTurn(held, READY + 1)) yield rules.describe(held, id, group);
    },
  };
}
