import { messageOf, NotFound, Postponed, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { folderInputs, inputLayout, OUTPUT_NAME } from '../../../machines/pipelines/executors/staging.ts';
import { callsAgent, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { FULL_DISK_BYTES } from '../../../machines/pipelines/runners/disk.ts';
import type { ReadyImage, RegistryTrouble } from '../../../machines/pipelines/runners/image.machine.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import type { RunExit } from '../../../machines/pipelines/runners/run.machine.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import type { Payload, RunRecord } from '../../../machines/pipelines/values/value.ts';
import { carries, type Workload, type WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { furnishHost } from '../executors/host.ts';
import { asLack, concealerOf, discreetly, loginOf, needsOf } from '../executors/needs.ts';
import { LINES_KEPT } from '../executors/recent-logs.ts';
import { ResultBuilder } from '../snapshot/result-builder.ts';
import { offersOf, pathOf, type Stage } from '../stage.ts';
import { labelsOf, runName, workspaceName } from './naming.ts';
import { executorOf, foldersOf, renderCommand } from './command.ts';
import { LOG_TAIL_LINES } from './shell.ts';
import { workloadSpecOf } from './workload-spec.ts';

const PULL = { Always: 'always', IfNotPresent: 'ifAbsent', Never: 'never' } as const;

export async function ensureImage(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<ReadyImage> {
  const { image, pullPolicy } = executorOf({ plan });
  // The cache must know which image a tag names before anything runs.
  const request = {
    image,
    pull: PULL[pullPolicy],
    inAdvance: plan.spec.cache,
    forced: pullPolicy === 'Always',
    auth: await loginOf(stage, plan).catch(asLack(plan)),
  };
  const { id, defaults, pullFailure } = await stage.runtime.ensureImage(request, signal);
  if (pullFailure === undefined) stage.pullFailures.delete(pathOf(plan));
  else stage.pullFailures.set(pathOf(plan), pullFailure);
  return { kind: 'ready', id, defaults };
}

export async function fetchImage(
  stage: Stage,
  plan: TaskPlan,
  signal: AbortSignal,
): Promise<ReadyImage | RegistryTrouble> {
  try {
    return await ensureImage(stage, plan, signal);
  } catch (error) {
    if (!(error instanceof Unavailable) || error instanceof Postponed) throw error;
    // This rejects in turn if it is the engine that is down.
    await stage.runtime.list(labelsOf(stage, plan.pipeline, plan.task), signal);
    return { kind: 'registryTrouble', reason: error.message };
  }
}

export function stageFolders(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  const values = order.snapshot?.inputs ?? {};
  const inputs = inputLayout(order.plan.spec, values);
  const folders = folderInputs(order.plan.spec, values);
  const outputs = order.plan.spec.outputs.map(({ name }) => name);
  return stage.files
    .workspace(workspaceName(stage, order))
    .stage({ inputs, folders, outputs, copy: !stage.runtime.isolated }, signal);
}

function recordOf(
  stage: Stage,
  order: RunOrder,
  command: readonly string[],
  imageId: string | undefined,
): RunRecord {
  const image = stage.runtime.isolated ? { image: executorOf(order).image, imageId } : {};
  return { ...image, command };
}

/** A create that was given up on may take the name late, for an earlier spec. The next try finds it and removes it. */
export async function createRun(
  { runtime }: Stage,
  spec: WorkloadSpec,
  signal: AbortSignal,
): Promise<Workload> {
  try {
    return await runtime.create(spec, signal);
  } catch (error) {
    const other = error instanceof Refused ? await runtime.inspect(spec.name, signal) : undefined;
    throw other && !carries(other.labels, spec.labels) ? new Unavailable(messageOf(error)) : error;
  }
}

export async function launch(
  stage: Stage,
  input: Parameters<typeof workloadSpecOf>[1],
  signal: AbortSignal,
): Promise<void> {
  const { order, imageId } = input;
  const needs = await needsOf(stage, order.plan, signal).catch(asLack(order.plan));
  const command = await renderCommand(stage, order);
  await furnishHost(stage, order);
  if (order.snapshot === undefined)
    offersOf(stage, order.plan).launch = recordOf(stage, order, command.recorded, imageId);
  const { id } = await discreetly(
    stage,
    order.plan,
    createRun(stage, workloadSpecOf(stage, input, command, needs), signal),
  );
  signal.throwIfAborted();
  await discreetly(stage, order.plan, stage.runtime.start(id, signal));
}

export async function storeOutputs(
  stage: Stage,
  { order, seen, command }: { order: RunOrder; seen: RunExit | undefined; command?: readonly string[] },
  signal: AbortSignal,
): Promise<Result> {
  const workspace = stage.files.workspace(workspaceName(stage, order));
  // A warm worker lives on, and a host process may have left a child behind.
  const settled = stage.runtime.isolated && !order.plan.spec.warm;
  const builder = new ResultBuilder(stage);
  try {
    const published = new Set<string>();
    for await (const held of callsAgent(order.plan) ? workspace.held() : []) {
      published.add(held.output);
      await builder.add([held]);
    }
    for (const { name, ready, each } of order.plan.spec.outputs) {
      if (ready === 'Auto') {
        if (runnerOf(order.plan).commitsAtExit && !published.has(name) && (await workspace.holdsFiles(name)))
          throw new Refused(
            `wrote into its output ${name} but published nothing there: under "ready: Auto" only a call of OutputReady publishes; leave "ready" out to have the file published at exit`,
          );
        continue;
      }
      if (each !== undefined) {
        const take = async (payload: Payload): Promise<void> => {
          await builder.add([{ output: name, ...payload, ...checkedTraits(payload) }]);
        };
        await workspace.storeEach(name, each, settled, take, signal);
        continue;
      }
      const payload = await workspace.store(name, OUTPUT_NAME, settled, signal).catch((error: unknown) => {
        if (!(error instanceof NotFound)) throw error;
        const path = `${foldersOf(stage, order).outputs}/${name}/${OUTPUT_NAME}`;
        throw new Refused(`exited with code 0 but did not write its output ${name} (${path})`);
      });
      await builder.add([{ output: name, ...payload }]);
    }
    // A worker brings its run's command, and has kept its lines.
    if (command === undefined) await keepLog(stage, order, signal);
    const words = command ?? (await renderCommand(stage, order)).recorded;
    const record = recordOf(stage, order, words, seen?.imageId);
    return await builder.finish({ ...record, startedAt: seen?.startedAt, finishedAt: seen?.finishedAt });
  } finally {
    builder.close();
  }
}

export async function logTailOf(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
  tail = LOG_TAIL_LINES,
): Promise<string[]> {
  const lines: string[] = [];
  for await (const line of stage.runtime.logs(runName(stage, order), { tail }, signal)) lines.push(line);
  if (lines.length === 0 || executorOf(order).secrets === undefined) return lines;
  const workload = await stage.runtime.inspect(runName(stage, order), signal);
  return (await concealerOf(stage, order.plan, workload?.labels))(lines);
}

/** The container of a run that has succeeded is about to be removed. Its log is not worth a failure. */
async function keepLog(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  stage.recentLogs.add(
    order.plan,
    order.tag,
    await logTailOf(stage, order, signal, LINES_KEPT).catch(() => []),
  );
}

export async function examine(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<{ logTail: string[]; diskFull: boolean }> {
  if ((await stage.files.space()).freeBytes < FULL_DISK_BYTES) return { logTail: [], diskFull: true };
  return { logTail: await logTailOf(stage, order, signal), diskFull: false };
}

export async function halt(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  // It may answer with exit code 0, which a later agent must not take for a success. No disk may keep it running.
  await stage.files
    .workspace(workspaceName(stage, order))
    .abandon()
    .catch(() => {});
  await stage.runtime.stop(runName(stage, order), stage.settings.stopGraceMs, signal);
}

export async function discard(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  stage.shells.delete(runName(stage, order));
  await stage.runtime.remove(runName(stage, order), signal);
  await stage.files.removeWorkspace(workspaceName(stage, order));
  stage.traces.delete(runName(stage, order));
}

export async function endRun(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  if (order.plan.spec.executor === undefined) return;
  await halt(stage, order, signal);
  await discard(stage, order, signal);
}
