/** Finds many values by their ids: it searches a log for one, and reads on from there while others are near. */
import { certain } from '../../../machines/kit/invariant.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import { byLane, indexFrom, type Ranked, rankOf } from '../../../machines/pipelines/values/origins.ts';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import { heldRefs } from '../../pipelines/retention/references.ts';
import { ledgerOf } from '../../pipelines/task/reading.ts';
import type { OutputLog, PipelineStore, Placed } from '../../ports/links.ts';
import { type Front, findOutput } from './lookup.ts';

/** Reading past so many values costs about as much as a search. */
const NEAR = 16;
const BATCH = 256;

function isNear({ rank: [major, minor] }: Ranked, next: Ranked | undefined): boolean {
  if (next === undefined) return false;
  return next.rank[0] === major ? next.rank[1] - minor <= NEAR : next.rank[0] - major <= NEAR;
}

/** Damage is left for the search, which meets it only if it hides a value that is wanted. */
function readOn(
  log: OutputLog,
  after: number,
  limit: number,
  signal?: AbortSignal,
): Promise<Placed<Value>[]> {
  return log.read(after, limit, signal).catch((error: unknown) => {
    if (error instanceof Damaged) return [];
    throw error;
  });
}

async function* inLog(
  { stage }: Front,
  log: OutputLog,
  [name, lane]: readonly [string, readonly Ranked[]],
  signal?: AbortSignal,
): AsyncGenerator<Value> {
  const [oldest] = lane.length > 1 ? await readOn(log, 0, 1, signal) : [];
  const start = oldest && rankOf(oldest.entry.id);
  for (let at = start?.lane === name ? indexFrom(lane, start.rank) : 0; at < lane.length; ) {
    const placed = await stage.links.value(certain(lane[at++]).id, signal);
    if (placed === undefined) continue;
    yield placed.entry;
    for (let after = placed.position, before = -1; at > before && isNear(certain(lane[at - 1]), lane[at]); ) {
      before = at;
      const batch = await readOn(log, after, Math.min(BATCH, NEAR * (lane.length - at)), signal);
      for (const { position, entry } of batch) {
        after = position;
        if (entry.id !== lane[at]?.id) continue;
        at += 1;
        yield entry;
      }
    }
  }
}

/** Those that a task of their pipeline holds, although their log may not. */
export async function* heldValues(
  { stage }: Front,
  { spec, tasks }: PipelineStore,
  ids: ReadonlySet<string>,
  signal?: AbortSignal,
): AsyncGenerator<Value> {
  for (const reader of tasks.values())
    for await (const ref of heldRefs(stage, reader, await ledgerOf(reader, signal), signal))
      if (ids.has(ref.id)) yield { ...ref, pipeline: spec.name, inputs: {} };
}

/** For values that have been published. Those that retention has removed are left out. */
export async function valuesWithIds(
  front: Front,
  ids: Iterable<string>,
  signal?: AbortSignal,
): Promise<Map<string, Value>> {
  const found = new Map<string, Value>();
  for (const [name, lane] of byLane(ids)) {
    const address = await front.stage.links.outputOf(certain(rankOf(certain(lane[0]).id)).key, signal);
    if (address === undefined) continue;
    const { pipeline, log } = await findOutput(front, address, signal);
    for await (const value of inLog(front, log, [name, lane], signal)) found.set(value.id, value);
    const missing = new Set(lane.map(({ id }) => id).filter((id) => !found.has(id)));
    if (missing.size === 0) continue;
    for await (const value of heldValues(front, pipeline, missing, signal)) found.set(value.id, value);
  }
  return found;
}
