import { own } from '../../kit/own.ts';
import type { TaskPlan } from '../plan.ts';
import { policyOf } from '../policies/index.ts';
import { runnerOf } from '../runners/index.ts';
import { cursorOf, type Ledger } from './ledger.ts';
import { rewired } from './rewiring.ts';

/** The last positions of the logs that a task reads. */
export interface LogEnds {
  readonly links: Readonly<Record<string, number>>;
  readonly inbox: number;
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
    slots: policyOf(plan.spec).resume(stored.slots),
  };
}
