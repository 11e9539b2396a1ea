/** Running a task again, so that the tasks after it can use what it makes. */
import { Refused } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { ancestorsNamedBy, isGathered } from '../../../machines/pipelines/ancestry/descent.ts';
import { plansOf, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { PipelineSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { slotsOfValue } from '../../../machines/pipelines/task/rewiring.ts';
import { snapshotsOf } from '../../../machines/pipelines/values/replay.ts';
import {
  type Inputs,
  type Parents,
  parentsOf,
  refOf,
  type TaskAddress,
  type ValueRef,
} from '../../../machines/pipelines/values/value.ts';
import { whileStoring } from '../../pipelines/retention/references.ts';
import { versionOf } from '../../pipelines/snapshot/version.ts';
import { pathOf } from '../../pipelines/stage.ts';
import { packed } from '../../pipelines/task/pages.ts';
import { pipelineOf } from '../../pipelines/tree.ts';
import type { StaleReplay } from '../../ports/control.ts';
import type { PipelineStore } from '../../ports/links.ts';
import { valuesWithIds } from './finding.ts';
import {
  drivingParents,
  historyOf,
  matchedInputs,
  type PastSnapshot,
  type PipelineHistory,
  recordsOf,
  signatureOf,
} from './history.ts';
import { type Front, findPlan } from './lookup.ts';
import { valueOf } from './values.ts';

/** A snapshot to run, or values to admit. With a `key`, asking again adds nothing. */
interface Replay extends Pick<PastSnapshot, 'task' | 'parents' | 'window'> {
  readonly kind: 'rerun' | 'admit';
  readonly key?: string;
}

const NO_HISTORY: PipelineHistory = { current: [], makers: new Map() };

function isInsideGather(pipeline: PipelineSpec, { name, outputs }: TaskSpec): boolean {
  const named = outputs.flatMap((output) => [...ancestorsNamedBy(pipeline, `${name}/${output.name}`)]);
  return named.some((ancestor) => isGathered(ancestor) && ancestor !== name);
}

/** A gather takes all the parts of a snapshot or none, so a part is made again from where it was scattered. */
function rootOf(pipeline: PipelineSpec, history: PipelineHistory, wanted: PastSnapshot): PastSnapshot {
  if (!isInsideGather(pipeline, wanted.task)) return wanted;
  const above = drivingParents(wanted).flatMap(([, id]) => history.makers.get(id) ?? []);
  const maker = above.find(({ task }) =>
    task.outputs.some(({ name }) => [...ancestorsNamedBy(pipeline, `${task.name}/${name}`)].some(isGathered)),
  );
  return maker ? rootOf(pipeline, history, maker) : wanted;
}

/** The values that the old results met further on, which the new ones will have to meet too. */
function partnersOf(
  pipeline: PipelineSpec,
  { current }: PipelineHistory,
  roots: readonly PastSnapshot[],
): Map<PastSnapshot, Parents> {
  const remade = new Set(roots.flatMap(({ results }) => results));
  const rerun = new Set(roots);
  const partners = new Map<PastSnapshot, Parents>();
  for (const past of current) {
    if (rerun.has(past) || !drivingParents(past).some(([, id]) => remade.has(id))) continue;
    for (const id of past.results) remade.add(id);
    const matched = matchedInputs(pipeline, past.task);
    const others = Object.entries(past.parents)
      .map(([input, ids]) => [input, ids.filter((id) => matched.includes(input) && !remade.has(id))] as const)
      .filter(([, ids]) => ids.length > 0);
    if (others.length > 0) partners.set(past, Object.fromEntries(others));
  }
  return partners;
}

function replaysOf(
  pipeline: PipelineSpec,
  history: PipelineHistory,
  wanted: readonly PastSnapshot[],
  version?: string,
): Replay[] {
  const roots = [...new Set(wanted.map((past) => rootOf(pipeline, history, past)))];
  const keyOf = ({ results }: PastSnapshot): string | undefined =>
    version && `stale ${results[0]} ${version}`;
  return [
    ...roots.map((past): Replay => ({ ...past, kind: 'rerun', key: keyOf(past) })),
    ...[...partnersOf(pipeline, history, roots)].map(
      ([past, parents]): Replay => ({ task: past.task, parents, kind: 'admit', key: keyOf(past) }),
    ),
  ];
}

function idsOf({ parents }: Pick<Replay, 'parents'>): string[] {
  return Object.values(parents).flat();
}

async function queue(
  { stage }: Front,
  { tasks }: PipelineStore,
  replays: readonly Replay[],
  records: ReadonlyMap<string, ValueRef>,
): Promise<void> {
  for (const { task, kind, parents, window, key } of replays) {
    const inputs: Inputs = Object.fromEntries(
      Object.entries(parents).map(([input, ids]) => [input, ids.map((id) => certain(records.get(id)))]),
    );
    await whileStoring(stage, async () =>
      certain(tasks.get(task.name)).inbox.add(
        { kind, ...(await packed(stage.files, { inputs, window })) },
        key,
      ),
    );
  }
}

/** Nothing is queued unless every id can be used. */
export async function replay(front: Front, address: TaskAddress, ids: readonly string[]): Promise<void> {
  const { pipeline, plan } = await findPlan(front, address);
  const { spec: task } = plan;
  const records = new Map<string, ValueRef>();
  const chosen: ValueRef[] = [];
  const earlier = new Map<string, PastSnapshot>();
  for (const id of ids) {
    const value = await valueOf(front, id);
    const isOurs = value.pipeline === address.pipeline;
    if (isOurs && slotsOfValue(plan, value).length > 0) {
      chosen.push(refOf(value));
      records.set(id, refOf(value));
    } else if (isOurs && value.task === address.task && Object.keys(value.inputs).length > 0) {
      const past = {
        task,
        parents: value.inputs,
        window: task.grouping?.kind === 'window' ? value.window : undefined,
        results: [],
      };
      earlier.set(signatureOf(past), past);
    } else {
      throw new Refused(
        `${id} is neither an input of ${pathOf(address)} nor made by it: it comes from ${pathOf(value)}/${value.output}`,
      );
    }
  }
  const dealt = task.grouping
    ? []
    : snapshotsOf(plan, chosen).map((inputs) => ({ task, parents: parentsOf(inputs), results: [] }));
  const isMatched = pipeline.spec.tasks.some(
    (each) => each !== task && matchedInputs(pipeline.spec, each).length > 0,
  );
  const history = isMatched ? await historyOf(front.stage, pipeline) : NO_HISTORY;
  const known = new Map(
    history.current.filter((past) => past.task.name === task.name).map((past) => [signatureOf(past), past]),
  );
  const wanted = [...dealt, ...earlier.values()].map((past) => known.get(signatureOf(past)) ?? past);
  const replays = [...admissionOf(plan, chosen), ...replaysOf(pipeline.spec, history, wanted)];
  const needed = new Set(replays.flatMap(idsOf).filter((id) => !records.has(id)));
  const found = await valuesWithIds(front, needed);
  for (const id of needed) records.set(id, refOf(found.get(id) ?? (await valueOf(front, id))));
  await queue(front, pipeline, replays, records);
}

/** Only its policy can tell which of these values belong together. */
function admissionOf(plan: TaskPlan, values: readonly ValueRef[]): Replay[] {
  const { spec: task } = plan;
  if (task.grouping === undefined || values.length === 0) return [];
  if (task.grouping.kind === 'window')
    throw new Refused(
      `a window of ${pathOf(plan)} closes once, so name a result that it made, and not its values`,
    );
  const parents = new Map<string, string[]>();
  for (const value of values)
    for (const slot of slotsOfValue(plan, value)) parents.set(slot, [...(parents.get(slot) ?? []), value.id]);
  return [{ kind: 'admit', task, parents: Object.fromEntries(parents) }];
}

export async function replayStale(
  front: Front,
  address: TaskAddress,
  signal: AbortSignal,
): Promise<StaleReplay> {
  const { pipeline, plan } = await findPlan(front, address, signal);
  if (plan.spec.inputs.length === 0 || plan.spec.outputs.length === 0)
    throw new Refused(
      `${pathOf(address)} has no ${plan.spec.inputs.length === 0 ? 'inputs to run again' : 'results that could be stale'}`,
    );
  // The stored spec lacks what may hold secrets, and that is part of the version.
  const running = pipelineOf(front.root(), address.pipeline)?.getSnapshot().context.spec;
  const live = running && plansOf(running).find(({ task }) => task === address.task);
  if (live === undefined)
    throw new Refused(`${address.pipeline} does not run, so its tasks have no version: apply it first`);
  const version = versionOf(front.stage, live);
  const history = await historyOf(front.stage, pipeline, signal);
  const stale = history.current.filter((past) => past.task.name === address.task && past.version !== version);
  const roots = new Map(stale.map((past) => [past, rootOf(pipeline.spec, history, past)]));
  const all = replaysOf(pipeline.spec, history, stale, version);
  const records = await recordsOf(front.stage, pipeline, new Set(all.flatMap(idsOf)), signal);
  const isAtHand = (each: Pick<Replay, 'parents'>): boolean => idsOf(each).every((id) => records.has(id));
  const possible = stale.filter((past) => isAtHand(certain(roots.get(past))));
  await queue(
    front,
    pipeline,
    replaysOf(pipeline.spec, history, possible, version).filter(isAtHand),
    records,
  );
  return { queued: possible.length, unavailable: stale.length - possible.length };
}
