/** A value's ancestors and descendants. Of those that it has given, it remembers only the ids. */
import { linksFrom } from '../../../machines/pipelines/plan.ts';
import { byLane, coversAny, rankOf } from '../../../machines/pipelines/values/origins.ts';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import { Segments } from '../../pipelines/retention/segments.ts';
import type { Outline } from '../../pipelines/retention/summary.ts';
import { parentIds } from '../../pipelines/task/pages.ts';
import type { Relative } from '../../ports/control.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { valuesWithIds } from './finding.ts';
import { type Front, findPipeline } from './lookup.ts';
import { valueOf, withAllParents } from './values.ts';

const FOUND_TOGETHER = 4096;

/** In the order of the ids. */
async function* valuesNamed(
  front: Front,
  ids: ReadonlySet<string>,
  signal: AbortSignal,
): AsyncGenerator<Value> {
  const all = [...ids];
  for (let at = 0; at < all.length; at += FOUND_TOGETHER) {
    const some = all.slice(at, at + FOUND_TOGETHER);
    const found = await valuesWithIds(front, some, signal);
    yield* some.flatMap((id) => found.get(id) ?? []);
  }
}

function readersOf({ spec, tasks }: PipelineStore, ids: ReadonlySet<string>): TaskStore[] {
  const keys = new Set([...ids].map((id) => rankOf(id)?.key));
  const outputs = [...tasks].flatMap(([task, store]) =>
    [...store.outputs].map(([output, { key }]) => ({ task, output, key })),
  );
  const names = [...keys]
    .flatMap((wanted) => outputs.filter(({ key }) => key === wanted))
    .flatMap(({ task, output }) => linksFrom(spec, task, output).map(({ to }) => to.task));
  return [...new Set(names)].flatMap((name) => tasks.get(name) ?? []);
}

async function* childrenOf(
  front: Front,
  pipeline: string,
  ids: ReadonlySet<string>,
  signal: AbortSignal,
): AsyncGenerator<Value> {
  const lanes = byLane(ids);
  const mayHoldOne = ({ parents }: Outline): boolean => parents === undefined || coversAny(parents, lanes);
  let last: { page: string | undefined; isChild: boolean } | undefined;
  for (const reader of readersOf(await findPipeline(front, pipeline, signal), ids)) {
    for (const log of reader.outputs.values()) {
      for await (const { entry } of new Segments(front.stage, reader, log, signal).values(mayHoldOne)) {
        // The results of one run share their pages.
        const page = entry.parents?.[0]?.uri;
        if (page === undefined || page !== last?.page) {
          const parents = Object.values(await parentIds(front.stage.files, entry, signal));
          last = { page, isChild: parents.some((each) => each.some((id) => ids.has(id))) };
        }
        if (last.isChild) yield entry;
      }
    }
  }
}

export async function* lineageOf(
  front: Front,
  id: string,
  direction: 'backwards' | 'forwards',
  signal: AbortSignal,
): AsyncGenerator<Relative> {
  const start = await valueOf(front, id, signal);
  const isBackwards = direction === 'backwards';
  const leadsOf = (value: Value): string[] => (isBackwards ? Object.values(value.inputs).flat() : [value.id]);
  const seen = new Set([id]);
  for (let distance = 1, leads = new Set(leadsOf(start)); leads.size > 0; distance += 1) {
    const relatives = isBackwards
      ? valuesNamed(front, leads, signal)
      : childrenOf(front, start.pipeline, leads, signal);
    leads = new Set();
    for await (const relative of relatives) {
      if (seen.has(relative.id)) continue;
      seen.add(relative.id);
      const value = await withAllParents(front, relative, signal);
      for (const lead of leadsOf(value)) leads.add(lead);
      yield { value, distance };
    }
  }
}
