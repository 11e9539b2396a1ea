/** What the built-in types share in dealing with their context. */
import { bytesOf } from '../../actors/ports/files.ts';
import type { WholeSourceRun, WholeStepRun } from '../../actors/ports/task-types.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { plainText } from '../../machines/kit/text.ts';
import { isFolder, parseUri } from '../../machines/pipelines/values/uri.ts';
import type { ValueRef } from '../../machines/pipelines/values/value.ts';

const NOTE_VERSION = 1;

export function requiredOption({ spec, options }: WholeStepRun | WholeSourceRun, name: string): string {
  const value = options[name];
  if (!value) throw new Refused(`a ${spec.type} task needs the option "${name}"`);
  return value;
}

/** The values in the slot that the task's first input feeds. Each must be a file. */
export function filesOfFirstInput({ spec, inputs }: WholeStepRun): readonly ValueRef[] {
  const [first] = spec.inputs;
  const values = (first && inputs[first.mergeInto ?? first.name]) ?? [];
  for (const { id, uri } of values) {
    if (isFolder(uri)) throw new Refused(`${spec.type} reads files, but the value ${id} is a folder`);
  }
  return values;
}

export function labelOf({ id, name }: ValueRef): string {
  return `the value ${id}${name ? ` (${JSON.stringify(name)})` : ''}`;
}

/** All of a value's bytes. Those that ride in a `data:` URI are there at once. */
export function bytesIn(
  { uri }: ValueRef,
  { files, signal }: WholeStepRun,
): Uint8Array | Promise<Uint8Array> {
  const payload = parseUri(uri);
  return payload.scheme === 'data' ? payload.bytes : bytesOf(files.read(uri, signal));
}

/** A value's text, without a byte-order mark and never in UTF-16. */
export function readText(
  value: ValueRef,
  { files, signal }: WholeStepRun,
): AsyncGenerator<Uint8Array, void, void> {
  return plainText(files.read(value.uri, signal), labelOf(value));
}

export function stamped<T extends object>(note: T, version: number = NOTE_VERSION): T & { version: number } {
  return { version, ...note };
}

/** Refuses a note that a newer Troupe wrote. */
export function unstamped<T>(note: unknown, newest: number = NOTE_VERSION): Partial<T> {
  const { version = NOTE_VERSION } = (note ?? {}) as { version?: number };
  if (version > newest) {
    throw new Refused(`this task's notes have format ${version}, which needs a newer Troupe`);
  }
  return note ?? {};
}

export function warn({ environment, pipeline, task }: WholeSourceRun, type: string, message: string): void {
  environment.report({ type, level: 'warn', message, pipeline, task });
}
