/** Reads a project's env files, whether they feed its `${…}` or a container. */
import { join } from 'node:path';
import { type EnvFileOptions, parseEnvFile } from './env-file.ts';
import { refuse, type VariableLookup } from './item.ts';
import type { ProjectLoading } from './loading.ts';

export function readEnvFile(
  loading: ProjectLoading,
  file: string,
  text: string,
  lookup: VariableLookup,
  options: EnvFileOptions,
): Map<string, string> {
  loading.spend({ file }, 1 + text.length / 8);
  const counted: VariableLookup = (name) => {
    loading.spend({ file }, 1);
    return lookup(name);
  };
  const onUnset = (name: string, line: number): void => {
    const message = 'this value refers to a variable that is not set; single quotes keep a "$" as it is';
    loading.report('warning', { file, line }, message, `$${name}`);
  };
  const values = parseEnvFile(text, counted, { onUnset, ...options });
  if ('message' in values) return refuse({ file, line: values.line }, values.message);
  for (const value of values.values()) loading.spend({ file }, 1, value.length);
  return values;
}

/** `outer`, and for what it lacks these files, of which a later one beats an earlier. */
export function withEnvFiles(
  loading: ProjectLoading,
  outer: VariableLookup,
  files: readonly string[],
  options?: EnvFileOptions,
): VariableLookup {
  const values = new Map<string, string>();
  const earlier: VariableLookup = (name) => values.get(name);
  for (const file of files) {
    const text = loading.text(file) ?? refuse({ file }, 'there is no such env file');
    for (const [name, value] of readEnvFile(loading, file, text, outer, { ...options, earlier }))
      values.set(name, value);
  }
  return (name) => outer(name) ?? earlier(name);
}

/** The folder's `.env`, if it has one. A folder of that name is Python's, and is passed over. */
export function dotEnvIn(loading: ProjectLoading, folder: string): string[] {
  const file = join(folder, '.env');
  return loading.text(file, true) === undefined ? [] : [file];
}
