import { isCurrent } from '../../machines/fleet/records.ts';
import { Corrupt, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Declaration } from '../../machines/pipelines/pipeline.machine.ts';
import type { TaskPlan } from '../../machines/pipelines/plan.ts';
import type { FleetStamp, PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Append, Recovered } from '../../machines/pipelines/task/context.ts';
import type { Outcome } from '../../machines/pipelines/task/ledger.ts';
import { LABEL } from '../../machines/workloads/workload.ts';
import { vet as vetAlone } from '../pipelines/pipeline.effects.ts';
import { urisInResult } from '../pipelines/retention/references.ts';
import { labelsOf } from '../pipelines/runners/naming.ts';
import { pathOf, type Stage } from '../pipelines/stage.ts';
import { removeRuns } from '../pipelines/task/collector.effects.ts';
import * as alone from '../pipelines/task/link-effects.ts';
import { mendLogs } from '../pipelines/task/recovery.ts';
import type { FleetMember } from './member.ts';

/** The effects of pipelines and tasks that differ on a fleet, where another agent may know better. */

async function mustBeCurrent(
  { desired }: FleetMember,
  name: string,
  stamp: FleetStamp | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (isCurrent((await desired.read(signal)).item, name, stamp)) return;
  throw new Unavailable(`the fleet no longer wants this version of ${name}, and this agent is catching up`);
}

/** Whoever applied the spec has checked what it drops. Agents that each decided again could disagree. */
export async function vet(
  member: FleetMember,
  stage: Stage,
  { spec }: Declaration,
  signal: AbortSignal,
): Promise<void> {
  const { name } = member.desired.store;
  if (spec.fleet?.name !== name)
    throw new Refused(
      `it is not of the fleet ${name}: delete it here, and use "troupe apply --fleet ${name}"`,
    );
  await vetAlone(stage, { spec, dropData: true }, signal);
}

function hasExecutor(spec: PipelineSpec | undefined): boolean {
  return spec?.tasks.some(({ executor }) => executor !== undefined) === true;
}

/** The stored spec is already the new one, so what is to go is found in the runtime. */
async function removeDroppedRuns(stage: Stage, spec: PipelineSpec, signal: AbortSignal): Promise<void> {
  const before = stage.stores.get(spec.name)?.spec;
  if (!hasExecutor(before ?? spec)) return;
  const workloads = await stage.runtime.list(labelsOf(stage, spec.name), signal);
  const known = before?.tasks.filter(({ executor }) => executor !== undefined) ?? [];
  const names = [
    ...known.map(({ name }) => name),
    ...workloads.flatMap(({ labels }) => labels[LABEL.task] ?? []),
  ];
  for (const name of new Set(names)) {
    const next = spec.tasks.find((task) => task.name === name);
    const hadService = known.some((task) => task.name === name && task.servicePorts.length > 0);
    if (next?.executor === undefined || (hadService && next.servicePorts.length === 0))
      await removeRuns(stage, spec.name, name, signal);
  }
}

export async function open(
  member: FleetMember,
  stage: Stage,
  spec: PipelineSpec,
  signal: AbortSignal,
): Promise<{ stopped: boolean }> {
  await mustBeCurrent(member, spec.name, spec.fleet, signal);
  if (member.tasks !== 'none') await removeDroppedRuns(stage, spec, signal);
  const store = await stage.links.open(spec, signal);
  await mendLogs(store, signal);
  signal.throwIfAborted();
  stage.stores.set(spec.name, store);
  stage.knownLedgers.clear();
  // Each lease tells its task whether the fleet has stopped it.
  return { stopped: false };
}

/** Touches nothing in NATS, where the pipeline may be purged already, or be applied again. */
export async function dismantle(
  member: FleetMember,
  stage: Stage,
  pipeline: string,
  signal: AbortSignal,
): Promise<void> {
  const store = stage.stores.get(pipeline);
  if (member.tasks !== 'none' && (store === undefined || hasExecutor(store.spec))) {
    await removeRuns(stage, pipeline, undefined, signal).catch((error: unknown) => {
      // It may never have had an executor, nor this agent an engine. The next start looks again.
      if (store !== undefined) throw error;
    });
  }
  for (const task of store?.tasks.keys() ?? []) stage.offers.delete(pathOf({ pipeline, task }));
  stage.stores.delete(pipeline);
}

/**
 * A ledger fitted to an old plan would lose the cursors and slots of the new one. Checking between the read and the
 * conditional claim rules that out: if an owner with a newer plan writes after the read, the claim fails.
 */
export async function readJournal(
  member: FleetMember,
  stage: Stage,
  plan: TaskPlan,
  signal: AbortSignal,
): Promise<Recovered> {
  const recovered = await alone.readJournal(stage, plan, signal);
  await mustBeCurrent(member, plan.pipeline, plan.fleet, signal);
  return recovered;
}

const journalled = new WeakSet<Outcome>();

/** A long run's first outputs were named nowhere that a sweep on another agent could see, so share them again. */
export async function appendToJournal(
  member: FleetMember,
  stage: Stage,
  append: Append,
  signal: AbortSignal,
): Promise<number> {
  const results = append.ledger.open.flatMap(({ outcome }) =>
    outcome?.kind === 'succeeded' && !journalled.has(outcome) ? [outcome] : [],
  );
  // A payload that is nowhere fails the run that needs it, and must not hold up this task.
  const unlessLost = (error: unknown): void => {
    if (!(error instanceof Corrupt)) throw error;
  };
  const share = async (result: (typeof results)[number]): Promise<void> => {
    for await (const uri of urisInResult(stage, result))
      await member.files.share(uri, signal).catch(unlessLost);
  };
  await Promise.all(results.map((result) => share(result).catch(unlessLost)));
  const revision = await alone.appendToJournal(stage, append, signal);
  for (const result of results) journalled.add(result);
  return revision;
}
