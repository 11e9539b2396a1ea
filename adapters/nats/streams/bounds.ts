import type { Span } from '../../../machines/pipelines/values/extent.ts';
import type { NatsKeyedStore } from './keyed-store.ts';
import { contended, MOST_ATTEMPTS } from './conditions.ts';

/** What is recorded of a log beside its stream. */
export interface Bounds {
  /** The last trimmed sequence. */
  readonly trimmed: number;
  /** The last trimmed position of a value, which in an output can lie further on. */
  readonly hidden: number;
  readonly gaps: readonly Span[];
  /** Messages past this sequence are in other blocks than any damage that was found. */
  readonly sealed: number;
  /** How far positions have run ahead of sequences, where an output has lost the messages that said so. */
  readonly lead: number;
}

/** By log key. A bare number is the last trimmed sequence, where there is no more to say. */
export type Trims = NatsKeyedStore<number | Partial<Bounds>>;

function boundsOf(item: number | Partial<Bounds> = 0): Bounds {
  const given = typeof item === 'number' ? { trimmed: item } : item;
  const { trimmed = 0, hidden = 0, gaps = [], sealed = 0, lead = 0 } = given;
  return { trimmed, hidden: Math.max(hidden, trimmed), gaps, sealed, lead };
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
    const isBare = after.gaps.length === 0 && after.hidden <= after.trimmed && after.lead === 0;
    const stored = isBare ? after.trimmed : after;
    if (after === before || (await trims.swap(key, message, stored, signal))) return { before, after };
  }
  throw contended(`The record of the log ${key}`);
}
