import type { PipelineSpec, TaskSpec } from '../../machines/pipelines/spec.ts';

/** The spec without what may hold secrets: options, each executor's environment, files, login and container, and tasks as written. */
export function withoutSecrets(spec: PipelineSpec): PipelineSpec {
  return JSON.parse(JSON.stringify({ ...spec, tasks: spec.tasks.map(taskWithoutSecrets) })) as PipelineSpec;
}

function taskWithoutSecrets(task: TaskSpec): TaskSpec {
  return {
    ...task,
    executor: task.executor && {
      ...task.executor,
      env: {},
      container: {},
      files: undefined,
      auth: undefined,
    },
    outputs: task.outputs.map((output) => ({ ...output, options: {} })),
    options: {},
    written: {},
  };
}
