import {
  type ExecutorSpec,
  type InputSpec,
  type TaskSpec,
  takesSeveral,
} from '../../../machines/pipelines/spec.ts';
import { parseTemplate, TemplateError } from '../../../machines/template/index.ts';
import type { Path } from '../tree.ts';
import { type ReferenceFault, referenceFaults, type Shape } from './references.ts';

export interface Scope {
  readonly task: TaskSpec;
  readonly tasks: readonly TaskSpec[];
  /** The template serves many tasks, so what stands under `if` or `with` need not fit this one. */
  readonly shared?: boolean;
}

const TRAITS = ['name', 'keys', 'time', 'window'];
const FILE_KEYS = 'path mountPath base dir volumeName nodeName volumeClaimName volumePath subPath'.split(' ');

/** Without a scope, only the syntax is checked. */
export function executorFaults(executor: ExecutorSpec, scope?: Scope): (ReferenceFault & { path: Path })[] {
  const data = scope && launchData(scope);
  return (['command', 'args'] as const).flatMap((field) =>
    (executor[field] ?? []).flatMap((text, index) =>
      faultsOf(text, data, scope?.shared).map((fault) => ({ ...fault, path: [field, index] })),
    ),
  );
}

export function optionFaults(template: string, scope: Scope): ReferenceFault[] {
  const snapshot = map('this task has no input', [['id', ANY], ...slots(scope.task, record(['id', 'uri']))]);
  const data = map(`a ${scope.task.type} option has no`, [
    ...TRAITS.map((trait) => [trait, ANY] as const),
    ['inputs', map('this task has no input', slots(scope.task, record(TRAITS)))],
    ['snapshot', snapshot],
    ['tasks', services(scope.tasks)],
  ]);
  return faultsOf(template, data);
}

function faultsOf(text: string, data: Shape | undefined, shared = false): ReferenceFault[] {
  if (!text.includes('{{')) return [];
  try {
    const template = parseTemplate(text);
    return data ? referenceFaults(template, data, shared) : [];
  } catch (error) {
    if (error instanceof TemplateError) return [{ severity: 'error', message: error.message }];
    throw error;
  }
}

const ANY: Shape = { kind: 'any' };

function map(lack: string, fields: Iterable<readonly [string, Shape]>): Shape {
  return { kind: 'map', lack, fields: new Map(fields), severity: 'error' };
}

/** Koalja prints `<no value>` for a key that a record lacks, so that alone is no reason to refuse. */
function record(keys: readonly string[]): Shape {
  const fields = new Map(keys.map((key) => [key, ANY]));
  return { kind: 'map', lack: 'this record has no', fields, severity: 'warning' };
}

function slots(task: TaskSpec, value: Shape): [string, Shape][] {
  const slot = (input: InputSpec): Shape =>
    takesSeveral(task, input) ? { kind: 'list', item: value } : value;
  return task.inputs
    .filter(({ mergeInto }) => mergeInto === undefined)
    .map((input) => [input.name, slot(input)]);
}

const serviceShapes = new WeakMap<readonly TaskSpec[], Shape>();

/** The same for every task of a pipeline, so it is built once. */
function services(tasks: readonly TaskSpec[]): Shape {
  const serving = map('a task has no', [['service', map('a service has no', [['name', ANY]])]]);
  const silent = map('that task declares no', []);
  const shape =
    serviceShapes.get(tasks) ??
    map(
      'there is no task',
      tasks.map(({ name, servicePorts }) => [name, servicePorts.length > 0 ? serving : silent]),
    );
  serviceShapes.set(tasks, shape);
  return shape;
}

function launchData({ task, tasks }: Scope): Shape {
  const file = record([...FILE_KEYS, ...TRAITS]);
  const merges = task.inputs.some(({ mergeInto }) => mergeInto !== undefined);
  const inputs =
    task.launchPolicy === 'Custom'
      ? map('a Custom executor asks for its inputs over gRPC, so its command has no input', [])
      : map(`${merges ? 'merged inputs aside, ' : ''}this task has no input`, slots(task, file));
  const outputs = task.outputs.map(({ name }) => [name, file] as const);
  const fields = Object.keys(task.written).map((key) => [key, ANY] as const);
  return map('a template has no', [
    ...TRAITS.map((trait) => [trait, ANY] as const),
    ['inputs', inputs],
    ['outputs', map('this task has no output', outputs)],
    ['task', map('.task has no field', fields)],
    ['tasks', services(tasks)],
  ]);
}
