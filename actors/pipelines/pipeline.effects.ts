import { Refused, Unavailable } from '../../machines/kit/errors.ts';
import { type Holdings, lossesOf, unread } from '../../machines/pipelines/changes.ts';
import type { Declaration } from '../../machines/pipelines/pipeline.machine.ts';
import { plansOf } from '../../machines/pipelines/plan.ts';
import { runnerOf } from '../../machines/pipelines/runners/index.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import { checkedLedger, type Ledger } from '../../machines/pipelines/task/ledger.ts';
import type { Extent, PipelineStore, TaskStore } from '../ports/links.ts';
import { taskTypeOf } from './runners/built-in-effects.ts';
import { pathOf, type Stage } from './stage.ts';
import { removeRuns } from './task/collector.effects.ts';
import { ledgerOf } from './task/reading.ts';
import { mendLogs } from './task/recovery.ts';

async function holdingsOfTask(task: TaskStore, signal?: AbortSignal): Promise<Holdings> {
  const extents = [...task.outputs].map(
    async ([name, log]): Promise<[string, Extent]> => [name, await log.extent(signal)],
  );
  const [ledger, inbox, setAside, outputs] = await Promise.all([
    ledgerOf(task, signal),
    task.inbox.extent(signal),
    task.setAside.count(signal),
    Promise.all(extents),
  ]);
  return { ledger, inbox: unread(inbox, ledger.inboxCursor), setAside, outputs: new Map(outputs) };
}

export async function holdingsOf(
  { tasks }: PipelineStore,
  signal?: AbortSignal,
): Promise<Map<string, Holdings>> {
  const all = [...tasks].map(
    async ([name, task]): Promise<[string, Holdings]> => [name, await holdingsOfTask(task, signal)],
  );
  return new Map(await Promise.all(all));
}

export async function losses(stage: Stage, spec: PipelineSpec, signal?: AbortSignal): Promise<string[]> {
  const store = await stage.links.find(spec.name, signal);
  return store === undefined ? [] : lossesOf(store.spec, spec, await holdingsOf(store, signal));
}

export async function vet(stage: Stage, { spec, dropData }: Declaration, signal: AbortSignal): Promise<void> {
  for (const plan of plansOf(spec)) {
    const { builtIn } = runnerOf(plan);
    if (builtIn) await taskTypeOf(stage, plan, builtIn);
    const fields = stage.runtime.kind === 'kubernetes' ? [] : (plan.spec.executor?.kubernetesOnly ?? []);
    if (fields.length > 0) {
      throw new Refused(
        `the ${stage.runtime.kind} runtime cannot honour ${fields.join(', ')} in the executor of ${plan.task}`,
      );
    }
  }
  const lost = dropData ? [] : await losses(stage, spec, signal);
  if (lost.length > 0)
    throw new Refused(`the change would drop ${lost.join(', ')}; apply it with --drop-data to allow that`);
}

export async function open(
  stage: Stage,
  spec: PipelineSpec,
  signal: AbortSignal,
): Promise<{ stopped: boolean }> {
  const before = await stage.links.find(spec.name, signal);
  for (const { name, executor, servicePorts } of before?.spec.tasks ?? []) {
    const next = spec.tasks.find((task) => task.name === name);
    const lostService = servicePorts.length > 0 && next?.servicePorts.length === 0;
    if (executor && (next?.executor === undefined || lostService))
      await removeRuns(stage, spec.name, name, signal);
  }
  for (const [name, { key }] of before?.tasks ?? []) {
    if (!spec.tasks.some((task) => task.name === name)) await stage.owners.delete(key);
  }
  const store = await stage.links.open(spec, signal);
  for (const { key } of store.tasks.values()) {
    if ((await stage.owners.get(key)) === undefined) await stage.owners.put(key, { pipeline: spec.name });
  }
  await mendLogs(store, signal);
  signal.throwIfAborted();
  stage.stores.set(spec.name, store);
  stage.knownLedgers.clear();
  const ledgers = await Promise.all([...store.tasks.values()].map((task) => ledgerOf(task, signal)));
  return { stopped: ledgers.some(({ stopped }) => stopped) };
}

/** A pipeline that is applied again after a delete should run, whatever it was doing before. */
async function forgetStop(task: TaskStore, signal: AbortSignal): Promise<void> {
  const latest = await task.journal.latest<Ledger>(signal);
  if (latest?.state?.stopped !== true || latest.damage) return;
  await task.journal.append(
    'delete',
    latest.revision,
    { ...checkedLedger(latest.state), stopped: false },
    signal,
  );
}

export async function dismantle(stage: Stage, pipeline: string, signal: AbortSignal): Promise<void> {
  // If the link layer is out of reach, the next start of the agent removes what an earlier one left.
  const store =
    stage.stores.get(pipeline) ?? (await stage.links.find(pipeline, signal).catch(() => undefined));
  if (store === undefined) return;
  if (store.spec.tasks.some(({ executor }) => executor !== undefined))
    await removeRuns(stage, pipeline, undefined, signal);
  for (const [task, taskStore] of store.tasks) {
    stage.offers.delete(pathOf({ pipeline, task }));
    await forgetStop(taskStore, signal).catch((error: unknown) => {
      if (!(error instanceof Unavailable)) throw error;
    });
  }
  stage.recentLogs.forget(pipeline);
  stage.stores.delete(pipeline);
}

/** Answers whether there was anything to remove. */
export async function purge(stage: Stage, pipeline: string, signal: AbortSignal): Promise<boolean> {
  const keys = [...(await stage.owners.all())].filter(([, owner]) => owner.pipeline === pipeline);
  for (const [key] of keys) await stage.owners.delete(key);
  for (const [ledger, sent] of stage.unanswered)
    if (keys.some(([key]) => key === sent.key)) stage.unanswered.delete(ledger);
  const existed = (await stage.links.pipelines(signal)).includes(pipeline);
  // Even so: streams can outlive their pipeline's record.
  await stage.links.purge(pipeline, signal);
  return existed || keys.length > 0;
}
