import { NotFound, Refused, Unavailable } from '../../machines/errors.ts';
import type { Result } from '../../machines/pipeline/ledger.ts';
import type { ReadyImage, RegistryTrouble } from '../../machines/pipeline/image.ts';
import { callsAgent, type TaskPlan } from '../../machines/pipeline/plan.ts';
import type { Ending, ListenerEvent, RunOrder, Sighting } from '../../machines/pipeline/run.ts';
import { inputLayout, OUTPUT_NAME } from '../../machines/pipeline/template-data.ts';
import type { RunRecord } from '../../machines/pipeline/value.ts';
import type { Workload } from '../../machines/workload.ts';
import { deskOf } from './desk.ts';
import { executorCalls } from './executor-calls.ts';
import { labelsOf, RUN_LABEL, runName, specHash, workspaceName } from './naming.ts';
import { executorOf, foldersOf, recordedCommand, renderCommand } from './rendering.ts';
import { ResultBuilder } from './result-builder.ts';
import { LOG_TAIL_LINES } from './shell.ts';
import { pathOf, type Stage } from './stage.ts';
import { workloadSpecOf } from './workload-spec.ts';

/** With less than this free, a failure is put down to the disk. */
const FULL_DISK_BYTES = 256 * 1024;
const PULL = { Always: 'always', IfNotPresent: 'ifAbsent', Never: 'never' } as const;

/** Behind systemd's socket, calls wait while the engine restarts, so no error tells of the outage. */
async function endedWithEngine(
  { runtime, environment }: Stage,
  { state, exitCode, outOfMemory, startedAt }: Workload,
  signal: AbortSignal,
): Promise<boolean> {
  if (state !== 'exited' || exitCode === 0 || outOfMemory === true || startedAt === undefined) return false;
  const upSince = Date.parse((await runtime.upSince?.(signal)) ?? '');
  // After the clock is set back, the engine's start would seem to follow every run's.
  return Date.parse(startedAt) < upSince && upSince <= environment.now();
}

async function sightingOf(
  stage: Stage,
  order: RunOrder,
  workload: Workload | undefined,
  signal: AbortSignal,
): Promise<Sighting | undefined> {
  if (workload === undefined) return undefined;
  const { state, exitCode, outOfMemory, reason, imageId, startedAt, finishedAt, labels } = workload;
  const end =
    state === 'exited' && finishedAt !== undefined ? Date.parse(finishedAt) : stage.environment.now();
  return {
    state,
    exitCode,
    outOfMemory,
    reason,
    imageId,
    startedAt,
    finishedAt,
    ranForMs: startedAt === undefined ? 0 : Math.max(0, end - Date.parse(startedAt)),
    outdated: labels[RUN_LABEL.spec] !== specHash(stage, order),
    port: Number(labels[RUN_LABEL.port] ?? 0),
    endedWithEngine: await endedWithEngine(stage, workload, signal),
  };
}

export async function locate(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<Sighting | undefined> {
  stage.traces.add(runName(stage, order));
  return sightingOf(stage, order, await stage.runtime.inspect(runName(stage, order), signal), signal);
}

export async function awaitExit(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<Sighting | undefined> {
  return sightingOf(stage, order, await stage.runtime.wait(runName(stage, order), signal), signal);
}

export async function ensureImage(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<ReadyImage> {
  const { image, pullPolicy } = executorOf({ plan });
  // The cache must know which image a tag names before anything runs.
  const request = {
    image,
    pull: PULL[pullPolicy],
    inAdvance: plan.spec.cache,
    forced: pullPolicy === 'Always',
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
    if (!(error instanceof Unavailable)) throw error;
    // This rejects in turn if it is the engine that is down.
    await stage.runtime.list(labelsOf(stage, plan.pipeline, plan.task), signal);
    return { kind: 'registryTrouble', reason: error.message };
  }
}

export async function diskIsFull({ files }: Stage): Promise<boolean> {
  return (await files.space()).freeBytes < FULL_DISK_BYTES;
}

export function stageFolders(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  const inputs = inputLayout(order.snapshot?.inputs ?? {});
  const outputs = order.plan.spec.outputs.map(({ name }) => name);
  return stage.files
    .workspace(workspaceName(stage, order))
    .stage({ inputs, outputs, copy: !stage.runtime.isolated }, signal);
}

/** Opens the run's gRPC listener, if it needs one, and gives the function that closes it. */
export function listen(
  stage: Stage,
  { order, port }: { order: RunOrder; port: number },
  tell: (event: ListenerEvent) => void,
): () => void {
  if (!callsAgent(order.plan)) return () => {};
  const closing = new AbortController();
  const opened = (async () => {
    const host = await stage.runtime.agentHost(closing.signal);
    const listener = await stage.services.listen(host, port, executorCalls(stage, order, closing.signal));
    tell({ type: 'listener.opened', callback: { host, port: listener.port } });
    return listener;
  })();
  opened.catch((error: unknown) => tell({ type: 'listener.failed', error }));
  return () => {
    closing.abort(new Refused('this run is over'));
    deskOf(stage, order.plan).leave(order.tag);
    opened.then((listener) => listener.close()).catch(() => {});
  };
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

export async function launch(
  stage: Stage,
  input: Parameters<typeof workloadSpecOf>[1],
  signal: AbortSignal,
): Promise<void> {
  const { order, imageId } = input;
  const command = await renderCommand(stage, order);
  if (order.snapshot === undefined)
    deskOf(stage, order.plan).launch = recordOf(stage, order, recordedCommand(command), imageId);
  const { id } = await stage.runtime.create(workloadSpecOf(stage, input, command), signal);
  signal.throwIfAborted();
  await stage.runtime.start(id, signal);
}

export async function storeOutputs(
  stage: Stage,
  { order, seen, command }: { order: RunOrder; seen: Ending | undefined; command?: readonly string[] },
  signal: AbortSignal,
): Promise<Result> {
  const workspace = stage.files.workspace(workspaceName(stage, order));
  // A warm worker lives on, and a host process may have left a child behind.
  const settled = stage.runtime.isolated && !order.plan.spec.warm;
  const builder = new ResultBuilder(stage);
  try {
    if (callsAgent(order.plan)) for await (const held of workspace.held()) await builder.add([held]);
    for (const { name, ready } of order.plan.spec.outputs) {
      if (ready !== 'Succeeded') continue;
      const payload = await workspace.store(name, OUTPUT_NAME, settled, signal).catch((error: unknown) => {
        if (!(error instanceof NotFound)) throw error;
        const path = `${foldersOf(stage, order).outputs}/${name}/${OUTPUT_NAME}`;
        throw new Refused(`exited with code 0 but did not write its output ${name} (${path})`);
      });
      await builder.add([{ output: name, ...payload }]);
    }
    const words = command ?? recordedCommand(await renderCommand(stage, order));
    const record = recordOf(stage, order, words, seen?.imageId);
    return await builder.finish({ ...record, startedAt: seen?.startedAt, finishedAt: seen?.finishedAt });
  } finally {
    builder.close();
  }
}

export async function examine(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<{ logTail: string[]; diskFull: boolean }> {
  const logTail: string[] = [];
  if (await diskIsFull(stage)) return { logTail, diskFull: true };
  for await (const line of stage.runtime.logs(runName(stage, order), { tail: LOG_TAIL_LINES }, signal))
    logTail.push(line);
  return { logTail, diskFull: false };
}

export function halt(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  return stage.runtime.stop(runName(stage, order), stage.settings.stopGraceMs, signal);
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
