import { messageOf } from '../errors.ts';
import type { DiskVerdict } from './disk.ts';
import type { Failure } from './ledger.ts';
import { errorOf, type Patience } from './patience.ts';

export const OUT_OF_MEMORY = 'ran out of memory';

export function failure(reason: string, exitCode?: number): Failure {
  return { kind: 'failed', reason, logTail: [], ...(exitCode === undefined ? {} : { exitCode }) };
}

/** The failure that an effect's error makes. */
export function failureOf({ event }: { readonly event: object }): Failure {
  return failure(messageOf(errorOf(event)));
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

export function didNotStart({ settings, trouble }: Patience): Failure {
  return failure(`did not start within ${settings.startDeadlineMs / 1000}s${trouble ? `: ${trouble}` : ''}`);
}

/** A timer cannot be set further ahead than this. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

export function timeoutDelay(timeoutMs: number | undefined): number {
  return Math.min(LONGEST_DELAY_MS, timeoutMs ?? LONGEST_DELAY_MS);
}
