import type { TaskTypeDefinitions } from '../../../actors/ports/task-types.ts';
import type { PipelineSpec, RetentionSpec, TaskExecutorSpec } from '../../../machines/pipelines/spec.ts';
import { conform } from '../conform.ts';
import type { Report } from '../report.ts';
import type { Tree } from '../tree.ts';
import { readExecutor } from './executor.ts';
import { checkAncestry } from './ancestry.ts';
import { readLinks } from './links.ts';
import { checkBuiltIn } from './options.ts';
import { pipelineSchema, taskExecutorSchema, type WrittenPipeline } from './schema.ts';
import { runFaults } from '../executor/script.ts';
import { withDefaults } from './short-form.ts';
import { readTask } from './task.ts';
import { executorFaults, fileNameFaults } from './templates.ts';

const WEEK_MS = 7 * 86_400_000;

export function readPipeline(
  tree: Tree,
  types: TaskTypeDefinitions,
  report: Report,
): PipelineSpec | undefined {
  const written = conform(tree, pipelineSchema, report);
  if (!written) return undefined;
  const { metadata } = written;
  const spec = { ...written.spec, tasks: written.spec.tasks.map((task) => withDefaults(task, types)) };
  const tasks = spec.tasks.map((task, index) => readTask(task, ['spec', 'tasks', index], report));
  spec.tasks.forEach((writtenTask, index) => {
    const path = ['spec', 'tasks', index];
    const task = tasks[index];
    // Those of a task that a TaskExecutor runs are found once that is known.
    if (task && (task.executor || types.has(task.type ?? '')))
      for (const fault of runFaults(task))
        report.add(fault.severity, [...path, ...fault.path], fault.message);
    for (const fault of task ? fileNameFaults(task) : [])
      report.add(fault.severity, [...path, ...fault.path], fault.message);
    if (task?.executor) {
      for (const fault of executorFaults(task.executor, { task, tasks })) {
        report.add(fault.severity, [...path, 'executor', ...fault.path], fault.message);
      }
    } else if (task) {
      const builtIn = types.get(task.type ?? '');
      if (builtIn) checkBuiltIn(builtIn, { task, tasks }, writtenTask, path, report);
    }
  });
  const pipeline: PipelineSpec = {
    kind: 'Pipeline',
    name: metadata.name,
    namespace: metadata.namespace,
    tasks,
    links: readLinks(spec, report),
    retention: readRetention(spec.retention),
  };
  checkAncestry(pipeline, types, report);
  return pipeline;
}

function readRetention({ intermediates, results }: WrittenPipeline['retention'] = {}): RetentionSpec {
  return {
    intermediates: { maxAgeMs: intermediates?.maxAge ?? WEEK_MS, maxBytes: intermediates?.maxSize },
    results: { maxAgeMs: results?.maxAge, maxBytes: results?.maxSize },
  };
}

export function readTaskExecutor(
  tree: Tree,
  types: TaskTypeDefinitions,
  report: Report,
): TaskExecutorSpec | undefined {
  const written = conform(tree, taskExecutorSchema, report);
  if (!written) return undefined;
  const { metadata, spec } = written;
  const executor = readExecutor(spec.container, ['spec', 'container'], report);
  for (const { path, message } of executorFaults(executor))
    report.error(['spec', 'container', ...path], message);
  report.unique(['spec', 'routes'], spec.routes, 'name');
  if (types.has(spec.type)) {
    report.warn(['spec', 'type'], `${spec.type} is built in, so no task will use this TaskExecutor`);
  }
  const { name, namespace } = metadata;
  return { kind: 'TaskExecutor', name, namespace, type: spec.type, executor, routes: spec.routes };
}
