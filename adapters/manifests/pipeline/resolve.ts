import type { ManifestDocument, Problem, Reading } from '../../../actors/ports/manifests.ts';
import type { TaskTypeDefinitions } from '../../../actors/ports/task-types.ts';
import type { TaskExecutorSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { hint, quote } from '../../shared/suggest.ts';
import { canonical } from '../fields.ts';
import { fieldName } from '../tree.ts';
import { runFaults } from '../executor/script.ts';
import { executorFaults } from './templates.ts';

const SYSTEM_NAMESPACE = 'koalja-system';

export function resolve(
  types: TaskTypeDefinitions,
  document: ManifestDocument,
  executors: readonly TaskExecutorSpec[],
  ownTypes: readonly string[] = [],
): Reading {
  const { spec, file } = document;
  if (spec.kind !== 'Pipeline') return { documents: [document], problems: [] };
  const scopes = [spec.namespace, SYSTEM_NAMESPACE].map((namespace) =>
    executors.filter((executor) => executor.namespace === namespace),
  );
  const problems: Problem[] = [];

  const tasks = spec.tasks.map((task) => {
    const { type = '' } = task;
    if (types.has(type) || ownTypes.includes(type)) return task;
    const refuse = (message: string): TaskSpec => {
      const { line, column, field } = document.typePlaces?.find((place) => place.task === task.name) ?? {};
      problems.push({ severity: 'error', file, document: spec.name, line, column, field, message });
      return task;
    };
    const matches = scopes.map((scope) => scope.filter((executor) => executor.type === type));
    const [found, rival] = matches.find((scope) => scope.length > 0) ?? [];
    if (found && rival) return refuse(`both ${quote(found.name)} and ${quote(rival.name)} define this type`);
    if (task.executor) return { ...task, routes: found?.routes ?? [] };
    if (!found) {
      const visible = [...types.keys(), ...ownTypes, ...scopes.flat().map((executor) => executor.type)];
      return refuse(unknownType(type, visible, executors, spec.namespace));
    }
    const faults = executorFaults(found.executor, { task, tasks: spec.tasks, shared: true });
    for (const { path, message } of faults.filter(({ severity }) => severity === 'error')) {
      refuse(`${fieldName(path)} of TaskExecutor ${quote(found.name)}: ${message}`);
    }
    const resolved = { ...task, executor: found.executor, routes: found.routes };
    for (const { severity, path, message } of runFaults(resolved))
      if (severity === 'error')
        refuse(`${fieldName(path)}, with TaskExecutor ${quote(found.name)}: ${message}`);
    return resolved;
  });

  if (problems.length > 0) return { documents: [], problems };
  return { documents: [{ ...document, spec: canonical({ ...spec, tasks }) }], problems };
}

function unknownType(
  type: string,
  visible: readonly string[],
  executors: readonly TaskExecutorSpec[],
  namespace: string,
): string {
  const elsewhere = executors.find((executor) => executor.type === type);
  if (elsewhere) {
    const wanted = `move it to "${namespace}" or "${SYSTEM_NAMESPACE}"`;
    return `the TaskExecutor for ${quote(type)} is in namespace "${elsewhere.namespace}"; ${wanted}`;
  }
  if (type === 'DBQuery') {
    return "DBQuery is not supported; define a TaskExecutor of this type with an image of your own that queries your database (Koalja's cannot run here)";
  }
  return `${quote(type)} is not built in, and no TaskExecutor defines it${hint(type, [...new Set(visible)])}`;
}
