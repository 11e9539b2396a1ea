import { Refused } from '../../machines/errors.ts';
import type { Result } from '../../machines/pipeline/ledger.ts';
import type { TaskPlan } from '../../machines/pipeline/plan.ts';
import type { Attempt } from '../../machines/pipeline/snapshot.ts';
import { snapshotData } from '../../machines/pipeline/template-data.ts';
import type { TaskType } from '../ports/task-types.ts';
import { filesForStep } from './disk-effects.ts';
import { addToInbox } from './inbox-values.ts';
import { sparing } from './references.ts';
import { render, renderBytes } from './rendering.ts';
import { ResultBuilder } from './result-builder.ts';
import { takesAnother } from './room.ts';
import { namesForAgent, resolveService } from './services.ts';
import { snapshotId, type Stage, storeOf, taskStoreOf, timestamp } from './stage.ts';
import { type Clock, poll } from './waiting.ts';

export async function taskTypeOf<Kind extends TaskType['kind']>(
  { taskTypes }: Stage,
  { spec }: TaskPlan,
  kind: Kind,
): Promise<Extract<TaskType, { kind: Kind }>> {
  const type = await taskTypes.get(spec.type ?? '')?.();
  if (type === undefined) throw new Refused(`the task ${spec.name} has the unknown type ${spec.type}`);
  if (type.kind !== kind) {
    throw new Refused(
      `the task ${spec.name} of type ${spec.type} ${kind === 'step' ? 'takes no inputs' : 'needs an input'}`,
    );
  }
  return type as Extract<TaskType, { kind: Kind }>;
}

function firstOutput({ spec }: TaskPlan): string {
  const output = spec.outputs[0];
  if (output === undefined) throw new Refused(`the task ${spec.name} has no output to publish to`);
  return output.name;
}

export async function runStep(stage: Stage, attempt: Attempt, signal: AbortSignal): Promise<Result> {
  const { plan, snapshot } = attempt;
  const type = await taskTypeOf(stage, plan, 'step');
  const id = snapshotId(taskStoreOf(stage, plan), snapshot.number);
  const startedAt = timestamp(stage);
  const data = (): unknown =>
    snapshotData(plan.spec, { id, inputs: snapshot.inputs }, namesForAgent(stage, plan));
  const builder = new ResultBuilder(stage);
  try {
    await type.run({
      pipeline: plan.pipeline,
      task: plan.spec,
      files: filesForStep(stage, attempt),
      signal,
      snapshotId: id,
      inputs: snapshot.inputs,
      emit: async (payloads) => {
        signal.throwIfAborted();
        await builder.add(payloads.map((payload) => ({ output: firstOutput(plan), ...payload })));
      },
      render: (template) => render(stage, template, data()),
      renderBytes: (template) => renderBytes(stage, template, data()),
      resolve: (address) => resolveService(stage, plan, address, signal),
    });
    return await builder.finish({ command: [plan.spec.type ?? ''], startedAt, finishedAt: timestamp(stage) });
  } finally {
    builder.close();
  }
}

export async function runSource(
  stage: Stage,
  plan: TaskPlan,
  signal: AbortSignal,
  clock: Clock,
): Promise<void> {
  const type = await taskTypeOf(stage, plan, 'source');
  const { pipeline, task } = plan;
  const output = firstOutput(plan);
  const hasRoom = (): Promise<boolean> =>
    takesAnother(stage, storeOf(stage, pipeline), { pipeline, task, output });
  await type.run({
    pipeline,
    task: plan.spec,
    files: stage.files,
    links: stage.links,
    environment: stage.environment,
    notes: taskStoreOf(stage, plan).notes,
    signal,
    room: async () => {
      await poll(clock, signal, async () => (await hasRoom()) || undefined);
    },
    publish: (payload, key) =>
      sparing(stage, [payload], () => addToInbox(taskStoreOf(stage, plan), { output, payload }, key, signal)),
  });
}
