/** Keeps a task from numbering two snapshots alike, when a power cut can take every trace of the first. */
import type { Unflushed } from '../../../actors/ports/links.ts';
import type { Records } from '../../../actors/ports/state.ts';

/** One flush covers so many snapshots. */
const AHEAD = 1000;

export interface Reservation {
  /** How many cuts there had been when this was written. */
  readonly cuts: number;
  /** No snapshot has had a higher number. */
  readonly through: number;
  /** What `through` was at the last cut. */
  readonly spent: number;
}

/** What the agent knows of writes that NATS may not have flushed. */
export interface FlushHistory {
  /** Whether this agent's writes are flushed. */
  readonly sync: boolean;
  /** The power cuts that found writes unflushed. */
  readonly cuts: { readonly count: number; readonly isRecent: boolean };
  /** By task key. These are always flushed. */
  readonly reservations: Records<Reservation>;
}

export function unflushedOf(key: string, { sync, cuts, reservations }: FlushHistory): Unflushed {
  let known: Reservation | undefined;
  async function current(): Promise<Reservation> {
    const found = known ?? (await reservations.get(key)) ?? { cuts: 0, through: 0, spent: 0 };
    return (known = found.cuts < cuts.count ? { ...found, cuts: cuts.count, spent: found.through } : found);
  }
  return {
    cuts: cuts.count,
    spent: async () => (await current()).spent,
    async reserve(snapshot) {
      if (sync) return;
      const reservation = await current();
      if (snapshot <= reservation.through) return;
      const next = { ...reservation, through: snapshot + AHEAD - 1 };
      await reservations.put(key, next);
      known = next;
    },
  };
}
