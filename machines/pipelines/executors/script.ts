/** An executor's `script`: the words that run it, and the variables that it gets. */
import { Refused } from '../../kit/errors.ts';
import { own } from '../../kit/own.ts';
import type { Labels } from '../../workloads/workload.ts';
import type { ExecutorSpec, TaskSpec } from '../spec.ts';
import type { Folders } from '../template-data.ts';
import { traitsOf } from '../values/traits.ts';
import type { SnapshotContents } from '../values/value.ts';
import { textIn } from './mounts.ts';
import { folderInputs, localPathOf, outputPath } from './staging.ts';

export const SHELL = '/bin/sh';
export const KEY_PREFIX = 'key_';

/** `command` keeps an option that the shell lacks from ending it. */
const PIPEFAIL = 'command set -o pipefail 2>/dev/null';
/** The `sh` of Debian 12 and Ubuntu has no pipefail, but there is a `bash` beside it. */
const WITH_PIPEFAIL = `${PIPEFAIL} || ! command -v bash >/dev/null || exec bash --posix -eo pipefail -c "$1" "$0"; set -e; eval "shift; $1"`;

/** The words of the `#!` line, if there is one. */
export function interpreterOf(script: string): string[] | undefined {
  return /^#!(.*)/.exec(script)?.[1]?.trim().split(/\s+/);
}

export function scriptWords(script: string): string[] {
  const interpreter = interpreterOf(script);
  if (interpreter === undefined) return [SHELL, '-c', WITH_PIPEFAIL, 'script', script];
  // On the line of the `#!`, so that the shell's messages have the script's line numbers.
  return [...interpreter, '-c', `${PIPEFAIL} || :; set -e; ${script}`, 'script'];
}

export function withoutComments(script: string): string {
  return script.replace(/^[ \t]*#.*/gm, '');
}

/** The keys that it reads, and neither sets nor gives a default. */
function neededKeys(script: string): string[] {
  const text = withoutComments(script);
  const found = (pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, key = '']) => key);
  const optional = new Set(found(/\bkey_(\w+)(?:=|(?<=\$\{key_\w+):?[-+=?]| in\b)/g));
  return found(/(?<!\\)\$\{?key_(\w+)/g).filter((key) => !optional.has(key));
}

/** Whether the text reads a variable whose name starts so, in a shell or as other languages write it. */
function reads(text: string, start: string): boolean {
  return new RegExp(`(?:[$"'.]|\\{[#!]?|printenv +|\\(\\([^()\\n]{0,200}\\b)${start}`).test(text);
}

/** A program in a volume, or a file that is not text, may read anything. */
function mayRead({ script = '', files = [], options }: ExecutorSpec, start: string): boolean {
  return (
    options.volumes !== undefined ||
    [script, ...files.map(textIn)].some((text) => text === undefined || reads(text, start))
  );
}

/**
 * What a script learns of its snapshot. A cached task gets only what it mentions, so that the rest can stay out of
 * its cache key.
 */
export function traitVariables(spec: TaskSpec, contents: SnapshotContents): Labels {
  const { executor } = spec;
  if (executor?.script === undefined) return {};
  const { name, keys = {}, time, window } = traitsOf(spec, contents);
  const all = {
    name,
    time,
    window_start: window?.start,
    window_end: window?.end,
    ...Object.fromEntries(Object.entries(keys).map(([key, text]) => [KEY_PREFIX + key, text])),
  };
  const taken = [...spec.inputs, ...spec.outputs]
    .map((each) => each.name)
    .concat(Object.keys({ ...executor.env, ...executor.secrets }));
  const isSeen = (variable: string): boolean =>
    !spec.cache || mayRead(executor, variable.startsWith(KEY_PREFIX) ? KEY_PREFIX : `${variable}\\b`);
  return Object.fromEntries(
    Object.entries(all).flatMap(([variable, text]) =>
      text !== undefined && !taken.includes(variable) && isSeen(variable) ? [[variable, text]] : [],
    ),
  );
}

export function scriptVariables(
  spec: TaskSpec,
  script: string,
  contents: SnapshotContents | undefined,
  folders: Folders,
): Labels {
  const outputs = spec.outputs.map((output) => [output.name, `${folders.outputs}/${outputPath(output)}`]);
  if (contents === undefined) return Object.fromEntries(outputs) as Labels;
  const traits = traitVariables(spec, contents);
  const given = { ...spec.executor?.env, ...spec.executor?.secrets, ...traits };
  const lacking = neededKeys(script).find((key) => own(given, KEY_PREFIX + key) === undefined);
  if (lacking !== undefined) {
    const keys = Object.keys(traitsOf(spec, contents).keys ?? {});
    throw new Refused(
      `the script uses $key_${lacking}, but its snapshot has no key ${lacking} (it has ${keys.join(', ') || 'none'}); ` +
        `where it may be absent, write \${key_${lacking}:-}`,
    );
  }
  const inputs = [
    ...Object.entries(contents.inputs).flatMap(([name, [value]]) =>
      value ? [[name, `${folders.inputs}/${name}/0/${localPathOf(value)}`]] : [],
    ),
    ...folderInputs(spec, contents.inputs).map((name) => [name, `${folders.inputs}/${name}`]),
  ];
  return { ...traits, ...(Object.fromEntries([...inputs, ...outputs]) as Labels) };
}
