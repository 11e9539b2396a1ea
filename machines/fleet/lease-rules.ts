import { FLEET_FORMAT, type Lease, type OwnerNews, type Party } from './records.ts';

/** How much an agent wants a lease. */
export type Stance =
  /** Takes it when it is free, and asks a busier holder for it. */
  | 'fair'
  /** Takes it when it is free, and never asks or gives way. */
  | 'ifFree'
  /** Asks any holder for it. */
  | 'always'
  /** Does not take it, and gives way to anyone. */
  | 'never';

/** One look at a lease, and at the work that goes with it. */
export interface LeaseObservation {
  readonly revision: number;
  readonly lease: Lease | undefined;
  readonly me: Party;
  readonly stance: Stance;
  readonly stopped: boolean;
  /** Someone else has written the task's journal. */
  readonly fenced: boolean;
  /** Ending the work now would repeat no run. */
  readonly atRest: boolean;
  readonly news: OwnerNews | undefined;
}

const UNWILLING = Number.MAX_SAFE_INTEGER;
const INSISTENT = -1;

/** The load that an agent declares, so that one comparison settles who should have a lease. */
function party({ me, stance }: LeaseObservation): Party {
  const load = { fair: me.load, ifFree: 0, always: INSISTENT, never: UNWILLING }[stance];
  return { ...me, load };
}

export function isMine({ lease, me }: LeaseObservation): boolean {
  return lease?.holder.id === me.id;
}

/** Between two agents with a fair stance a move always narrows the gap, so moves come to an end. */
export function shouldAsk(seen: LeaseObservation): boolean {
  const { lease, stance } = seen;
  if (lease === undefined || lease.heir !== undefined) return false;
  if (stance === 'ifFree') return lease.holder.load === UNWILLING;
  return party(seen).load < lease.holder.load;
}

export function shouldGiveWay(seen: LeaseObservation): boolean {
  return seen.lease?.heir !== undefined && seen.lease.heir.load < party(seen).load;
}

export function showsNoLife(before: Lease | undefined, now: Lease | undefined): boolean {
  return before !== undefined && before.beat === now?.beat && before.holder.id === now.holder.id;
}

export function held(seen: LeaseObservation, heir?: Party): Lease {
  const beat = (seen.lease?.beat ?? 0) + 1;
  return { format: FLEET_FORMAT, holder: party(seen), beat, heir, news: seen.news };
}

export function askedFor(seen: LeaseObservation): Lease {
  return { ...(seen.lease ?? held(seen)), heir: party(seen) };
}

export function handedTo(seen: LeaseObservation, heir: Party): Lease {
  return { ...held(seen), holder: heir, news: undefined };
}
