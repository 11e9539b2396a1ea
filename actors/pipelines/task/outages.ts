/** Since when a task that sends to the outside has been held up. A note keeps that through restarts and moves. */
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { TaskStore } from '../../ports/links.ts';
import { timestamp } from '../snapshot/result-builder.ts';
import { type Stage, sendsOut, taskStoreOf } from '../stage.ts';

const NOTE = 'outage';
const TRUSTED_MS = 5000;

/** Runs an attempt, and gives an outage that it meets the time of the first since the last answer. */
export async function datingOutages<T>(
  stage: Stage,
  plan: TaskPlan,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  if (!sendsOut(stage, plan.spec.type)) return attempt();
  const store = taskStoreOf(stage, plan);
  let outcome: T;
  try {
    outcome = await attempt();
  } catch (error) {
    if (signal.aborted) throw error;
    if (error instanceof Unavailable) error.since = await begin(stage, store, signal).catch(ignore);
    else await end(stage, store, signal).catch(ignore);
    throw error;
  }
  await end(stage, store, signal).catch(ignore);
  return outcome;
}

/** The date is only shown, so no attempt fails for it. */
function ignore(): undefined {}

async function begin(stage: Stage, { key, notes }: TaskStore, signal: AbortSignal): Promise<string> {
  const noted = (await notes.get(NOTE, signal)) as { since: string } | undefined;
  const since = noted?.since ?? timestamp(stage);
  stage.unhindered.delete(key);
  if (noted === undefined) await notes.put(NOTE, { since }, signal);
  return since;
}

/** Another owner may have made a note since this agent last looked, so that look counts only for a while. */
async function end(stage: Stage, { key, notes }: TaskStore, signal: AbortSignal): Promise<void> {
  const now = stage.environment.now();
  if (Math.abs(now - (stage.unhindered.get(key) ?? -Infinity)) < TRUSTED_MS) return;
  if ((await notes.get(NOTE, signal)) !== undefined) await notes.delete(NOTE, signal);
  stage.unhindered.set(key, now);
}
