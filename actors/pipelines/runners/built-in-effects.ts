import { Refused } from '../../../machines/kit/errors.ts';
import type { Clock } from '../../../machines/kit/tree.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { Attempt, RunnerInput, RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { timedOut, timeoutDelay } from '../../../machines/pipelines/snapshot/failures.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import { namingData, snapshotData } from '../../../machines/pipelines/template-data.ts';
import type { BuiltInType } from '../../ports/task-types.ts';
import { poll, within } from '../../../machines/kit/waiting.ts';
import { sparing, whileStoring } from '../retention/references.ts';
import { ResultBuilder, timestamp } from '../snapshot/result-builder.ts';
import { type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { takesAnother } from '../task/backpressure.ts';
import { addToInbox } from '../task/inbox-values.ts';
import { filesForStep } from './disk-effects.ts';
import { render, renderBytes } from './rendering.ts';
import { namesForAgent, resolveService } from './services.ts';
import { runAsStep, sourceRun } from './task-runs.ts';

export async function taskTypeOf<Kind extends BuiltInType['kind']>(
  { taskTypes }: Stage,
  { spec }: TaskPlan,
  kind: Kind,
): Promise<Extract<BuiltInType, { kind: Kind }>> {
  const type = await taskTypes.get(spec.type ?? '')?.();
  if (type === undefined) throw new Refused(`the task ${spec.name} has the unknown type ${spec.type}`);
  if (type.kind !== kind) {
    throw new Refused(
      `the task ${spec.name} of type ${spec.type} ${kind === 'step' ? 'takes no inputs' : 'needs an input'}`,
    );
  }
  return type as Extract<BuiltInType, { kind: Kind }>;
}

function firstOutput({ spec }: TaskPlan): string {
  const output = spec.outputs[0];
  if (output === undefined) throw new Refused(`the task ${spec.name} has no output to publish to`);
  return output.name;
}

export function runStep(
  stage: Stage,
  { order }: RunnerInput,
  signal: AbortSignal,
  clock: Clock,
): Promise<Result> {
  const ms = order.plan.spec.timeoutMs;
  const run = (until: AbortSignal): Promise<Result> =>
    whileStoring(stage, () => compute(stage, order, until));
  if (ms === undefined) return run(signal);
  const error = (): Error => new Refused(timedOut(ms).reason);
  return within(clock, { ms: timeoutDelay(ms), error, signal }, run);
}

async function compute(stage: Stage, attempt: Attempt, signal: AbortSignal): Promise<Result> {
  const { plan, snapshot } = attempt;
  const type = await taskTypeOf(stage, plan, 'step');
  const id = snapshotId(taskStoreOf(stage, plan), snapshot.number);
  const startedAt = timestamp(stage);
  const data = (): unknown => ({
    ...namingData(plan.spec, snapshot),
    ...snapshotData(plan.spec, { id, inputs: snapshot.inputs }, namesForAgent(stage, plan)),
  });
  const builder = new ResultBuilder(stage);
  try {
    await runAsStep(type, {
      pipeline: plan.pipeline,
      spec: plan.spec,
      files: filesForStep(stage, attempt),
      signal,
      snapshotId: id,
      inputs: snapshot.inputs,
      add: async (payloads) => {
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
  { order: { plan } }: { order: RunOrder },
  signal: AbortSignal,
  clock: Clock,
): Promise<void> {
  const type = await taskTypeOf(stage, plan, 'source');
  const { pipeline, task } = plan;
  const output = firstOutput(plan);
  const hasRoom = (): Promise<boolean> =>
    takesAnother(stage, storeOf(stage, pipeline), { pipeline, task, output });
  const run = sourceRun({
    pipeline,
    spec: plan.spec,
    files: stage.files,
    links: stage.links,
    environment: stage.environment,
    notes: taskStoreOf(stage, plan).notes,
    signal,
    room: async () => {
      await poll(clock, signal, async () => (await hasRoom()) || undefined);
    },
    add: (payload, key) =>
      sparing(stage, [payload], async () => {
        // A source may take its time between storing and publishing. This fails if a sweep came between.
        await stage.files.accept(payload.uri);
        return addToInbox(taskStoreOf(stage, plan), { output, payload }, key, signal);
      }),
  });
  await type.run(run);
}
