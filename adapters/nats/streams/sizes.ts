/**
 * The sizes of streams, in an account that demands one of each. The server reserves all of it, so a stream begins
 * small and grows as it fills.
 */
import type { Session } from '../client/dial.ts';
import { LOCKS, type StreamLayout } from './layout.ts';

const LEAST_BYTES = 256 * 1024;
/** More than the server adds to a message as it stores it. */
const OVERHEAD_BYTES = 4096;

export function isInbox({ config }: StreamLayout): boolean {
  return config.duplicate_window !== undefined;
}

export function grows(layout: StreamLayout, { account }: Session): boolean {
  return account.needsSizes && layout.config.max_msgs === undefined && layout !== LOCKS;
}

export function firstSize(layout: StreamLayout, { account, maxPayload }: Session): object {
  if (!account.needsSizes) return {};
  // A journal makes room by itself, and senders to an inbox wait for no agent.
  const isJournal = layout.config.max_msgs !== undefined;
  const bytes = isJournal || isInbox(layout) ? 2 * (maxPayload + OVERHEAD_BYTES) : LEAST_BYTES;
  return { max_bytes: Math.min(bytes, account.mostStreamBytes), discard: isJournal ? 'old' : 'new' };
}

export function hasRoom(size: number, held: number, more: number): boolean {
  return held + more + OVERHEAD_BYTES <= size;
}

/** The sizes to ask for, in turn, so that the stream holds so many bytes more. None if it does already. */
export function largerSizes(size: number, held: number, more: number, { account }: Session): number[] {
  if (hasRoom(size, held, more)) return [];
  const least = held + more + OVERHEAD_BYTES;
  return [Math.max(2 * size, least), least]
    .map((bytes) => Math.min(bytes, account.mostStreamBytes))
    .filter((bytes) => bytes > size && bytes >= least);
}
