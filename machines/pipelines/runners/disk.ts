/** Who is to blame when the disk runs out. */
import type { PipelineSettings } from '../settings.ts';

const MIB = 2 ** 20;
/** With less than this free, writes fail. */
export const FULL_DISK_BYTES = 256 * 1024;
/** Faster than most disks, so that a look at the disk comes before a run can reach the reserve. */
const FASTEST_BYTES_PER_MS = 2 * MIB;
const SHORTEST_WAIT_MS = 100;
const WAIT_WHILE_LOW_MS = 1000;

export interface DiskUse {
  readonly freeBytes: number;
  readonly reserveBytes: number;
  /** What was free when the run began. */
  readonly freeAtStart: number;
  /** By the run. */
  readonly writtenBytes: number;
  /** By each of the agent's other runs. */
  readonly othersBytes: readonly number[];
}

/** What the disk had to do with the end of a run. */
export type DiskVerdict =
  /** The run filled it, and has failed. */
  | { readonly kind: 'filled'; readonly reason: string }
  /** Something else filled it, so the run's writes may have failed, whatever its exit code. */
  | { readonly kind: 'full' }
  | { readonly kind: 'fine' };

export interface DiskEvent {
  readonly type: 'disk.filled';
  readonly reason: string;
}

/** Below this, the disk is low. A small disk keeps a tenth of itself free. */
export function reserveOf({ minFreeBytes }: PipelineSettings, totalBytes: number): number {
  return Math.min(minFreeBytes, totalBytes / 10);
}

/** A run that has written less than the reserve, or has not reached it, has not filled the disk. */
export function isSuspect({ freeBytes, reserveBytes, writtenBytes }: Omit<DiskUse, 'othersBytes'>): boolean {
  const limit = Math.max(reserveBytes, FULL_DISK_BYTES);
  return freeBytes < limit && writtenBytes >= limit;
}

/** Runs took most of the room that has gone since this one began, and it is among the largest of them. */
export function fillsDisk(use: DiskUse): boolean {
  const { freeBytes, freeAtStart, writtenBytes, othersBytes } = use;
  const byAllRuns = othersBytes.reduce((sum, bytes) => sum + bytes, writtenBytes);
  return (
    isSuspect(use) &&
    2 * byAllRuns >= freeAtStart - freeBytes &&
    othersBytes.every((bytes) => 2 * writtenBytes >= bytes)
  );
}

export function nextLookMs(settings: PipelineSettings, bytesAboveReserve: number): number {
  if (bytesAboveReserve < 0) return WAIT_WHILE_LOW_MS;
  return Math.min(settings.recheckMs, Math.max(SHORTEST_WAIT_MS, bytesAboveReserve / FASTEST_BYTES_PER_MS));
}

export function mebibytes(bytes: number): string {
  return `${(bytes / MIB).toFixed(1)} MiB`;
}
