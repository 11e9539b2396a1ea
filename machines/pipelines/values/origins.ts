/** The order in which values lie in their output, as their ids tell it. */
import { parseValueId } from './value.ts';

export type Rank = readonly [major: number, minor: number];

/** A lane is one kind of origin in one output. Ranks rise along it. */
export function rankOf(id: string): { key: string; lane: string; rank: Rank } | undefined {
  const parsed = parseValueId(id);
  if (parsed === undefined) return undefined;
  const { key, origin } = parsed;
  const rank: Rank = origin.kind === 'inbox' ? [origin.position, 0] : [origin.snapshot, origin.index];
  return { key, lane: `${key} ${origin.kind}`, rank };
}

export function compareRanks(a: Rank, b: Rank): number {
  return a[0] - b[0] || a[1] - b[1];
}

export interface Ranked {
  readonly id: string;
  readonly rank: Rank;
}

/** Each lane's ids in order. What is no id is left out. */
export function byLane(ids: Iterable<string>): Map<string, Ranked[]> {
  const lanes = new Map<string, Ranked[]>();
  for (const id of ids) {
    const found = rankOf(id);
    if (found === undefined) continue;
    const lane = lanes.get(found.lane) ?? [];
    lanes.set(found.lane, lane);
    lane.push({ id, rank: found.rank });
  }
  for (const lane of lanes.values()) lane.sort((a, b) => compareRanks(a.rank, b.rank));
  return lanes;
}

/** The index of the first in a lane that is not before this rank. */
export function indexFrom(lane: readonly Ranked[], rank: Rank): number {
  let low = 0;
  for (let high = lane.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (compareRanks(lane[middle]?.rank ?? rank, rank) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** By lane, the lowest and the highest rank among some ids. */
export type RankRanges = Record<string, readonly [low: Rank, high: Rank]>;

export function widen(ranges: RankRanges, id: string): void {
  const found = rankOf(id);
  if (found === undefined) return;
  const { lane, rank } = found;
  const [low, high] = ranges[lane] ?? [rank, rank];
  ranges[lane] = [compareRanks(rank, low) < 0 ? rank : low, compareRanks(rank, high) > 0 ? rank : high];
}

export function coversAny(ranges: RankRanges, lanes: ReadonlyMap<string, readonly Ranked[]>): boolean {
  return Object.entries(ranges).some(([name, [low, high]]) => {
    const lane = lanes.get(name) ?? [];
    const next = lane[indexFrom(lane, low)];
    return next !== undefined && compareRanks(next.rank, high) <= 0;
  });
}
