import { own } from '../../kit/own.ts';
import { inputOfKey, type TaskPlan } from '../plan.ts';
import { everyMember, NOTHING_HELD, withQueued } from '../policies/held/held.ts';
import { policyOf } from '../policies/index.ts';
import type { Holding } from '../policies/policy.ts';
import { slotFor } from '../policies/slots.ts';
import { runnerOf } from '../runners/index.ts';
import { cursorOf, type Ledger } from './ledger.ts';
import { entrantsOf, inputSuccessors, rewired } from './rewiring.ts';

/** The last positions of the logs that a task reads. */
export interface LogEnds {
  readonly links: Readonly<Record<string, number>>;
  readonly inbox: number;
}

/** What was sorted by other rules, or under other names, is admitted afresh. */
function resumedHolding(plan: TaskPlan, saved: Ledger, { slots }: Ledger): Holding {
  const policy = policyOf(plan);
  const { held = NOTHING_HELD } = saved;
  const successors = inputSuccessors(plan, saved);
  const isRenamed = Object.keys(saved.cursors).some(
    (key) => successors.get(inputOfKey(key)) !== inputOfKey(key),
  );
  if (held.shape === policy.shape && !(isRenamed && held.rows)) return { slots: policy.resume(slots) };
  const movesOut = (name: string): boolean => policy.shape !== '' && !slotFor(plan.spec, name).keep;
  const leaving = Object.entries(slots).flatMap(([name, slot]) =>
    movesOut(name) ? [[name, slot.flatMap(({ value, fresh }) => (fresh ? [value] : []))] as const] : [],
  );
  const members = everyMember(held).flatMap((member) => {
    const input = successors.get(member.input);
    return input === undefined ? [] : [{ ...member, input }];
  });
  return {
    slots: policy.resume({ ...slots, ...Object.fromEntries(leaving.map(([name]) => [name, []])) }),
    held: withQueued({ ...NOTHING_HELD, shape: policy.shape }, [
      ...entrantsOf(plan, Object.fromEntries(leaving)),
      ...members,
    ]),
  };
}

/** Fits a stored ledger to today's plan, and to logs that a power cut may have shortened. */
export function resume(plan: TaskPlan, saved: Ledger, ends: LogEnds, stopped: boolean): Ledger {
  const stored = rewired(plan, saved);
  const cursor = (key: string): number => Math.min(cursorOf(stored, key), own(ends.links, key) ?? 0);
  return {
    ...stored,
    stopped,
    // Moving on to the next launch makes the collector remove an executor that is no longer wanted.
    launch: runnerOf(plan).executor === 'run' && !stopped ? stored.launch : stored.launch + 1,
    cursors: Object.fromEntries(Object.keys(stored.cursors).map((key) => [key, cursor(key)])),
    inboxCursor: Math.min(stored.inboxCursor, ends.inbox),
    ...resumedHolding(plan, saved, stored),
  };
}
