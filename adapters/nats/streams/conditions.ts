/** Writes that are stored only if nobody else got there first. */
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { Headers } from '../client/connection.ts';

/** A conditional write found something other than it expected, and stored nothing. */
export class Conflict extends Unavailable {}

/** The header that stores a message only if the newest on its subject has this sequence (0 for none). */
export function afterOnSubject(sequence: number): Headers {
  return { 'Nats-Expected-Last-Subject-Sequence': String(sequence) };
}

/** The same for the stream as a whole, which is cheaper to check. */
export function afterInStream(sequence: number): Headers {
  return { 'Nats-Expected-Last-Sequence': String(sequence) };
}

/** Gives nothing if the write met a `Conflict`. */
export async function unlessConflict<T>(write: Promise<T>): Promise<T | undefined> {
  try {
    return await write;
  } catch (error) {
    if (error instanceof Conflict) return undefined;
    throw error;
  }
}

/** How often a call starts again because another agent was quicker, before it gives up as `contended`. */
export const MOST_ATTEMPTS = 100;

export function contended(what: string): Unavailable {
  return new Unavailable(`${what} keeps changing`);
}
