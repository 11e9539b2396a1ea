/** Which snapshots a pipeline has run, as its outputs tell, and which of them have been run again since. */
import { drivingInputs, routesOf } from '../../../machines/pipelines/ancestry/routes.ts';
import { upstreamFirst } from '../../../machines/pipelines/plan.ts';
import type { PipelineSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import {
  type Parents,
  parseValueId,
  refOf,
  type TimeWindow,
  type ValueRef,
} from '../../../machines/pipelines/values/value.ts';
import type { Stage } from '../../pipelines/stage.ts';
import { passingDamage } from '../../pipelines/task/damage.ts';
import { parentIds } from '../../pipelines/task/pages.ts';
import { entriesOf } from '../../pipelines/task/reading.ts';
import type { PipelineStore } from '../../ports/links.ts';

export interface PastSnapshot {
  readonly task: TaskSpec;
  readonly parents: Parents;
  readonly window?: TimeWindow;
  readonly version?: string;
  readonly results: readonly string[];
}

export interface PipelineHistory {
  /** Those that no later one has replaced, each after those that it descends from. */
  readonly current: readonly PastSnapshot[];
  /** By the id of each result. */
  readonly makers: ReadonlyMap<string, PastSnapshot>;
}

/** The parents that made a snapshot, without the kept ones. */
export function drivingParents({
  task,
  parents,
}: Pick<PastSnapshot, 'task' | 'parents'>): [input: string, id: string][] {
  const kept = task.inputs.filter((input) => !drivingInputs(task).includes(input)).map(({ name }) => name);
  return Object.entries(parents).flatMap(([input, ids]) =>
    kept.includes(input) ? [] : ids.map((id): [string, string] => [input, id]),
  );
}

/** The inputs whose values wait for each other, so that one that is made again needs the others again too. */
export function matchedInputs(pipeline: PipelineSpec, task: TaskSpec): string[] {
  const { kind } = task.grouping ?? {};
  if (kind === 'join' || kind === 'group' || kind === 'gather')
    return drivingInputs(task).map(({ name }) => name);
  return routesOf(pipeline)
    .families(task)
    .flatMap(({ inputs }) => inputs);
}

/** The same for two runs over the same values, whatever their inputs were called. */
export function signatureOf({ parents, window }: Pick<PastSnapshot, 'parents' | 'window'>): string {
  return `${Object.values(parents).flat().toSorted().join()} ${window?.start}`;
}

async function snapshotsOf(
  stage: Stage,
  { spec, tasks }: PipelineStore,
  task: TaskSpec,
  signal?: AbortSignal,
): Promise<PastSnapshot[]> {
  const found = new Map<
    number,
    Omit<PastSnapshot, 'parents'> & { parents: Map<string, Set<string>>; results: string[] }
  >();
  const onDamage = passingDamage(stage, { pipeline: spec.name, task: task.name });
  for (const log of task.inputs.length > 0 ? (tasks.get(task.name)?.outputs.values() ?? []) : []) {
    for await (const { entry } of entriesOf(log, 0, signal, onDamage)) {
      const origin = parseValueId(entry.id)?.origin;
      if (origin?.kind !== 'snapshot') continue;
      const window = task.grouping?.kind === 'window' ? entry.window : undefined;
      const past = found.get(origin.snapshot) ?? {
        task,
        window,
        version: entry.run?.version,
        parents: new Map<string, Set<string>>(),
        results: [],
      };
      found.set(origin.snapshot, past);
      if (past.results.push(entry.id) > 1 && entry.parents) continue;
      for (const [input, ids] of Object.entries(await parentIds(stage.files, entry, signal))) {
        const known = past.parents.get(input) ?? new Set();
        past.parents.set(input, known);
        for (const id of ids) known.add(id);
      }
    }
  }
  return [...found]
    .filter(([, { parents }]) => parents.size > 0)
    .sort(([a], [b]) => a - b)
    .map(([, past]) => ({
      ...past,
      parents: Object.fromEntries([...past.parents].map(([input, ids]) => [input, [...ids]])),
    }));
}

export async function historyOf(
  stage: Stage,
  store: PipelineStore,
  signal?: AbortSignal,
): Promise<PipelineHistory> {
  const current: PastSnapshot[] = [];
  const makers = new Map<string, PastSnapshot>();
  const replaced = new Set<string>();
  for (const task of upstreamFirst(store.spec)) {
    const snapshots = await snapshotsOf(stage, store, task, signal);
    const newest = new Set(new Map(snapshots.map((past) => [signatureOf(past), past])).values());
    // A batch also holds values that were not made again, so it is not replaced by what follows from those that were.
    const isRemadeWhole = matchedInputs(store.spec, task).length > 0;
    for (const past of snapshots) {
      const isOld = ([, id]: [string, string]): boolean => replaced.has(id);
      const parents = drivingParents(past);
      const isCurrent = newest.has(past) && !(isRemadeWhole ? parents.some(isOld) : parents.every(isOld));
      if (isCurrent) current.push(past);
      for (const id of past.results) makers.set(id, past);
      for (const id of isCurrent ? [] : past.results) replaced.add(id);
    }
  }
  return { current, makers };
}

/** The records of those of these values that are still in their logs. */
export async function recordsOf(
  stage: Stage,
  { spec, tasks }: PipelineStore,
  ids: ReadonlySet<string>,
  signal?: AbortSignal,
): Promise<Map<string, ValueRef>> {
  const keys = new Set([...ids].map((id) => parseValueId(id)?.key));
  const found = new Map<string, ValueRef>();
  for (const [task, { outputs }] of tasks) {
    for (const log of [...outputs.values()].filter(({ key }) => keys.has(key))) {
      for await (const { entry } of entriesOf(
        log,
        0,
        signal,
        passingDamage(stage, { pipeline: spec.name, task }),
      ))
        if (ids.has(entry.id)) found.set(entry.id, refOf(entry));
    }
  }
  return found;
}
