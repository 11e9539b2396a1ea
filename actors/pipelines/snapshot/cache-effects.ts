import { Corrupt } from '../../../machines/kit/errors.ts';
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
import type { TaskStore } from '../../ports/links.ts';
import { urisInResult } from '../retention/references.ts';
import { ensureImage } from '../runners/run.effects.ts';
import { pathOf, type Stage, taskStoreOf } from '../stage.ts';
import { timestamp } from './result-builder.ts';
import { sealed } from './sealing.ts';

function contentOf(uri: string): string {
  const parsed = parseUri(uri);
  return parsed.scheme === 'data' ? uri.slice(uri.indexOf(',')) : parsed.digest;
}

function keyOf({ environment }: Stage, { snapshot }: Attempt): string {
  const inputs = Object.entries(snapshot.inputs).map(([name, values]) => [
    name,
    values.map(({ uri }) => contentOf(uri)),
  ]);
  return `cache ${environment.sha256(JSON.stringify(inputs))}`;
}

/** The task's key salts the hashes, since the environment may hold a secret. */
function recipeOf(stage: Stage, plan: TaskPlan, imageId: string): Recipe {
  const hash = (part: unknown): string =>
    stage.environment.sha256(JSON.stringify([taskStoreOf(stage, plan).key, part]));
  const { executor, inputs, outputs } = plan.spec;
  const { image: _, imagePullPolicy: __, command, args, ...rest } = executor?.container ?? {};
  return {
    // A runtime may put the repository before the digest in one place and not in another.
    image: imageId.slice(imageId.lastIndexOf('@') + 1),
    command: hash([command, args, inputs, outputs]),
    environment: hash(rest),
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
  const [{ id: imageId }, note] = await Promise.all([
    ensureImage(stage, plan, signal),
    taskStoreOf(stage, plan).notes.get(keyOf(stage, attempt), signal),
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
  const key = keyOf(stage, attempt);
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
