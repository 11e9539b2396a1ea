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
import { type Ledger, type OpenSnapshot, withSnapshot } from './ledger.ts';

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
  /** Its type is built in and reaches nothing outside, so an attempt can be repeated unseen. */
  readonly isPure?: boolean;
}

type Collected = Pick<Collecting, 'ledger' | 'feeds'>;

/** Above this many values in open snapshots, none is cut ahead of its turn, so that ledgers stay small. */
const LOOKAHEAD_VALUES = 1000;
/** Above this many, none is cut at all. A journal entry names each by its id. */
const MOST_OPEN_VALUES = 250_000;
/** A snapshot is small up to this size, with so much for each value's record. */
const SMALL_BYTES = 16_384;
const RECORD_BYTES = 256;

export function concurrencyOf(plan: TaskPlan): number {
  return runnerOf(plan).isConcurrent ? plan.spec.concurrency : 1;
}

/** What the open snapshots add up to. */
interface Load {
  readonly count: number;
  readonly unfinished: number;
  readonly values: number;
  readonly newest?: OpenSnapshot | undefined;
}

const NO_LOAD: Load = { count: 0, unfinished: 0, values: 0 };

function loadOf(open: readonly OpenSnapshot[], earlier: Load = NO_LOAD): Load {
  let { values, unfinished } = earlier;
  for (const { inputs, outcome } of open) {
    for (const input in inputs) values += inputs[input]?.length ?? 0;
    if (outcome === undefined) unfinished += 1;
  }
  return { count: earlier.count + open.length, unfinished, values, newest: open.at(-1) ?? earlier.newest };
}

/** Whether its attempt can share a call with those of other snapshots, whatever the task's `concurrency`. */
export function isGroupable({ isPure }: Collecting, { inputs, failures }: OpenSnapshot): boolean {
  if (!isPure || failures > 0) return false;
  let bytes = 0;
  for (const input in inputs) for (const { size } of inputs[input] ?? []) bytes += size + RECORD_BYTES;
  return bytes <= SMALL_BYTES;
}

/** How many snapshots may wait for their turn. */
export function lookaheadOf(facts: Collecting, newest = facts.ledger.open.at(-1)): number {
  const { lookahead, groupSize } = facts.settings;
  return newest && isGroupable(facts, newest) ? Math.max(lookahead, groupSize) : lookahead;
}

/** Bounds both the snapshots that wait for their turn and those that wait to be published. */
export function hasRoom(facts: Collecting, load: Load = loadOf(facts.ledger.open)): boolean {
  const { count, unfinished, values, newest } = load;
  if (facts.ledger.stopped) return false;
  const concurrency = concurrencyOf(facts.plan);
  if (count <= concurrency) return values < MOST_OPEN_VALUES;
  const lookahead = lookaheadOf(facts, newest);
  if (count >= 2 * (concurrency + lookahead)) return false;
  const mostValues = slotInputs(facts.plan.spec).reduce((sum, { max }) => sum + max, 0);
  return unfinished - concurrency < lookahead && Math.max(values, count * mostValues) < LOOKAHEAD_VALUES;
}

function momentOf({ plan, settings, ledger, feeds, now, awakeSince = 0 }: Collecting): PolicyMoment {
  return {
    awakeSince,
    limit: settings.heldLimit,
    time() {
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
    const arrivals = own(feeds, link.key)?.arrivals ?? [];
    const [arrival] = arrivals;
    if (arrival === undefined) return { ledger, feeds };
    const { input } = link.to;
    const cursors = { ...ledger.cursors, [link.key]: arrival.position };
    // A kept input goes first, so waiting until its link is empty could starve the others.
    const caughtUp = slotFor(plan.spec, input).keep !== undefined && own(feeds, link.key)?.isFull !== true;
    return {
      ledger: { ...ledger, ...policyOf(plan).admit(ledger, { input, value: arrival.value }, now), cursors },
      feeds: { ...feeds, [link.key]: { ...own(feeds, link.key), arrivals: arrivals.slice(1), caughtUp } },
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

/** Cuts straight from the only link. What is left of a full read is too short for that, and is read again with more. */
function wholeCut({ plan, settings, ledger, feeds }: Collecting): Step | undefined {
  const size = policyOf(plan).cutsEvery;
  const [link, another] = plan.incoming;
  const { groups, queued } = ledger.held ?? NOTHING_HELD;
  if (size === undefined || size > Math.min(settings.batchSize, settings.heldLimit)) return undefined;
  const feed = link && !another && groups + queued === 0 ? own(feeds, link.key) : undefined;
  if (link === undefined || !feed?.arrivals.length) return undefined;
  const leaving = (arrivals: readonly Arrival[]): Collected['feeds'] => ({
    ...feeds,
    [link.key]: { ...feed, arrivals, caughtUp: false },
  });
  const last = feed.arrivals[size - 1];
  if (last === undefined) return feed.isFull ? () => ({ ledger, feeds: leaving([]) }) : undefined;
  return () => {
    const values = feed.arrivals.slice(0, size).map(({ value }) => value);
    const cursors = { ...ledger.cursors, [link.key]: last.position };
    const snapshot = { inputs: { [slotFor(plan.spec, link.to.input).name]: values }, fresh: size };
    return {
      ledger: withSnapshot({ ...ledger, cursors }, snapshot),
      feeds: leaving(feed.arrivals.slice(size)),
    };
  };
}

/** What the task does next if it has room: take a kept value, cut, or admit. */
export function nextStep(facts: Collecting, load?: Load): Step | undefined {
  const { plan, ledger, feeds } = facts;
  const whole = wholeCut(facts);
  if (whole) return whole;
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
    runnerOf(plan).runsUntilReplaced || (load ?? loadOf(ledger.open)).unfinished < concurrencyOf(plan);
  return couldStart ? cutting : undefined;
}

/** Admits values and cuts snapshots for as long as there are values and room. */
export function collect({
  plan,
  settings,
  now,
  awakeSince,
  isPure,
  ledger: before,
  feeds,
}: Collecting): Collected {
  // The open snapshots are kept apart meanwhile, or each cut would copy them.
  const open = [...before.open];
  const unchanged: Ledger = { ...before, open: [] };
  let ledger = unchanged;
  for (let load = loadOf(open); ; ) {
    const facts = { plan, settings, now, awakeSince, isPure, ledger, feeds };
    const step = hasRoom(facts, load) ? nextStep(facts, load) : undefined;
    if (step === undefined) return { ledger: ledger === unchanged ? before : { ...ledger, open }, feeds };
    ({ ledger, feeds } = step());
    if (ledger.open.length === 0) continue;
    load = loadOf(ledger.open, load);
    open.push(...ledger.open);
    ledger = { ...ledger, open: [] };
  }
}
