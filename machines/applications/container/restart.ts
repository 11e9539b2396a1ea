import { backoffMs } from '../../kit/backoff.ts';
import type { ApplicationSettings } from '../settings.ts';
import type { RestartPolicy } from '../spec.ts';

/** How one run of a container or exec ended, or why it never began. */
export interface Ending {
  readonly kind: 'exited' | 'crashed' | 'out-of-memory' | 'vanished' | 'unhealthy' | 'refused';
  readonly reason: string;
  readonly exitCode?: number;
  readonly logTail: readonly string[];
  /** It did not end by itself, so this may have been the start of a shutdown. */
  readonly stoppedFromOutside?: boolean;
}

export interface RestartHistory {
  /** Ends in a row, with no stable run between them. */
  readonly failures: number;
  /** Restarts so far, which `maximumRetryCount` limits. */
  readonly retries: number;
}

export type Verdict = RestartHistory &
  ({ readonly stay: true } | { readonly stay: false; readonly waitMs: number });

/** What follows a run that lasted `ranMs`. `luck`, from 0 up to 1, spreads the waits of a fleet. */
export function judge(
  policy: RestartPolicy,
  history: RestartHistory,
  run: { readonly kind: Ending['kind']; readonly ranMs: number; readonly luck: number },
  settings: Pick<ApplicationSettings, 'restart' | 'stableMs'>,
): Verdict {
  const failures = run.ranMs >= settings.stableMs ? 1 : history.failures + 1;
  // As in Docker, a count of zero sets no limit.
  const spent = history.retries >= (policy.maximumRetryCount || Number.POSITIVE_INFINITY);
  if (policy.name === 'no' || (policy.name === 'on-failure' && (run.kind === 'exited' || spent))) {
    return { stay: true, failures, retries: history.retries };
  }
  const waitMs = failures === 1 ? 0 : backoffMs(settings.restart, failures - 1) * (1 - run.luck / 4);
  return { stay: false, failures, retries: history.retries + 1, waitMs: Math.round(waitMs) };
}
