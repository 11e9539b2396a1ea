import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { SECRET_NAME, SECRET_NAME_RULE } from '../../../machines/desired/identity.ts';
import type { TaskSpec } from '../../../machines/pipelines/spec.ts';
import { hasGarbledSecret, SECRET_FORM, secretsNamedIn } from '../../../machines/template/secrets.ts';
import { hint, quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { WrittenTask } from './schema.ts';
import { optionFaults } from './templates.ts';

/** Where an option of this task is written, or would be. */
function optionPath(written: WrittenTask, path: Path, option: string): Path {
  const [output] = written.outputs;
  const isOnOutput = output?.options?.[option] !== undefined;
  const onTask = !isOnOutput && (output?.options === undefined || written.options?.[option] !== undefined);
  return [...path, ...(onTask ? [] : ['outputs', 0]), 'options', option];
}

/** Holds a task of a built-in type against that type's definition. */
export function checkBuiltIn(
  { reads, writes, options: defined, faultsOf }: TaskTypeDefinition,
  { task, tasks }: { readonly task: TaskSpec; readonly tasks: readonly TaskSpec[] },
  written: WrittenTask,
  path: Path,
  report: Report,
): void {
  const { type = '', inputs, outputs, options } = task;
  if (reads !== inputs.length > 0) {
    report.error([...path, 'inputs'], `a ${type} task ${reads ? 'needs an input' : 'takes no inputs'}`);
  }
  if (writes !== outputs.length > 0) {
    report.error([...path, 'outputs'], `a ${type} task ${writes ? 'needs an output' : 'has no outputs'}`);
  }
  if (writes && outputs[0] && outputs[0].ready !== 'Auto') {
    report.error([...path, 'outputs', 0, 'ready'], `must be Auto for a ${type} task`);
  }
  if (writes && outputs.length > 1)
    report.warn([...path, 'outputs', 1], `a ${type} task fills only its first output`);
  if (task.servicePorts.length > 0)
    report.error([...path, 'service'], `a ${type} task has no container to serve it`);
  for (const fault of faultsOf?.(task) ?? []) report.error([...path, ...fault.path], fault.message);

  const known = new Map(Object.entries(defined));
  for (const [option, { isRequired }] of known) {
    if (isRequired && !options[option])
      report.error(optionPath(written, path, option), `is required for a ${type} task`);
  }
  for (const [option, value] of Object.entries(options)) {
    const at = optionPath(written, path, option);
    const { check, isTemplate } = known.get(option) ?? {};
    if (!known.has(option))
      report.warn(at, `a ${type} task has no such option${hint(option, [...known.keys()])}`);
    if (!isTemplate && hasGarbledSecret(value)) report.error(at, SECRET_FORM);
    const secrets = secretsNamedIn(value);
    for (const name of secrets.filter((name) => !SECRET_NAME.test(name)))
      report.error(at, `${quote(name)} cannot be used: ${SECRET_NAME_RULE}`);
    const fault = value === '' || (secrets.length > 0 && !isTemplate) ? undefined : check?.(value);
    if (fault !== undefined) report.error(at, fault);
    for (const { severity, message } of isTemplate ? optionFaults(option, value, { task, tasks }) : [])
      report.add(severity, at, message);
  }
}
