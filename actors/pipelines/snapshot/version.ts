import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { ExecutorSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { type Stage, taskStoreOf } from '../stage.ts';

const known = new WeakMap<TaskSpec, { readonly key: string; readonly version: string }>();

/** Limits, logins and the way of pulling change no result. */
function essenceOf(executor: ExecutorSpec): unknown {
  const { pullPolicy: _, container: __, kubernetesOnly: ___, auth: ____, options, ...essence } = executor;
  return [essence, options.volumes, options.workDir];
}

/** Changes with all in a task's spec that decides its results. The task's key salts it, as that may hold a secret. */
export function versionOf(stage: Stage, plan: TaskPlan): string {
  const { key } = taskStoreOf(stage, plan);
  const found = known.get(plan.spec);
  if (found?.key === key) return found.version;
  const { type, options, outputs, executor } = plan.spec;
  const made = outputs.map(({ name, fileName, each, options }) => [name, fileName, each, options]);
  const parts = [key, type, options, made, executor && essenceOf(executor)];
  const version = stage.environment.sha256(JSON.stringify(parts)).slice(0, 12);
  known.set(plan.spec, { key, version });
  return version;
}
