import { DiskFull, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Clock } from '../../../machines/kit/tree.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import {
  type DiskEvent,
  type DiskVerdict,
  FULL_DISK_BYTES,
  fillsDisk,
  isSuspect,
  mebibytes,
  nextLookMs,
  reserveOf,
} from '../../../machines/pipelines/runners/disk.ts';
import type { RunExit, StagedRun } from '../../../machines/pipelines/runners/run.machine.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import type { Bytes, DiskSpace, Files } from '../../ports/files.ts';
import { whileStoring } from '../retention/references.ts';
import { pathOf, type Stage } from '../stage.ts';
import { runName, workspaceName } from './naming.ts';
import { discard, logTailOf, stageFolders, storeOutputs } from './run.effects.ts';

/** A built-in step looks at the disk each time that it has stored this much. */
const LOOK_EVERY_BYTES = 2 ** 20;

interface Space extends DiskSpace {
  readonly reserveBytes: number;
}

async function look({ files, settings, environment, disk }: Stage): Promise<Space> {
  const space = await files.space();
  if (space.freeBytes < FULL_DISK_BYTES) disk.lastFullAt = environment.now();
  return { ...space, reserveBytes: reserveOf(settings, space.totalBytes) };
}

async function writtenBy(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<number> {
  const scratch = await stage.runtime.scratchBytes?.(runName(stage, order), signal).catch(() => 0);
  return (await stage.files.workspace(workspaceName(stage, order)).writtenBytes()) + (scratch ?? 0);
}

async function writtenByOthers({ files }: Stage, own?: string): Promise<number[]> {
  const others = (await files.workspaces()).filter((name) => name !== own);
  return Promise.all(others.map((name) => files.workspace(name).writtenBytes()));
}

/** The reason of its failure, if the run has filled the disk. An adopted one answers for all that is used. */
async function blame(
  stage: Stage,
  { order, freeAtStart }: StagedRun,
  space: Space,
  writtenBytes: number,
): Promise<string | undefined> {
  const use = { ...space, freeAtStart: freeAtStart ?? space.totalBytes, writtenBytes };
  if (!isSuspect(use)) return undefined;
  const othersBytes = await writtenByOthers(stage, workspaceName(stage, order));
  if (!fillsDisk({ ...use, othersBytes })) return undefined;
  return `filled the disk: it wrote ${mebibytes(writtenBytes)} of the disk's ${mebibytes(space.totalBytes)}`;
}

/** Lays a run's folders out, and gives the bytes that are free as it begins. */
export async function stageRun(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<number> {
  const needed = stage.disk.needed.get(pathOf(order.plan));
  if (needed !== undefined && (await look(stage)).freeBytes < needed)
    throw new Unavailable(`the disk is full: the run needs more than ${mebibytes(needed)}`);
  stage.disk.needed.delete(pathOf(order.plan));
  await stageFolders(stage, order, signal);
  return (await look(stage)).freeBytes;
}

/** Tells when the run has filled the disk, and gives the function that ends the watch. */
export function watchDisk(
  stage: Stage,
  run: StagedRun,
  tell: (event: DiskEvent) => void,
  clock: Clock,
): () => void {
  // Most runs end before the first look, so until then there is only a timer.
  let ending: AbortController | undefined;
  let bytesAboveReserve = Math.max(0, (run.freeAtStart ?? 0) - stage.settings.minFreeBytes);
  const check = async (signal: AbortSignal): Promise<string | undefined> => {
    const space = await look(stage);
    bytesAboveReserve = space.freeBytes - Math.max(space.reserveBytes, FULL_DISK_BYTES);
    if (bytesAboveReserve >= 0) return undefined;
    return blame(stage, run, space, await writtenBy(stage, run.order, signal));
  };
  const lookLater = (): unknown =>
    clock.setTimeout(() => void lookNow(), nextLookMs(stage.settings, bytesAboveReserve));
  const lookNow = async (): Promise<void> => {
    const { signal } = (ending ??= new AbortController());
    // A look that fails is no news.
    const reason = await check(signal).catch(() => undefined);
    if (signal.aborted) return;
    if (reason === undefined) timer = lookLater();
    else tell({ type: 'disk.filled', reason });
  };
  let timer = lookLater();
  return () => {
    clock.clearTimeout(timer);
    ending?.abort(new Unavailable('the run is over'));
  };
}

export async function judgeDisk(
  stage: Stage,
  run: StagedRun & { seen: RunExit | undefined },
  signal: AbortSignal,
): Promise<DiskVerdict> {
  const space = await look(stage);
  if (space.freeBytes < Math.max(space.reserveBytes, FULL_DISK_BYTES)) {
    const writtenBytes = await writtenBy(stage, run.order, signal);
    const reason = await blame(stage, run, space, writtenBytes);
    if (reason !== undefined) return { kind: 'filled', reason };
    if (space.freeBytes < FULL_DISK_BYTES) {
      // With no more room than it had, it would only fill the disk again.
      if (run.freeAtStart !== undefined)
        stage.disk.needed.set(pathOf(run.order.plan), writtenBytes + 2 * FULL_DISK_BYTES);
      return { kind: 'full' };
    }
  }
  // The run that filled the disk may be gone by now. A time ahead of the clock is from before it was set back.
  const { lastFullAt } = stage.disk;
  const wasFull = Date.parse(run.seen?.startedAt ?? '') < lastFullAt && lastFullAt <= stage.environment.now();
  return { kind: wasFull ? 'full' : 'fine' };
}

/** Outputs that leave no room for their own copy would wait for ever. */
export async function storeRun(
  stage: Stage,
  run: StagedRun & Parameters<typeof storeOutputs>[1],
  signal: AbortSignal,
): Promise<Result> {
  try {
    return await whileStoring(stage, () => storeOutputs(stage, run, signal));
  } catch (error) {
    if (!(error instanceof DiskFull)) throw error;
    const space = await look(stage);
    stage.disk.lastFullAt = stage.environment.now();
    const outputBytes = await stage.files.workspace(workspaceName(stage, run.order)).writtenBytes();
    const withCopy = outputBytes + space.freeBytes;
    if (outputBytes < space.freeBytes || !(await blame(stage, run, { ...space, freeBytes: 0 }, withCopy)))
      throw error;
    throw new Refused(
      `filled the disk: storing its ${mebibytes(outputBytes)} takes a copy, and ${mebibytes(space.freeBytes)} are free`,
    );
  }
}

/** Removes a run at once, since the journal may need its room to record the failure. Gives its last lines. */
export async function freeDisk(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<string[]> {
  await look(stage);
  const logTail = await logTailOf(stage, order, signal).catch(() => []);
  await discard(stage, order, signal);
  return logTail;
}

/** The file store for one attempt of a built-in step, which refuses to let it fill the disk. */
export function filesForStep(stage: Stage, order: RunOrder): Files {
  let freeAtStart: number | undefined;
  let storedBytes = 0;
  let lookedAtBytes = 0;
  async function* watched(bytes: Bytes): AsyncGenerator<Uint8Array> {
    for await (const chunk of bytes) {
      if (storedBytes - lookedAtBytes >= LOOK_EVERY_BYTES) {
        lookedAtBytes = storedBytes;
        const space = await look(stage);
        freeAtStart ??= space.freeBytes + storedBytes;
        // What the store had already takes no more room.
        const writtenBytes = Math.min(storedBytes, freeAtStart - space.freeBytes);
        const reason = await blame(stage, { order, freeAtStart }, space, writtenBytes);
        if (reason !== undefined) throw new Refused(reason);
      }
      storedBytes += chunk.length;
      yield chunk;
    }
  }
  return { ...stage.files, put: (bytes, options) => stage.files.put(watched(bytes), options) };
}

/** Whether a run is large enough that its end would make room. */
export async function aRunMayFreeDisk(stage: Stage): Promise<boolean> {
  const { reserveBytes } = await look(stage);
  return (await writtenByOthers(stage)).some((bytes) => bytes >= reserveBytes);
}
