import { Corrupt } from '../../../machines/kit/errors.ts';
import { byKey } from '../../../machines/kit/sorting.ts';
import { traitVariables } from '../../../machines/pipelines/executors/script.ts';
import { inputLayout, tellingPart } from '../../../machines/pipelines/executors/staging.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { Attempt } from '../../../machines/pipelines/runners/attempt.ts';
import {
  type CacheEntry,
  missOf,
  type Recalled,
  type Recipe,
} from '../../../machines/pipelines/snapshot/cache.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import { parseUri } from '../../../machines/pipelines/values/uri.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';
import type { TaskStore } from '../../ports/links.ts';
import { urisInResult } from '../retention/references.ts';
import { executorOf, renderCommand } from '../runners/command.ts';
import { ensureImage } from '../runners/run.effects.ts';
import { pathOf, type Stage, taskStoreOf } from '../stage.ts';
import { timestamp } from './result-builder.ts';
import { sealed } from './sealing.ts';

function contentOf(uri: string): string {
  const parsed = parseUri(uri);
  return parsed.scheme === 'data' ? uri.slice(uri.indexOf(',')) : parsed.digest;
}

/** The command, unless it is the same for values that have no name, keys or time. */
async function printedTraits(stage: Stage, attempt: Attempt): Promise<unknown> {
  const { command = [], args = [] } = executorOf(attempt);
  if (![...command, ...args].some((word) => word.includes('{{'))) return undefined;
  const { number, inputs } = attempt.snapshot;
  const bare = Object.entries(inputs).map(([name, values]): [string, ValueRef[]] => [
    name,
    values.map(({ id, task, output, uri, size }) => ({ id, task, output, uri, size, createdAt: '' })),
  ]);
  const printed = async (order: Attempt): Promise<string> => {
    const { entrypoint, args } = await renderCommand(stage, order, { asInContainer: true });
    return JSON.stringify([entrypoint, args]);
  };
  const real = await printed(attempt);
  const blank = printed({ ...attempt, snapshot: { number, inputs: Object.fromEntries(bare) } });
  return real === (await blank.catch(() => undefined)) ? undefined : real;
}

/** The inputs' contents, and all else of them that the run can see. */
async function keyOf(stage: Stage, attempt: Attempt): Promise<string> {
  const { plan, snapshot } = attempt;
  const inputs = Object.entries(snapshot.inputs).map(([name, values]) => [
    name,
    values.map(({ uri }) => contentOf(uri)),
  ]);
  const paths = inputLayout(plan.spec, snapshot.inputs).map(({ path }) =>
    tellingPart(path.replace(/^[^/]+\/(?:\d+\/)?/, '')),
  );
  const variables = Object.entries(traitVariables(plan.spec, snapshot)).sort(byKey);
  const printed = await printedTraits(stage, attempt);
  const seen = paths.some(Boolean) || variables.length > 0 || printed ? [paths, variables, printed] : [];
  return `cache ${stage.environment.sha256(JSON.stringify([...inputs, ...seen]))}`;
}

/** The task's key salts the hashes, since the environment may hold a secret. */
function recipeOf(stage: Stage, plan: TaskPlan, imageId: string): Recipe {
  const hash = (part: unknown): string =>
    stage.environment.sha256(JSON.stringify([taskStoreOf(stage, plan).key, part]));
  const { executor, inputs, outputs } = plan.spec;
  const { image: _, imagePullPolicy: __, command, args, ...rest } = executor?.container ?? {};
  const beside = [executor?.secrets, executor?.files, executor?.options.volumes];
  return {
    // A runtime may put the repository before the digest in one place and not in another.
    image: imageId.slice(imageId.lastIndexOf('@') + 1),
    command: hash([executor?.script ?? command, args, inputs, outputs]),
    environment: hash(beside.some(Boolean) ? [rest, beside] : rest),
  };
}

/** Renewing its payloads keeps the sweep from them until the result is committed. */
async function isStillStored(stage: Stage, result: Result): Promise<boolean> {
  try {
    for await (const uri of urisInResult(stage, result)) await stage.files.accept(uri);
    return true;
  } catch (error) {
    if (error instanceof Corrupt) return false;
    throw error;
  }
}

export async function recall(stage: Stage, attempt: Attempt, signal: AbortSignal): Promise<Recalled> {
  const { plan } = attempt;
  const key = await keyOf(stage, attempt);
  const [{ id: imageId }, note] = await Promise.all([
    ensureImage(stage, plan, signal),
    taskStoreOf(stage, plan).notes.get(key, signal),
  ]);
  const entry = note as CacheEntry | undefined;
  let miss = missOf(entry, recipeOf(stage, plan, imageId));
  if (entry !== undefined && miss === undefined && !(await isStillStored(stage, entry.result))) {
    miss = 'retention has removed the earlier result';
  }
  const verdict = miss === undefined ? 'reused an earlier result' : `missed the cache: ${miss}`;
  stage.cacheVerdicts.set(pathOf(plan), `snapshot ${attempt.snapshot.number} ${verdict}`);
  if (entry === undefined || miss !== undefined) return { imageId };
  const run = { ...entry.result.run, cached: true } as const;
  return { result: await sealed(stage, attempt, { ...entry.result, run, storedAt: timestamp(stage) }) };
}

export async function remember(
  stage: Stage,
  { attempt, result }: { attempt: Attempt; result: Result },
  signal: AbortSignal,
): Promise<void> {
  const { plan } = attempt;
  const key = await keyOf(stage, attempt);
  const recipe = recipeOf(stage, plan, result.run.imageId ?? plan.spec.executor?.image ?? '');
  const entry: CacheEntry = { format: 1, key, recipe, result };
  await taskStoreOf(stage, plan).notes.put(key, entry, signal);
}

export async function forgetOldResults(
  { settings, environment }: Stage,
  { notes }: TaskStore,
  signal: AbortSignal,
): Promise<void> {
  for await (const note of notes.all(signal)) {
    const { key, result } = note as Partial<CacheEntry>;
    if (key === undefined || result === undefined) continue;
    if (Date.parse(result.storedAt) >= environment.now() - settings.cacheKeepMs) return;
    await notes.delete(key, signal);
  }
}
