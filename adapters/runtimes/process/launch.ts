import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { flawOf, type Labels, type WorkloadSpec } from '../../../machines/workloads/workload.ts';

/** All that a workload gets of the agent's own environment. */
const INHERITED = ['PATH', 'HOME', 'USER', 'LOGNAME', 'LANG', 'LC_ALL', 'TZ', 'TMPDIR'];

/** Every other field is refused, so one that is added to the spec cannot be ignored by mistake. */
const UNDERSTOOD: ReadonlySet<string> = new Set<keyof WorkloadSpec>([
  'name',
  'labels',
  'entrypoint',
  'args',
  'references',
  'env',
  'workDir',
  'network',
  'interactive',
  'reaches',
  'image',
  'container',
]);

function asksForSomething(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

export function commandOf({ entrypoint = [], args = [] }: WorkloadSpec): string[] {
  return [...entrypoint, ...args];
}

export function whyNotAProcess(spec: WorkloadSpec): string | undefined {
  const flaw = flawOf(spec);
  if (flaw) return flaw;
  const fields = Object.entries(spec)
    .filter(([field, value]) => !UNDERSTOOD.has(field) && asksForSomething(value))
    .map(([field]) => field);
  if (spec.network?.kind === 'named') fields.push('network');
  if (fields.length > 0) return `a host process cannot have ${fields.join(', ')}`;
  // The keeper's shell would drop such a variable without a word.
  const odd = Object.keys(spec.env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (odd) return `env: a host process takes names of letters, digits and underscores, unlike ${odd}`;
  if (commandOf(spec).length === 0) return 'a host process needs a command, as it has no image to give one';
  return undefined;
}

export function environmentWith(env: Labels): Record<string, string> {
  const inherited = INHERITED.flatMap((name): [string, string][] =>
    process.env[name] ? [[name, process.env[name]]] : [],
  );
  return { PATH: '/usr/local/bin:/usr/bin:/bin', ...Object.fromEntries(inherited), ...env };
}

function is(kind: 'isFile' | 'isDirectory', path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path)[kind]();
  } catch {
    return false;
  }
}

/** The program's full path. Finding it before anything runs makes a missing one a refusal instead of a crash. */
export function findProgram(name: string, program: string, cwd: string, env: Labels): string {
  if (!is('isDirectory', cwd))
    throw new Refused(`cannot start ${name}: its workDir ${cwd} cannot be entered`);
  const folders = program.includes('/') ? [''] : (env.PATH ?? '').split(delimiter);
  const found = folders.map((folder) => resolve(cwd, folder, program)).find((path) => is('isFile', path));
  if (!found)
    throw new Refused(`cannot start ${name}: the command ${program} was not found, or is not executable`);
  return found;
}
