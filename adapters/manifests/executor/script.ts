/** The rules for an executor's `script`, and for the outputs that a run writes. */
import { interpreterOf, KEY_PREFIX, withoutComments } from '../../../machines/pipelines/executors/script.ts';
import { slotInputs } from '../../../machines/pipelines/policies/slots.ts';
import type { ExecutorSpec, OutputSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { WrittenExecutor } from '../pipeline/executor-schema.ts';

/** Linux takes an argument of up to 128 KiB. */
const LONGEST_SCRIPT_BYTES = 100_000;
const SHELLS =
  /^(?:\/\S*\/env (?:-S )?(?:\S*\/)?|\/(?:\S*\/)?)(?:ba|da|a)?sh(?: [-+][a-zA-Z]+(?: [a-z]+)?)*$/;
/** Those that a shell, the loader or the agent gives a meaning. */
const SPECIAL =
  /^(?:PATH|HOME|IFS|ENV|PWD|OLDPWD|CDPATH|PS[0-4]|OPT(?:IND|ARG)|LINENO|RANDOM|SECONDS|SHELL(?:OPTS)?|SHLVL|E?UID|PPID|GROUPS|HOSTNAME|LANG|TZ|TMPDIR|(?:BASH|LD_|LC_|KOALJA_).*)$/;
const TEMPLATE =
  /\{\{[^{}\n]{0,200}?(?<![\w)])\.(?:(?:inputs|outputs|keys|window|tasks?)\b|(?:name|time)\b)[^{}\n]{0,200}\}\}/;

export interface ScriptFault {
  readonly severity: 'error' | 'warning';
  /** From the task. */
  readonly path: Path;
  readonly message: string;
}

export function readScript(written: WrittenExecutor, path: Path, report: Report): string | undefined {
  // A shell would take a carriage return for part of a line's last word.
  const script = written.script?.replaceAll('\r\n', '\n');
  if (script === undefined) return undefined;
  const refuse = (message: string): undefined => report.error([...path, 'script'], message);
  if (script.trim() === '') return refuse('is empty');
  if (Buffer.byteLength(script) > LONGEST_SCRIPT_BYTES)
    return refuse('is longer than 100,000 bytes; put it in a file under "files", and call that');
  for (const field of ['command', 'args'] as const)
    if (written[field]) refuse(`takes the place of "${field}"; keep one of them`);
  const interpreter = interpreterOf(script)?.join(' ');
  if (interpreter !== undefined && !SHELLS.test(interpreter))
    refuse(
      `is run by sh or bash, and not by ${quote(interpreter)}; put that program in a file under "files", and call it from the script`,
    );
  const template = TEMPLATE.exec(withoutComments(script))?.[0];
  if (template !== undefined)
    refuse(
      `is no template, so ${template} would stay as it is; write "$NAME" for an input or output, "$name" for the name and "$key_K" for a key`,
    );
  return script;
}

function variableFault(name: string, { env, secrets }: ExecutorSpec): string | undefined {
  if (name.includes('-')) return `cannot hold "-"; name it ${quote(name.replaceAll('-', '_'))}`;
  if (name === 'name') return "would hide $name, the snapshot's name; rename it";
  if (name.startsWith(KEY_PREFIX)) return 'would be taken for a key; rename it';
  if (SPECIAL.test(name)) return 'has a meaning of its own there; write it in lower case';
  return Object.hasOwn({ ...env, ...secrets }, name) ? 'is set by "env" too; rename one of them' : undefined;
}

function variableFaults(task: TaskSpec, executor: ExecutorSpec): ScriptFault[] {
  const inputs = slotInputs(task);
  const ports = [
    ...inputs.map((input) => ({ name: input.name, path: ['inputs', task.inputs.indexOf(input), 'name'] })),
    ...task.outputs.map(({ name }, index) => ({ name, path: ['outputs', index, 'name'] })),
  ];
  const inputNames = new Set(inputs.map(({ name }) => name));
  return ports.flatMap(({ name, path }) => {
    const clash =
      path[0] === 'outputs' && inputNames.has(name) ? 'is an input too; rename one of them' : undefined;
    const fault = variableFault(name, executor) ?? clash;
    return fault
      ? { severity: 'error', path, message: `in a script ${quote(name)} is a variable, which ${fault}` }
      : [];
  });
}

function eachFault({ each = '', fileName, ready }: OutputSpec, task: TaskSpec): string | undefined {
  if (task.executor === undefined) return 'is for the outputs of an executor';
  if (fileName !== undefined) return 'does not go with "fileName": each value is named after its file';
  if (ready === 'Auto')
    return 'does not go with "ready: Auto": the files are published at exit, so leave "ready" out';
  if (task.launchPolicy === 'Custom')
    return 'needs a task with inputs whose runs end, and so not "launchPolicy: Custom"';
  if (each.startsWith('/') || each.endsWith('/') || each.split('/').includes('..'))
    return `must match files inside the output's folder, as "*.csv" does`;
  return undefined;
}

/** A command may hand the path to a program that publishes by itself, so there it is only a warning. */
function unpublishedFault(
  { name }: OutputSpec,
  { script, command = [], args = [] }: ExecutorSpec,
): Omit<ScriptFault, 'path'> | undefined {
  const text = script ?? [...command, ...args].join(' ');
  const use = script === undefined ? `>\\s*"?\\{\\{-?\\s*\\.outputs\\.${name}\\.path` : `\\$\\{?${name}\\b`;
  if (text.includes('KOALJA_') || !new RegExp(use).test(withoutComments(text))) return undefined;
  return {
    severity: script === undefined ? 'warning' : 'error',
    message: `under Auto only a call of OutputReady publishes, so what is written to ${quote(name)} would be lost; leave "ready" out to have it published at exit`,
  };
}

/** For a task whose executor, if it has one, is filled in. */
export function runFaults(task: TaskSpec): ScriptFault[] {
  const { executor } = task;
  const outputs = task.outputs.flatMap((output, index): ScriptFault | [] => {
    const message = output.each === undefined ? undefined : eachFault(output, task);
    if (message) return { severity: 'error', path: ['outputs', index, 'each'], message };
    const fault = executor && output.ready === 'Auto' && unpublishedFault(output, executor);
    return fault ? { ...fault, path: ['outputs', index, 'ready'] } : [];
  });
  const isIdle = task.uses !== undefined && executor === undefined && task.type !== 'REST';
  const uses: ScriptFault[] = isIdle
    ? [{ severity: 'error', path: ['uses'], message: 'is for tasks with an executor, and for REST' }]
    : [];
  return [...uses, ...(executor?.script === undefined ? [] : variableFaults(task, executor)), ...outputs];
}
