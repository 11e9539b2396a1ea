import { Refused } from '../../kit/errors.ts';
import { invariant } from '../../kit/invariant.ts';
import { own } from '../../kit/own.ts';
import type { Absence } from '../ancestry/descent.ts';
import type { Holding } from '../policies/policy.ts';
import type { SnapshotContents, Page, Payload, RunRecord } from '../values/value.ts';

const FORMAT = 1;
/** An entry that keeps a part of its ledger apart, which the first release could not read. */
export const FORMAT_WITH_PAGES = 2;
const FAILED_RUNS_KEPT = 5;

export interface Produced extends Payload {
  readonly output: string;
  /** The id of the one value of its input that it was made from, where a step takes them one by one. */
  readonly parent?: string;
}

/** What a successful run made, in order: the values in `pages`, then `values`. */
export interface Result {
  readonly kind: 'succeeded';
  /** Long lists wait in the file store, as JSON arrays of `Produced`, so that a ledger stays small. */
  readonly pages: readonly Page[];
  readonly values: readonly Produced[];
  /** The snapshot's values that its step set aside, each by itself, as `[id, reason]`. */
  readonly aside?: readonly Page[];
  /** By output: what its `fileName` gave. */
  readonly names?: Readonly<Record<string, string>>;
  readonly run: RunRecord;
  readonly storedAt: string;
}

export interface Failure {
  readonly kind: 'failed';
  readonly reason: string;
  readonly exitCode?: number;
  readonly logTail: readonly string[];
}

export type Outcome = Result | Failure | { readonly kind: 'replaced' };

/** A snapshot that was cut and not yet released. */
export interface OpenSnapshot extends SnapshotContents {
  readonly number: number;
  /** How many of its values were in no earlier snapshot. */
  readonly fresh: number;
  readonly failures: number;
  /** A user asked for it again, so no cached result will do. */
  readonly rerun?: true;
  /** Its values made no snapshot, and it only sets them aside. */
  readonly unmatched?: true;
  /** It lacks values that will not come, and only sets the others aside. */
  readonly partial?: true;
  /** It has no values, and only passes on that none will come of it. */
  readonly absent?: Absence;
  readonly lastFailure?: string;
  readonly outcome?: Outcome;
}

export type FinishedSnapshot = OpenSnapshot & { readonly outcome: Outcome };

/** All that a task must remember. Each entry of its journal gives one whole ledger. */
export interface Ledger extends Holding {
  readonly format: number;
  readonly stopped: boolean;
  /** By link: the position of the last value admitted. */
  readonly cursors: Readonly<Record<string, number>>;
  readonly inboxCursor: number;
  readonly lastSnapshot: number;
  /** In the order of their numbers, which is the order of publication. */
  readonly open: readonly OpenSnapshot[];
  /** Counts the launches of a long-lived executor. */
  readonly launch: number;
  /** The tags of the newest failed runs, whose containers stay for inspection. */
  readonly failedRuns: readonly string[];
  readonly published: number;
  /** By log key: how far the task's own logs went when this was journalled, so that a shorter one shows. */
  readonly reached?: Readonly<Record<string, number>>;
}

export const emptyLedger: Ledger = {
  format: FORMAT,
  stopped: false,
  cursors: {},
  inboxCursor: 0,
  slots: {},
  lastSnapshot: 0,
  open: [],
  launch: 1,
  failedRuns: [],
  published: 0,
};

export function checkedLedger(stored: Ledger | undefined): Ledger {
  if (stored === undefined) return emptyLedger;
  if (stored.format !== FORMAT && stored.format !== FORMAT_WITH_PAGES) {
    throw new Refused(
      `The journal has format ${stored.format}, and this Troupe reads up to ${FORMAT_WITH_PAGES}: upgrade Troupe`,
    );
  }
  return sound(stored);
}

/** Checked on the way into the journal and out of it, since everything that a task does follows from these. */
export function sound(ledger: Ledger): Ledger {
  const { open, lastSnapshot, cursors, inboxCursor } = ledger;
  const isInOrder = open.every(({ number }, index) => number < (open[index + 1]?.number ?? lastSnapshot + 1));
  invariant(isInOrder, "a ledger's open snapshots are in order, and none is past its last");
  const positions = [...Object.values(cursors), inboxCursor, lastSnapshot];
  invariant(
    positions.every((position) => Number.isSafeInteger(position) && position >= 0),
    "a ledger's positions are whole numbers",
  );
  return ledger;
}

export function cursorOf({ cursors }: Ledger, key: string): number {
  return own(cursors, key) ?? 0;
}

export function withSnapshot(ledger: Ledger, snapshot: Omit<OpenSnapshot, 'number' | 'failures'>): Ledger {
  const number = ledger.lastSnapshot + 1;
  return { ...ledger, lastSnapshot: number, open: [...ledger.open, { number, failures: 0, ...snapshot }] };
}

function change(ledger: Ledger, number: number, edit: (snapshot: OpenSnapshot) => OpenSnapshot): Ledger {
  return { ...ledger, open: ledger.open.map((open) => (open.number === number ? edit(open) : open)) };
}

function withFailedRun(ledger: Ledger, tag: string): Ledger {
  return { ...ledger, failedRuns: [...ledger.failedRuns, tag].slice(-FAILED_RUNS_KEPT) };
}

export function withFailedAttempt(ledger: Ledger, number: number, { reason }: Failure): Ledger {
  const snapshot = ledger.open.find((open) => open.number === number);
  if (snapshot === undefined) return ledger;
  const counted = change(ledger, number, (open) => ({
    ...open,
    failures: open.failures + 1,
    lastFailure: reason,
  }));
  return withFailedRun(counted, attemptTag(snapshot));
}

export function withOutcome(ledger: Ledger, number: number, outcome: Outcome): Ledger {
  const counted = outcome.kind === 'failed' ? withFailedAttempt(ledger, number, outcome) : ledger;
  return change(counted, number, (open) => ({ ...open, outcome }));
}

/** By snapshot number. */
export function withResults(ledger: Ledger, results: ReadonlyMap<number, Result>): Ledger {
  const open = ledger.open.map((snapshot) => {
    const outcome = results.get(snapshot.number);
    return outcome ? { outcome, ...snapshot } : snapshot;
  });
  return { ...ledger, open };
}

/** A long-lived executor has ended. What it left in `Succeeded` outputs is published like any result. */
export function withLaunchEnded(ledger: Ledger, outcome: Outcome): Ledger {
  const next = { ...ledger, launch: ledger.launch + 1 };
  if (outcome.kind === 'failed') return withFailedRun(next, launchTag(ledger));
  if (outcome.kind === 'replaced' || sizeOf(outcome) === 0) return next;
  return withSnapshot(next, { inputs: {}, fresh: 0, outcome });
}

export function withReleased(ledger: Ledger, through: number): Ledger {
  const succeeded = ledger.open.filter(
    ({ number, outcome }) => number <= through && outcome?.kind === 'succeeded',
  );
  return {
    ...ledger,
    open: ledger.open.filter(({ number }) => number > through),
    published: ledger.published + succeeded.length,
  };
}

export function sizeOf({ pages, values }: Result): number {
  return pages.reduce((sum, { count }) => sum + count, values.length);
}

export function isUnfinished({ outcome }: OpenSnapshot): boolean {
  return outcome === undefined;
}

/** A tag names one run within its task. Its container and folders are named after it. */
export function attemptTag({ number, failures }: Pick<OpenSnapshot, 'number' | 'failures'>): string {
  return `${number}-${failures + 1}`;
}

export function launchTag({ launch }: Ledger): string {
  return `x${launch}`;
}

/** The runs that may be going on, or yet to start. */
export function liveTags(ledger: Ledger): string[] {
  return [...ledger.open.filter(isUnfinished).map(attemptTag), launchTag(ledger)];
}
