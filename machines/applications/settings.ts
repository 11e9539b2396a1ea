import type { Backoff } from '../kit/backoff.ts';

export interface ApplicationSettings {
  /** Between restarts of one container, after the first, which is immediate. */
  readonly restart: Backoff;
  /** A run this long resets the restart backoff. */
  readonly stableMs: number;
  /** Between tries of a runtime, registry, disk or child that failed. */
  readonly retry: Backoff;
  readonly fetchRetry: Backoff;
  /** The longest wait for any one effect, beyond a container's own grace period. */
  readonly effectMs: number;
  /** The longest that reading a dead container's log may hold up its restart. */
  readonly examineMs: number;
  /** For one image, unless its manifest gives `imagePullTimeout`. */
  readonly pullMs: number;
  /** A pull that moves no byte for this long is given up. */
  readonly pullStallMs: number;
  /** How long a version that never ran holds its start while a newer one is being prepared. */
  readonly yieldMs: number;
  /** How long containers without a health check must stay up to end a version's trial. */
  readonly probationMs: number;
  /** Ends in a row of one container that fail a version's trial. */
  readonly trialFailures: number;
  readonly probeMs: number;
  /** Between full listings of a runtime, which bounds how long a lost event hides a crash. */
  readonly listEveryMs: number;
  readonly logTailLines: number;
  /** At the agent's start, every image that has a `build` is built again. */
  readonly build: boolean;
  /** Every Compose project may take over the containers that Compose made for it. */
  readonly takeOver: boolean;
  /** How much is kept of the logs of runs that are over. */
  readonly previousLogs: {
    /** Of each container, and of the whole application. */
    readonly runs: number;
    readonly runsInAll: number;
    /** Of each run. */
    readonly lines: number;
    readonly bytes: number;
    /** The longest that reading a log, or storing it, may hold up a removal. */
    readonly deadlineMs: number;
  };
}

export const defaultApplicationSettings: ApplicationSettings = {
  restart: { firstMs: 1000, longestMs: 300_000 },
  stableMs: 60_000,
  retry: { firstMs: 500, longestMs: 15_000 },
  fetchRetry: { firstMs: 2000, longestMs: 300_000 },
  effectMs: 120_000,
  examineMs: 2000,
  pullMs: 3_600_000,
  pullStallMs: 180_000,
  yieldMs: 2000,
  probationMs: 10_000,
  trialFailures: 3,
  probeMs: 5000,
  listEveryMs: 15_000,
  logTailLines: 20,
  build: false,
  takeOver: false,
  previousLogs: { runs: 5, runsInAll: 100, lines: 2000, bytes: 256 * 1024, deadlineMs: 10_000 },
};
