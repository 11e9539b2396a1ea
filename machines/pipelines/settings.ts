import type { Backoff } from '../kit/backoff.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';

const MINUTE = 60_000;
const MIB = 1024 * 1024;

export const defaultPipelineSettings = {
  /** Unread values on a link at which its producer pauses. */
  backlogLimit: 10_000,
  /** The same on a link into a task that sends to the outside, for as long as the disk is not low. */
  outboundLimit: Number.MAX_SAFE_INTEGER,
  /** Values that one task holds in its batches, joins, groups, gathers and windows. */
  heldLimit: 250_000,
  maxUploadBytes: 16 * 1024 * MIB,
  /** With less free disk than this, no new value is taken in. */
  minFreeBytes: 256 * MIB,
  /** Snapshots that may be cut ahead of their turn, so that no run waits for the journal. */
  lookahead: 16,
  /** Small snapshots of a pure built-in type that share one call. As many may be cut ahead of their turn. */
  groupSize: 256,
  /** What that call has not finished by then is attempted by itself. */
  groupPatienceMs: 2000,
  /** Runs at once over all tasks. A task that has none may always start one. */
  maxRuns: 16,
  /** A warm worker leaves when it has had no job for this long. */
  workerIdleMs: MINUTE,
  /** How long a cached result can be reused. */
  cacheKeepMs: 30 * 24 * 60 * MINUTE,
  /** Values read or appended in one go. */
  batchSize: 1024,
  /** With more values than this in its slots and snapshots, a journal entry has only their ids. */
  entryRecords: 1024,
  /** More changes than this to what a task holds go into a page, and not into the entry. */
  entryChanges: 128,
  /** After a batch, journal and intake rest this long, so that the next one is larger. */
  lingerMs: 4,

  retryFirstMs: 1000,
  retryLongestMs: 30_000,
  outageFirstMs: 100,
  outageLongestMs: 2000,
  /** An executor that lasts this long is launched again without delay. */
  stableRunMs: MINUTE,
  stopGraceMs: 10_000,

  /** A net under the adapters' own deadlines. */
  callDeadlineMs: 2 * MINUTE,
  pullDeadlineMs: 60 * MINUTE,
  /** How long an attempt waits for a registry that cannot be reached. */
  registryPatienceMs: MINUTE / 2,
  /** For creating and starting a run. On Kubernetes it includes scheduling and the pull. */
  startDeadlineMs: 10 * MINUTE,
  /** For checking, copying or storing a run's payloads. */
  payloadDeadlineMs: 120 * MINUTE,
  /** A long wait for a run's end is renewed this often, in case the answer was lost. */
  recheckMs: 30_000,
  /** How long a command or an upload waits for the link layer. */
  requestDeadlineMs: MINUTE,

  retentionIntervalMs: 5 * MINUTE,
  /** A payload is safe from the sweep for this long after it was stored. */
  sweepGraceMs: 10 * MINUTE,
  /** So many values of an output share a summary, which the sweep and searches read in their place. */
  segmentValues: 4096,
  /** An inbox remembers idempotency keys for this long, and for this many values. */
  keyKeepMs: 24 * 60 * MINUTE,
  keyKeepCount: 10_000,
};

export type PipelineSettings = Readonly<typeof defaultPipelineSettings>;

/** The part of a context that `call` needs. */
export interface Calling {
  readonly settings: PipelineSettings;
  readonly outage?: Outage;
}

type Scope = { readonly context: Calling };

/** Between attempts, launches and restarts. */
export function retryBackoff(settings: PipelineSettings): Backoff {
  return { firstMs: settings.retryFirstMs, longestMs: settings.retryLongestMs };
}

export function restartTiming({ settings }: Calling): { backoff: Backoff; stableMs: number } {
  return { backoff: retryBackoff(settings), stableMs: settings.stableRunMs };
}

export const callDelays = {
  deadline: ({ context }: Scope): number => context.settings.callDeadlineMs,
  backoff: ({ context: { outage, settings } }: Scope): number =>
    waitAfter(outage, { firstMs: settings.outageFirstMs, longestMs: settings.outageLongestMs }),
};
