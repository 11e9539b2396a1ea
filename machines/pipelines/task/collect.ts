/** From what has been read from a task's links to its slots, and from those to snapshots. */
import { own } from '../../kit/own.ts';
import type { TaskPlan } from '../plan.ts';
import { policyOf } from '../policies/index.ts';
import { slotFor, slotInputs } from '../policies/slots.ts';
import { runnerOf } from '../runners/index.ts';
import type { PipelineSettings } from '../settings.ts';
import type { Arrival } from './input.machine.ts';
import { isUnfinished, type Ledger, withSnapshot } from './ledger.ts';

/** What has been read from a link and not yet admitted. None of it needs to survive a crash. */
export interface Feed {
  readonly arrivals: readonly Arrival[];
  readonly caughtUp: boolean;
}

export interface Collecting {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  /** What has been decided. */
  readonly ledger: Ledger;
  readonly feeds: Readonly<Record<string, Feed>>;
  /** The time when the task last looked, for its policy. */
  readonly now: number;
}

/** Above this many values in open snapshots, none is cut ahead of its turn, so that ledgers stay small. */
const LOOKAHEAD_VALUES = 1000;

export function concurrencyOf(plan: TaskPlan): number {
  return runnerOf(plan).isConcurrent ? plan.spec.concurrency : 1;
}

/** Bounds both the snapshots that wait for their turn and those that wait to be published. */
export function hasRoom({ plan, settings, ledger: { open, stopped } }: Collecting): boolean {
  if (stopped) return false;
  const concurrency = concurrencyOf(plan);
  if (open.length <= concurrency) return true;
  if (open.length >= 2 * (concurrency + settings.lookahead)) return false;
  const waiting = open.filter(isUnfinished).length - concurrency;
  const mostValues = slotInputs(plan.spec).reduce((sum, { max }) => sum + max, 0);
  return waiting < settings.lookahead && open.length * mostValues < LOOKAHEAD_VALUES;
}

export function canCut({ plan: { spec }, ledger, now }: Collecting): boolean {
  return policyOf(spec).canCut(ledger.slots, spec, now);
}

export function accepts({ plan: { spec }, ledger }: Collecting, input: string): boolean {
  return policyOf(spec).accepts(ledger.slots, slotFor(spec, input));
}

/** When the policy wants to be asked again, if that lies ahead. */
export function deadlineOf({ plan: { spec }, ledger, now }: Collecting): number | undefined {
  const deadline = policyOf(spec).deadline?.(ledger.slots, spec);
  return deadline !== undefined && deadline > now ? deadline : undefined;
}

/**
 * The oldest value that a slot can take. A link that may hold an older one is waited for, so that the
 * snapshots do not depend on which link happened to be read first.
 */
export function nextArrival(
  facts: Collecting,
): { link: string; input: string; arrival: Arrival } | undefined {
  let oldest: ReturnType<typeof nextArrival>;
  for (const { key, to } of facts.plan.incoming) {
    if (!accepts(facts, to.input)) continue;
    const feed = own(facts.feeds, key);
    const arrival = feed?.arrivals[0];
    if (arrival === undefined) {
      if (feed?.caughtUp !== true) return undefined;
    } else if (oldest === undefined || arrival.value.createdAt < oldest.arrival.value.createdAt) {
      oldest = { link: key, input: to.input, arrival };
    }
  }
  return oldest;
}

/** Admits values and cuts snapshots for as long as there are values and room. */
export function collect({
  plan,
  settings,
  now,
  ledger,
  feeds,
}: Collecting): Pick<Collecting, 'ledger' | 'feeds'> {
  const policy = policyOf(plan.spec);
  for (;;) {
    const facts = { plan, settings, now, ledger, feeds };
    if (!hasRoom(facts)) break;
    if (canCut(facts)) {
      const { inputs, fresh, left } = policy.cut(ledger.slots, plan.spec);
      ledger = withSnapshot({ ...ledger, slots: left }, { inputs, fresh });
      continue;
    }
    const next = nextArrival(facts);
    if (next === undefined) break;
    const slots = policy.admit(ledger.slots, slotFor(plan.spec, next.input), next.arrival.value);
    ledger = { ...ledger, slots, cursors: { ...ledger.cursors, [next.link]: next.arrival.position } };
    feeds = {
      ...feeds,
      [next.link]: { arrivals: own(feeds, next.link)?.arrivals.slice(1) ?? [], caughtUp: false },
    };
  }
  return { ledger, feeds };
}
