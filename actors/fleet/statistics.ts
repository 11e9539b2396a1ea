import { inSlot } from '../../machines/pipelines/policies/slots.ts';
import { isUnfinished } from '../../machines/pipelines/task/ledger.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import type { Front } from '../control/pipelines/lookup.ts';
import { taskStoreOf } from '../pipelines/stage.ts';
import { pipelineOf, taskOf } from '../pipelines/tree.ts';
import type { TaskStatistics } from '../ports/fleet.ts';

/** Nothing while this agent does not run the task. */
export async function statisticsOf(
  { stage, root }: Front,
  address: TaskAddress,
  signal: AbortSignal,
): Promise<TaskStatistics | undefined> {
  const task = taskOf(pipelineOf(root(), address.pipeline), address.task);
  if (task?.matches('active') !== true) return undefined;
  const { plan, ledger, started } = task.context;
  const store = taskStoreOf(stage, address);
  const inputs = plan.spec.inputs.map(({ name }) => {
    const links = plan.incoming.filter(({ to }) => to.input === name);
    const received = links.reduce((sum, { key }) => sum + (ledger.cursors[key] ?? 0), 0);
    const cut = ledger.open.flatMap((open) =>
      Object.hasOwn(open.inputs, name) ? (open.inputs[name] ?? []) : [],
    );
    const slotted = inSlot(ledger.slots, name).flatMap(({ value, fresh }) => (fresh ? [value] : []));
    const inProgress = Math.min(received, new Set([...cut, ...slotted].map(({ id }) => id)).size);
    return { name, received, inProgress, processed: received - inProgress };
  });
  const outputs = [...store.outputs].map(async ([name, log]) => ({
    name,
    published: (await log.extent(signal)).last,
  }));
  return {
    inputs,
    outputs: await Promise.all(outputs),
    waiting: ledger.open.filter((open) => isUnfinished(open) && !started.includes(open.number)).length,
    inProgress: started.length,
    succeeded: ledger.published,
    failed: await store.setAside.count(signal),
  };
}
