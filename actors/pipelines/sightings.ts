import type { RunOrder, Sighting } from '../../machines/pipeline/run.ts';
import type { Workload } from '../../machines/workload.ts';
import { RUN_LABEL, runName, specHash } from './naming.ts';
import type { Stage } from './stage.ts';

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

/** A workload without the label, as Troupe 0.1 made them, is known to be of this boot only while it runs. */
function predatesBoot({ environment }: Stage, { state, labels }: Workload): boolean {
  const boot = labels[RUN_LABEL.boot];
  return boot === undefined ? state !== 'running' : boot !== environment.bootId;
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
    predatesBoot: predatesBoot(stage, workload),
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
