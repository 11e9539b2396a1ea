import { messageOf, Refused } from '../../kit/errors.ts';
import type { DiskVerdict } from '../runners/disk.ts';
import type { Calling } from '../settings.ts';
import type { Failure } from '../task/ledger.ts';

export const OUT_OF_MEMORY = 'ran out of memory';

export function failure(reason: string, exitCode?: number): Failure {
  return { kind: 'failed', reason, logTail: [], ...(exitCode === undefined ? {} : { exitCode }) };
}

/** A run could not begin for want of a secret or an application, which is no fault of its own. */
export class Lacking extends Refused {}

export function isLack(outcome: object): boolean {
  return 'isLack' in outcome;
}

/** The failure that an effect's error makes. */
export function failureOf({ event }: { readonly event: { readonly error: unknown } }): Failure {
  return { ...failure(messageOf(event.error)), ...(event.error instanceof Lacking && { isLack: true }) };
}

export function diskFailure(verdict: DiskVerdict | undefined): Failure | undefined {
  return verdict?.kind === 'filled' ? failure(verdict.reason) : undefined;
}

export function withLogTail<Outcome extends { readonly kind: string } | undefined>(
  outcome: Outcome,
  logTail: readonly string[],
): Outcome {
  return outcome?.kind === 'failed' ? { ...outcome, logTail } : outcome;
}

export function timedOut(timeoutMs = 0): Failure {
  return failure(`timed out after ${timeoutMs / 1000}s`);
}

export function didNotStart({ settings, outage }: Calling): Failure {
  return failure(
    `did not start within ${settings.startDeadlineMs / 1000}s${outage ? `: ${outage.reason}` : ''}`,
  );
}

/** A timer cannot be set further ahead than this. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

export function timeoutDelay(timeoutMs: number | undefined): number {
  return Math.min(LONGEST_DELAY_MS, timeoutMs ?? LONGEST_DELAY_MS);
}
