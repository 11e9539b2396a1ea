import { Unavailable } from '../../../machines/kit/errors.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import type { RunObservation } from '../../../machines/pipelines/runners/run.machine.ts';
import { OUT_OF_MEMORY } from '../../../machines/pipelines/snapshot/failures.ts';
import type { Workload } from '../../../machines/workloads/workload.ts';
import { lostItsPeers, secretsHaveChanged } from '../executors/needs.ts';
import { offersOf, type Stage } from '../stage.ts';
import { RUN_LABEL, runName, specHash, workspaceName } from './naming.ts';

/** Behind systemd's socket, calls wait while the engine restarts, so no error tells of the outage. */
async function endedWithEngine(
  { runtime, environment }: Stage,
  { state, outOfMemory, startedAt, evicted, interrupted }: Workload,
  signal: AbortSignal,
): Promise<boolean> {
  if (state !== 'exited' || outOfMemory === true) return false;
  if (evicted || interrupted) return true;
  if (startedAt === undefined) return false;
  const upSince = Date.parse((await runtime.upSince?.(signal)) ?? '');
  // After the clock is set back, the engine's start would seem to follow every run's.
  return Date.parse(startedAt) < upSince && upSince <= environment.now();
}

/** A workload without the label, as Troupe 0.1 made them, is known to be of this boot only while it runs. */
function predatesBoot({ environment }: Stage, { state, labels }: Workload): boolean {
  const boot = labels[RUN_LABEL.boot];
  return boot === undefined ? state !== 'running' : boot !== environment.bootId;
}

/** A program that is told to stop may well exit with 0, halfway through its work. */
async function wasCutShort(
  stage: Stage,
  order: RunOrder,
  { id }: Workload,
  signal: AbortSignal,
): Promise<boolean> {
  if (await stage.files.workspace(workspaceName(stage, order)).isAbandoned()) return true;
  return (await stage.runtime.wasSignalled?.(id, signal)) === true;
}

/** For a run that goes on. Its executor does not need the engine, so no answer is no news. */
export async function hasLostAProcess(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<boolean> {
  try {
    return (await stage.runtime.killedForMemory?.(runName(stage, order), signal)) === true;
  } catch (error) {
    if (error instanceof Unavailable) return false;
    throw error;
  }
}

async function ranOutOfMemory(
  stage: Stage,
  order: RunOrder,
  { name, state, outOfMemory }: Workload,
  signal: AbortSignal,
): Promise<boolean> {
  if (outOfMemory === true) return true;
  if (state === 'exited') return (await stage.runtime.killedForMemory?.(name, signal)) === true;
  // Any other run comes to its end by itself.
  return state === 'running' && !runnerOf(order.plan).commitsAtExit && hasLostAProcess(stage, order, signal);
}

async function isCutOff(
  stage: Stage,
  { plan }: RunOrder,
  { state, exitCode, labels, startedAt }: Workload,
  signal: AbortSignal,
): Promise<boolean> {
  if (state === 'exited')
    return exitCode !== 0 && lostItsPeers(stage, plan, { labels, failedRunAt: startedAt }, signal);
  if (!runnerOf(plan).commitsAtExit && (await secretsHaveChanged(stage, plan, labels))) return true;
  return lostItsPeers(stage, plan, { labels }, signal);
}

async function observe(
  stage: Stage,
  order: RunOrder,
  workload: Workload | undefined,
  signal: AbortSignal,
): Promise<RunObservation | undefined> {
  if (workload === undefined) return undefined;
  const { state, exitCode, reason, imageId, startedAt, finishedAt, labels } = workload;
  const end =
    state === 'exited' && finishedAt !== undefined ? Date.parse(finishedAt) : stage.environment.now();
  const [outOfMemory, withEngine, cutShort, cutOff] = await Promise.all([
    ranOutOfMemory(stage, order, workload, signal),
    endedWithEngine(stage, workload, signal),
    exitCode === 0 && wasCutShort(stage, order, workload, signal),
    isCutOff(stage, order, workload, signal),
  ]);
  // Before the run's end takes the snapshot back with no cause.
  if (outOfMemory && order.snapshot === undefined)
    offersOf(stage, order.plan).leave(order.tag, OUT_OF_MEMORY);
  return {
    state,
    exitCode,
    outOfMemory,
    reason,
    imageId,
    startedAt,
    // Docker can note the start of a very short run after its end.
    finishedAt: Date.parse(finishedAt ?? '') < Date.parse(startedAt ?? '') ? startedAt : finishedAt,
    ranForMs: startedAt === undefined ? 0 : Math.max(0, end - Date.parse(startedAt)),
    outdated: labels[RUN_LABEL.spec] !== specHash(stage, order),
    predatesBoot: predatesBoot(stage, workload),
    port: Number(labels[RUN_LABEL.port] ?? 0),
    endedWithEngine: withEngine,
    ...(cutOff && { cutOff }),
    untrusted: cutShort || (exitCode === 0 && withEngine),
  };
}

export async function locate(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<RunObservation | undefined> {
  stage.traces.add(runName(stage, order));
  return observe(stage, order, await stage.runtime.inspect(runName(stage, order), signal), signal);
}

export async function awaitExit(
  stage: Stage,
  order: RunOrder,
  signal: AbortSignal,
): Promise<RunObservation | undefined> {
  return observe(stage, order, await stage.runtime.wait(runName(stage, order), signal), signal);
}
