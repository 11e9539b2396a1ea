/** What a chart remembers of a call that keeps failing. */
import { type Backoff, backoffMs } from './backoff.ts';
import { messageOf, Postponed, Refused, Unavailable } from './errors.ts';

export interface Outage {
  /** The id of the call that met it last. It is over when that call is answered. */
  readonly call: string;
  /** Failures in a row. */
  readonly times: number;
  readonly reason: string;
  readonly since?: string;
  /** The failure before had another reason, or there was none. */
  readonly isNew: boolean;
  /** The work goes on again, so there is nothing to tell. A further failure still backs off for longer. */
  readonly hasEased?: true;
  /** If it was `Postponed`: for how long, and how many in a row may have been the work's own fault. */
  readonly postponed?: { readonly waitMs: number; readonly doubts: number };
}

export function prolonged(before: Outage | undefined, call: string, error: unknown): Outage {
  const reason = messageOf(error);
  const since = error instanceof Unavailable ? error.since : undefined;
  const times = (before?.times ?? 0) + 1;
  const outage = { call, times, reason, isNew: reason !== before?.reason, ...(since && { since }) };
  if (!(error instanceof Postponed)) return outage;
  const doubts = error.mostTimes === undefined ? 0 : doubtsIn(before) + 1;
  return { ...outage, postponed: { waitMs: error.waitMs, doubts } };
}

/** For `assign`, where a call lasts too long for its answer to be the news that an outage is over. */
export function eased({ context: { outage } }: { context: { outage?: Outage } }): { outage?: Outage } {
  return { outage: outage && { ...outage, hasEased: true } };
}

export function reasonOf(outage: Outage | undefined): string | undefined {
  return outage === undefined || outage.hasEased ? undefined : dated(outage.reason, outage.since);
}

export function dated(reason: string, since: string | undefined): string {
  return since === undefined ? reason : `${reason} (since ${since.replace(/\.\d+Z$/, 'Z')})`;
}

function doubtsIn(outage: Outage | undefined): number {
  return outage?.postponed?.doubts ?? 0;
}

/** Whether the error is an answer. After any other, the call's outcome is unknown. */
export function isRefusal(before: Outage | undefined, error: unknown): boolean {
  if (error instanceof Postponed) return doubtsIn(before) >= (error.mostTimes ?? Infinity);
  return error instanceof Refused;
}

/** How long to wait before the next try. */
export function waitAfter(outage: Outage | undefined, backoff: Backoff): number {
  return Math.max(backoffMs(backoff, outage?.times ?? 1), outage?.postponed?.waitMs ?? 0);
}
