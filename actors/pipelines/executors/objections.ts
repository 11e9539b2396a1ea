import { nestedTarget } from '../../../machines/pipelines/executors/mounts.ts';
import { SHELL } from '../../../machines/pipelines/executors/script.ts';
import type { ExecutorSpec, PipelineSpec } from '../../../machines/pipelines/spec.ts';
import type { Runtime } from '../../ports/runtime.ts';

function objectionTo(runtime: Runtime, executor: ExecutorSpec): string | undefined {
  const { kubernetesOnly, image, script, command, args, env, secrets, container } = executor;
  if (runtime.kind !== 'kubernetes' && kubernetesOnly.length > 0) {
    const way = 'for a folder write "volumes", and for a secret "fromSecret"';
    const hasWay = kubernetesOnly.some((field) => /volumeMounts|valueFrom|envFrom/.test(field));
    return `the ${runtime.kind} runtime cannot honour ${kubernetesOnly.join(', ')}${hasWay ? `; ${way}` : ''}`;
  }
  const nested = runtime.isolated ? undefined : nestedTarget(executor);
  if (nested !== undefined) return `a host process cannot have ${nested}, which lies inside another mount`;
  const { volumes, ...options } = executor.options;
  return runtime.objectionTo?.({
    ...options,
    ...(runtime.isolated && { volumes }),
    name: 'run',
    labels: {},
    image,
    entrypoint: script === undefined ? command : [SHELL],
    args,
    env: { ...env, ...secrets },
    container,
  });
}

/** Why this runtime can never run a pipeline's executors: a sentence for each. */
export function objectionsTo(runtime: Runtime, { tasks }: PipelineSpec): string[] {
  return tasks.flatMap(({ name, executor }) => {
    const objection = executor && objectionTo(runtime, executor);
    return objection === undefined ? [] : `the executor of ${name} cannot run here: ${objection}`;
  });
}
