import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { Disposal } from '../../../machines/pipelines/task/collector.machine.ts';
import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { labelsOf, RUN_LABEL, runName, workspaceName, workspacePrefix } from '../runners/naming.ts';
import type { Stage } from '../stage.ts';

async function workspacesUnder({ files }: Stage, prefix: string): Promise<string[]> {
  return (await files.workspaces()).filter((name) => name.startsWith(prefix));
}

/** The tags of a task's runs that have a container or a folder. */
export async function listRuns(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<string[]> {
  if (plan.spec.executor === undefined) return [];
  const prefix = workspacePrefix(stage, plan.pipeline, plan.task);
  const folders = await workspacesUnder(stage, prefix);
  const workloads = await stage.runtime.list(labelsOf(stage, plan.pipeline, plan.task), signal);
  const tags = [
    ...folders.map((name) => name.slice(prefix.length)),
    ...workloads.flatMap(({ labels }) => labels[RUN_LABEL.tag] ?? []),
  ];
  for (const tag of tags) stage.traces.add(runName(stage, { plan, tag }));
  return [...new Set(tags)];
}

export async function disposeOfRuns(
  stage: Stage,
  { plan, disposals }: { plan: TaskPlan; disposals: readonly Disposal[] },
  signal: AbortSignal,
): Promise<void> {
  if (plan.spec.executor === undefined) return;
  const dispose = async ({ tag, keepContainer }: Disposal): Promise<void> => {
    const name = runName(stage, { plan, tag });
    if (!stage.traces.has(name)) return;
    if (!keepContainer) await stage.runtime.remove(name, signal);
    await stage.files.removeWorkspace(workspaceName(stage, { plan, tag }));
    if (!keepContainer) stage.traces.delete(name);
  };
  await Promise.all(disposals.map(dispose));
}

/** Removes every container, service and folder of a pipeline, or of one of its tasks. */
export async function removeRuns(
  stage: Stage,
  pipeline: string,
  task: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const labels = labelsOf(stage, pipeline, task);
  stage.hasAbandonedRuns = true;
  const workloads = await stage.runtime.list(labels, signal);
  await Promise.all(workloads.map(({ id }) => stage.runtime.remove(id, signal)));
  await stage.runtime.tidy(labels, signal);
  for (const name of await workspacesUnder(stage, workspacePrefix(stage, pipeline, task))) {
    await stage.files.removeWorkspace(name);
  }
}

/** Removes the runs of pipelines that are stored but not declared. */
export async function removeLeftovers(
  stage: Stage,
  isDeclared: (pipeline: string) => boolean,
  signal: AbortSignal,
): Promise<void> {
  const stored = await stage.links.pipelines(signal);
  const specs = await Promise.all(stored.map(async (name) => (await stage.links.find(name, signal))?.spec));
  // Without an executor there is nothing to find, and perhaps no engine to ask.
  if (!specs.some((spec) => spec?.tasks.some(({ executor }) => executor !== undefined))) return;
  const workloads = await stage.runtime.list({ [LABEL.agent]: stage.environment.agentName }, signal);
  for (const pipeline of new Set([
    ...stored,
    ...workloads.flatMap(({ labels }) => labels[LABEL.pipeline] ?? []),
  ])) {
    if (!isDeclared(pipeline)) await removeRuns(stage, pipeline, undefined, signal);
  }
}

/** Removes containers that were never started, and whose task does not run here. Its collector sees to the others. */
export async function removeStrays(
  stage: Stage,
  runsHere: (task: TaskAddress) => boolean,
  signal: AbortSignal,
): Promise<void> {
  if (!stage.hasAbandonedRuns) return;
  const workloads = await stage.runtime.list({ [LABEL.agent]: stage.environment.agentName }, signal);
  for (const { id, state, labels } of workloads) {
    const { [LABEL.pipeline]: pipeline, [LABEL.task]: task } = labels;
    if (state === 'created' && pipeline && task && !runsHere({ pipeline, task }))
      await stage.runtime.remove(id, signal);
  }
}
