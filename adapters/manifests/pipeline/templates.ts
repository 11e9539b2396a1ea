import {
  type ExecutorSpec,
  type InputSpec,
  type TaskSpec,
  takesSeveral,
} from '../../../machines/pipelines/spec.ts';
import { REFERENCE } from '../../../machines/pipelines/executors/words.ts';
import { parseTemplate, TemplateError } from '../../../machines/template/index.ts';
import type { Path } from '../tree.ts';
import { codeWords } from './code-words.ts';
import {
  type Allowances,
  ANY,
  type ReferenceFault,
  type Shape,
  type TemplateSurvey,
  survey,
} from './references.ts';

export interface Scope {
  readonly task: TaskSpec;
  readonly tasks: readonly TaskSpec[];
  /** The template serves many tasks, so what stands under `if` or `with` need not fit this one. */
  readonly shared?: boolean;
}

type Fields = readonly (readonly [string, Shape])[];

const FILE_KEYS = 'path mountPath base dir volumeName nodeName volumeClaimName volumePath subPath'.split(' ');
const TRAITS: Fields = [
  ['name', { kind: 'any', outside: 'a name' }],
  ['keys', { kind: 'any', outside: 'a key' }],
  ['time', ANY],
  ['window', map('a window has no', plain(['start', 'end']))],
];
const SHELL_SYNTAX = /[\s;|&<>$`'"\\()]/;
const SAFE_WAY =
  'use "script", where it is "$name", "$key_K" or a file, or pass it as a word of its own: [sh, -c, \'echo "$1"\', sh, \'{{.name}}\']';

/** Without a scope, only the syntax is checked. */
export function executorFaults(executor: ExecutorSpec, scope?: Scope): (ReferenceFault & { path: Path })[] {
  const data = scope ? launchData(scope) : ANY;
  const { command, args = [] } = executor;
  const code = codeWords(command, args);
  return [...(command ?? []), ...args].flatMap((word, at) => {
    const { faults, prints, ownText } = surveyOf(word, data, { isShared: scope?.shared });
    const index = at - (command?.length ?? 0);
    const path = index < 0 ? ['command', at] : ['args', index];
    const danger = code.has(at)
      ? `a word that ${code.get(at)} runs as code`
      : SHELL_SYNTAX.test(ownText.replace(REFERENCE, '')) &&
        'a word with spaces or shell syntax, which may be run as code';
    if (prints && danger)
      faults.push({ severity: 'error', message: `prints ${prints} into ${danger}; ${SAFE_WAY}` });
    return faults.map((fault) => ({ ...fault, path }));
  });
}

export function optionFaults(option: string, template: string, scope: Scope): ReferenceFault[] {
  const snapshot = map('this task has no input', [
    ['id', ANY],
    ...slots(scope.task, record(plain(['id', 'uri']))),
  ]);
  const data = map(`a ${scope.task.type} option has no`, [
    ...namingFields(scope.task),
    ['snapshot', snapshot],
    ['tasks', services(scope.tasks)],
  ]);
  return surveyOf(template, data, { hasSecrets: option !== 'fileName' }).faults;
}

export function fileNameFaults(task: TaskSpec): (ReferenceFault & { path: Path })[] {
  const data = map('a fileName has no', namingFields(task));
  return task.outputs.flatMap(({ fileName = '' }, index) =>
    surveyOf(fileName, data, {}).faults.map((fault) => ({ ...fault, path: ['outputs', index, 'fileName'] })),
  );
}

function namingFields(task: TaskSpec): Fields {
  return [...TRAITS, ['inputs', map('this task has no input', slots(task, record(TRAITS)))]];
}

function surveyOf(text: string, data: Shape, allowances: Allowances): TemplateSurvey {
  const nothing = { faults: [], prints: undefined, ownText: '' };
  if (!text.includes('{{')) return nothing;
  try {
    return survey(parseTemplate(text), data, allowances);
  } catch (error) {
    if (error instanceof TemplateError)
      return { ...nothing, faults: [{ severity: 'error', message: error.message }] };
    throw error;
  }
}

function plain(keys: readonly string[]): Fields {
  return keys.map((key) => [key, ANY]);
}

function map(lack: string, fields: Fields, severity: ReferenceFault['severity'] = 'error'): Shape {
  const outside = fields.some(([, shape]) => shape.outside) ? 'names and keys' : undefined;
  return { kind: 'map', lack, fields: new Map(fields), severity, outside };
}

/** Koalja's templates may test for a key that a record lacks, so only printing it is refused. */
function record(fields: Fields): Shape {
  return map('this record has no', fields, 'warning');
}

function slots(task: TaskSpec, value: Shape): [string, Shape][] {
  const slot = (input: InputSpec): Shape =>
    takesSeveral(task, input) ? { kind: 'list', item: value, outside: value.outside } : value;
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
  const file = record([...plain(FILE_KEYS), ...TRAITS]);
  const merges = task.inputs.some(({ mergeInto }) => mergeInto !== undefined);
  const inputs =
    task.launchPolicy === 'Custom'
      ? map('a Custom executor asks for its inputs over gRPC, so its command has no input', [])
      : map(`${merges ? 'merged inputs aside, ' : ''}this task has no input`, slots(task, file));
  const outputs = task.outputs.map(({ name }) => [name, record(plain(FILE_KEYS))] as const);
  const fields = Object.keys(task.written).map((key) => [key, ANY] as const);
  return map('a template has no', [
    ...(task.launchPolicy === 'Custom' ? [] : TRAITS),
    ['inputs', inputs],
    ['outputs', map('this task has no output', outputs)],
    ['task', map('.task has no field', fields)],
    ['tasks', services(tasks)],
  ]);
}
