import type { Span } from '../../../machines/pipelines/values/extent.ts';
import type { NatsKeyedStore } from './keyed-store.ts';
import { contended, MOST_ATTEMPTS } from './stream.ts';

/** What is recorded of a log beside its stream. */
export interface Bounds {
  /** The last trimmed position. */
  readonly trimmed: number;
  readonly gaps: readonly Span[];
  /** Messages past this position are in other blocks than any damage that was found. */
  readonly sealed: number;
}

/** By log key. A log that never lost anything has only its last trimmed position. */
export type Trims = NatsKeyedStore<number | Bounds>;

function boundsOf(item: number | Bounds = 0): Bounds {
  return typeof item === 'number' ? { trimmed: item, gaps: [], sealed: 0 } : item;
}

export async function readBounds(trims: Trims, key: string, signal?: AbortSignal): Promise<Bounds> {
  return boundsOf(await trims.get(key, signal));
}

/** `edit` is repeated if another agent was quicker. It gives its argument back to change nothing. */
export async function changeBounds(
  trims: Trims,
  key: string,
  edit: (bounds: Bounds) => Bounds | Promise<Bounds>,
  signal?: AbortSignal,
): Promise<{ before: Bounds; after: Bounds }> {
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const { item, message } = await trims.held(key, signal);
    const before = boundsOf(item);
    const after = await edit(before);
    const stored = after.gaps.length > 0 ? after : after.trimmed;
    if (after === before || (await trims.swap(key, message, stored, signal))) return { before, after };
  }
  throw contended(`The record of the log ${key}`);
}
