/** Waiting for a pipeline to come to rest, and closing what would wait for a timer. */
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { orAbort, poll, within } from '../../../machines/kit/waiting.ts';
import { plansOf, type TaskPlan, upstreamFirst } from '../../../machines/pipelines/plan.ts';
import { policyOf } from '../../../machines/pipelines/policies/index.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import { isAtRest, isStill } from '../../../machines/pipelines/task/diagnosis.ts';
import { pathOf } from '../../pipelines/stage.ts';
import { pipelineOf, taskOf } from '../../pipelines/tree.ts';
import type { TaskStore } from '../../ports/links.ts';
import { clockAt, type Front, findPipeline, findTask, splitName } from './lookup.ts';
import { untilAll } from './status.ts';

/** Under steady traffic a pipeline is never still, and a flush takes what has come by then. */
const FLUSH_PATIENCE_MS = 5000;

/** The tasks that hold values in groups, each after those that feed it. */
async function groupingTasks(
  front: Front,
  name: string,
  signal: AbortSignal,
): Promise<[string, TaskStore][]> {
  const { spec, tasks } = await findPipeline(front, name, signal);
  const grouping = plansOf(spec).flatMap((plan) => (policyOf(plan).shape === '' ? [] : plan.task));
  return upstreamFirst(spec).flatMap(({ name }) => {
    const task = tasks.get(name);
    return task && grouping.includes(name) ? [[name, task] as [string, TaskStore]] : [];
  });
}

/** Waits until each source has published what it holds now. One that is stopped, or runs elsewhere, is left alone. */
async function sourcesCaughtUp(front: Front, name: string, signal: AbortSignal): Promise<void> {
  await findPipeline(front, name, signal);
  const plans = pipelineOf(front.root(), name)?.getSnapshot().context.plans ?? [];
  const sources = plans.filter((plan) => runnerOf(plan).builtIn === 'source');
  const over = new AbortController();
  const until = AbortSignal.any([signal, over.signal]);
  const caughtUp = async (plan: TaskPlan): Promise<true | undefined> => {
    const task = taskOf(pipelineOf(front.root(), name), plan.task);
    if (task === undefined) return plan.fleet !== undefined || undefined;
    if (task.matches('superseded') || (task.matches('active') && task.context.ledger.stopped)) return true;
    const source = front.stage.sources.get(pathOf(plan));
    const asked = source?.catchUp().catch((error: unknown) => {
      throw new Refused(`${pathOf(plan)} cannot take what it holds: ${messageOf(error)}`);
    });
    return (asked && (await orAbort(asked, until))) || undefined;
  };
  try {
    await Promise.all(sources.map((plan) => poll(clockAt(front), until, () => caughtUp(plan))));
  } finally {
    over.abort();
  }
}

export async function drained(
  front: Front,
  name: string,
  { flush }: { readonly flush?: boolean },
  signal: AbortSignal,
): Promise<void> {
  if (flush) await sourcesCaughtUp(front, name, signal);
  for (const [, task] of flush ? await groupingTasks(front, name, signal) : []) {
    await untilAll(front, name, isStill, signal);
    await task.inbox.add({ kind: 'flush' }, undefined, signal);
  }
  await untilAll(front, name, isAtRest, signal);
}

export async function flush(
  front: Front,
  name: string,
  { setAside }: { readonly setAside?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const { pipeline, task: only } = splitName(name);
  if (only !== undefined) await findTask(front, { pipeline, task: only }, signal);
  const impatient = new Unavailable('the pipeline is busy');
  const patience = { ms: FLUSH_PATIENCE_MS, error: (): Error => impatient, signal };
  const untilStill = (): Promise<void> =>
    within(clockAt(front), patience, (until) => untilAll(front, pipeline, isStill, until)).catch(
      (error: unknown) => {
        if (error !== impatient) throw error;
      },
    );
  for (const [each, task] of await groupingTasks(front, pipeline, signal)) {
    if ((only ?? each) !== each) continue;
    await untilStill();
    await task.inbox.add({ kind: 'flush', setAside }, undefined, signal);
  }
  await untilStill();
}
