/** How a ledger goes on when it, or what it names, has lost its newest part. */
import { failure } from '../snapshot/failures.ts';
import { isUnfinished, type Ledger, type OpenSnapshot } from './ledger.ts';

/** What other stores show of a task's work. None of it is ahead of a journal that has lost nothing. */
export interface Traces {
  /** The highest snapshot that has a value in an output, or was set aside. */
  readonly published: number;
  /** The highest snapshot that a run was begun for. */
  readonly begun: number;
  /** The highest that may have been used without a trace, before a power cut. It proves no loss. */
  readonly spent?: number;
  /** The committed snapshots whose payloads the file store lacks. */
  readonly lostResults: readonly { readonly number: number; readonly reason: string }[];
  /** What the server says that the journal has lost. */
  readonly lostEntries?: string;
  /** Why a part of what the task held cannot be read. */
  readonly lostPage?: string;
}

function isOvertaken(open: OpenSnapshot, { published }: Traces): boolean {
  return isUnfinished(open) && open.number <= published;
}

/**
 * A number that was used in the lost entries may have stood for other inputs, or another result. Outputs would
 * skip what came under it, and an old run would be adopted. So whatever is yet to run gets a number past those.
 */
export function caughtUp(ledger: Ledger, traces: Traces): Ledger {
  const open = ledger.open.map((snapshot) => {
    const lost = traces.lostResults.find(({ number }) => number === snapshot.number);
    return lost ? { ...snapshot, outcome: failure(`its result is lost: ${lost.reason}`) } : snapshot;
  });
  const used = Math.max(ledger.lastSnapshot, traces.published, traces.begun, traces.spent ?? 0);
  if (!open.some((snapshot) => isOvertaken(snapshot, traces))) return { ...ledger, open, lastSnapshot: used };
  const kept = open.filter((snapshot) => !isUnfinished(snapshot) && snapshot.number <= traces.published);
  const renumbered = open
    .filter((snapshot) => !kept.includes(snapshot))
    .map((snapshot, index) => ({ ...snapshot, number: used + index + 1 }));
  return { ...ledger, open: [...kept, ...renumbered], lastSnapshot: used + renumbered.length };
}

/** What going on from this ledger may repeat. */
export function repeatsOf(ledger: Ledger, published: number): string {
  const first = ledger.open.find(isUnfinished)?.number ?? ledger.lastSnapshot + 1;
  if (first > published) return 'Runs that had not published yet may be repeated';
  const which = first === published ? `snapshot ${first}` : `snapshots ${first} to ${published}`;
  return `The results of ${which} will be made and published again, under new ids`;
}

/** What the user must be told, a sentence each. */
export function lostWork(ledger: Ledger, traces: Traces): string[] {
  const isBehind =
    Math.max(traces.published, traces.begun) > ledger.lastSnapshot ||
    ledger.open.some((snapshot) => isOvertaken(snapshot, traces));
  const cause = traces.lostEntries ?? (isBehind ? 'its journal has lost its newest entries' : undefined);
  return [
    ...(cause === undefined
      ? []
      : [`recent work was lost: ${cause}. ${repeatsOf(ledger, traces.published)}`]),
    ...(traces.lostPage === undefined
      ? []
      : [`some of the values that it had collected are lost, or will be used again: ${traces.lostPage}`]),
    ...traces.lostResults.map(
      ({ number, reason }) => `the result of snapshot ${number} was lost, so it is set aside: ${reason}`,
    ),
  ];
}
