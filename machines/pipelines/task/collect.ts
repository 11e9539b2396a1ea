/** From what has been read from a task's links to its policy, and from there to snapshots. */
import { own } from '../../kit/own.ts';
import type { TaskPlan } from '../plan.ts';
import { NOTHING_HELD, nextQueued } from '../policies/held/held.ts';
import { policyOf } from '../policies/index.ts';
import type { Cut, Deadline, PolicyMoment } from '../policies/policy.ts';
import { slotFor, slotInputs } from '../policies/slots.ts';
import { runnerOf } from '../runners/index.ts';
import type { PipelineSettings } from '../settings.ts';
import { failure } from '../snapshot/failures.ts';
import type { Arrival } from './input.machine.ts';
import { isUnfinished, type Ledger, withSnapshot } from './ledger.ts';

/** What has been read from a link and not yet admitted. None of it needs to survive a crash. */
export interface Feed {
  readonly arrivals: readonly Arrival[];
  readonly caughtUp: boolean;
  /** The read that brought them was as long as one can be. */
  readonly isFull?: boolean;
}

export interface Collecting {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  /** What has been decided. */
  readonly ledger: Ledger;
  readonly feeds: Readonly<Record<string, Feed>>;
  /** The time when the task last looked, for its policy. */
  readonly now: number;
  /** When it last began to read its links, after a restart or a stop. */
  readonly awakeSince?: number;
}

type Collected = Pick<Collecting, 'ledger' | 'feeds'>;

/** Above this many values in open snapshots, none is cut ahead of its turn, so that ledgers stay small. */
const LOOKAHEAD_VALUES = 1000;
/** Above this many, none is cut at all. A journal entry names each by its id. */
const MOST_OPEN_VALUES = 250_000;

export function concurrencyOf(plan: TaskPlan): number {
  return runnerOf(plan).isConcurrent ? plan.spec.concurrency : 1;
}

/** Bounds both the snapshots that wait for their turn and those that wait to be published. */
export function hasRoom({ plan, settings, ledger: { open, stopped } }: Collecting): boolean {
  if (stopped) return false;
  let values = 0;
  for (const { inputs } of open) for (const input in inputs) values += inputs[input]?.length ?? 0;
  const concurrency = concurrencyOf(plan);
  if (open.length <= concurrency) return values < MOST_OPEN_VALUES;
  if (open.length >= 2 * (concurrency + settings.lookahead)) return false;
  const waiting = open.filter(isUnfinished).length - concurrency;
  const mostValues = slotInputs(plan.spec).reduce((sum, { max }) => sum + max, 0);
  return waiting < settings.lookahead && Math.max(values, open.length * mostValues) < LOOKAHEAD_VALUES;
}

function momentOf({ plan, settings, ledger, feeds, now, awakeSince = 0 }: Collecting): PolicyMoment {
  return {
    awakeSince,
    limit: settings.heldLimit,
    // Few policies ask.
    get time() {
      const read = plan.incoming.map(({ key }) => {
        const { arrivals: [unread] = [], caughtUp } = own(feeds, key) ?? {};
        return unread ? Date.parse(unread.value.createdAt) : caughtUp ? now : -Infinity;
      });
      return ledger.held?.queued ? -Infinity : Math.min(now, ...read);
    },
  };
}

export function canCut(facts: Collecting): boolean {
  return policyOf(facts.plan).nextCut(facts.ledger, momentOf(facts)) !== undefined;
}

export function accepts({ plan, ledger }: Collecting, input: string): boolean {
  return policyOf(plan).accepts(ledger, slotFor(plan.spec, input));
}

export function policyDeadline(facts: Collecting): Deadline | undefined {
  return policyOf(facts.plan).deadline?.(facts.ledger, momentOf(facts));
}

/** When the policy wants to be asked again, if that lies ahead. */
export function deadlineOf(facts: Collecting): number | undefined {
  const at = policyDeadline(facts)?.at;
  return at !== undefined && at > facts.now ? at : undefined;
}

type Step = () => Collected;

/** A link that may hold an older value is being read. */
const UNSURE = 'unsure';

function admission({ plan, ledger, feeds, now }: Collecting, link: TaskPlan['incoming'][number]): Step {
  return () => {
    const [arrival, ...arrivals] = own(feeds, link.key)?.arrivals ?? [];
    if (arrival === undefined) return { ledger, feeds };
    const { input } = link.to;
    const cursors = { ...ledger.cursors, [link.key]: arrival.position };
    // A kept input goes first, so waiting until its link is empty could starve the others.
    const caughtUp = slotFor(plan.spec, input).keep !== undefined && own(feeds, link.key)?.isFull !== true;
    return {
      ledger: { ...ledger, ...policyOf(plan).admit(ledger, { input, value: arrival.value }, now), cursors },
      feeds: { ...feeds, [link.key]: { ...own(feeds, link.key), arrivals, caughtUp } },
    };
  };
}

/**
 * Admits the oldest value of these links that the policy takes. A link that may hold an older one is waited for, so
 * that the snapshots do not depend on which link happened to be read first.
 */
function nextAdmission(facts: Collecting, links: TaskPlan['incoming']): Step | typeof UNSURE | undefined {
  const { plan, ledger, feeds, now } = facts;
  const open = links.filter(({ to }) => accepts(facts, to.input));
  for (const { to } of ledger.held?.queued ? open : []) {
    const { entrant, left } = nextQueued(ledger.held ?? NOTHING_HELD, to.input) ?? {};
    if (entrant && left)
      return () => ({
        feeds,
        ledger: { ...ledger, ...policyOf(plan).admit({ ...ledger, held: left() }, entrant, now) },
      });
  }
  let oldest: { link: (typeof links)[number]; createdAt: string } | undefined;
  for (const link of open) {
    const feed = own(feeds, link.key);
    const createdAt = feed?.arrivals[0]?.value.createdAt;
    if (createdAt === undefined && feed?.caughtUp !== true) return UNSURE;
    if (createdAt !== undefined && (oldest === undefined || createdAt < oldest.createdAt))
      oldest = { link, createdAt };
  }
  return oldest && admission(facts, oldest.link);
}

function withCut(ledger: Ledger, { left, refusal, window, ...snapshot }: Cut): Ledger {
  const outcome = snapshot.absent
    ? ({ kind: 'replaced' } as const)
    : refusal !== undefined && failure(refusal);
  return withSnapshot(
    { ...ledger, ...left },
    { ...snapshot, ...(window && { window }), ...(outcome && { outcome }) },
  );
}

/** What the task does next if it has room: take a kept value, cut, or admit. */
export function nextStep(facts: Collecting): Step | undefined {
  const { plan, ledger, feeds } = facts;
  const policy = policyOf(plan);
  const kept = plan.incoming.filter(({ to }) => slotFor(plan.spec, to.input).keep);
  const latest = kept.length > 0 ? nextAdmission(facts, kept) : undefined;
  if (latest !== undefined) return latest === UNSURE ? undefined : latest;
  const cut = policy.nextCut(ledger, momentOf(facts));
  const cutting = cut && ((): Collected => ({ feeds, ledger: withCut(ledger, cut()) }));
  if (cutting && policy.isShort?.(ledger) !== true) return cutting;
  const admitting = nextAdmission(facts, plan.incoming);
  if (admitting !== undefined) return admitting === UNSURE ? undefined : admitting;
  // A short snapshot that could not start yet would only miss what comes meanwhile.
  const couldStart =
    runnerOf(plan).runsUntilReplaced || ledger.open.filter(isUnfinished).length < concurrencyOf(plan);
  return couldStart ? cutting : undefined;
}

/** Admits values and cuts snapshots for as long as there are values and room. */
export function collect({ plan, settings, now, awakeSince, ledger, feeds }: Collecting): Collected {
  for (;;) {
    const facts = { plan, settings, now, awakeSince, ledger, feeds };
    const step = hasRoom(facts) ? nextStep(facts) : undefined;
    if (step === undefined) return { ledger, feeds };
    ({ ledger, feeds } = step());
  }
}
