/** What the built-in types share in dealing with their context. */
import { type Files, INLINE_BYTES } from '../../actors/ports/files.ts';
import type { SourceContext, StepContext } from '../../actors/ports/task-types.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { plainText } from '../../machines/kit/text.ts';
import type { TaskSpec } from '../../machines/pipelines/spec.ts';
import { parseUri } from '../../machines/pipelines/values/uri.ts';
import type { Payload, ValueRef } from '../../machines/pipelines/values/value.ts';

const NOTE_VERSION = 1;

export function requiredOption(task: TaskSpec, name: string): string {
  const value = task.options[name];
  if (!value) throw new Refused(`a ${task.type} task needs the option "${name}"`);
  return value;
}

/** The values in the slot that the task's first input feeds. Each must be a file. */
export function filesOfFirstInput({ task, inputs }: StepContext): readonly ValueRef[] {
  const [first] = task.inputs;
  const values = (first && inputs[first.mergeInto ?? first.name]) ?? [];
  for (const { id, uri } of values) {
    const payload = parseUri(uri);
    if (payload.scheme === 'koalja-file' && payload.isDir) {
      throw new Refused(`${task.type} reads files, but the value ${id} is a folder`);
    }
  }
  return values;
}

/** A value's text, without a byte-order mark and never in UTF-16. */
export function readText(
  { id, name, uri }: ValueRef,
  { files, signal }: StepContext,
): AsyncGenerator<Uint8Array, void, void> {
  return plainText(files.read(uri, signal), `the value ${id}${name ? ` (${JSON.stringify(name)})` : ''}`);
}

/** A short stream becomes a `data:` URI. A long one is stored without being held in memory. */
export async function payloadOf(
  files: Files,
  chunks: AsyncIterable<Uint8Array>,
  mediaType: string,
  options: Parameters<Files['put']>[1],
): Promise<Payload> {
  const iterator = chunks[Symbol.asyncIterator]();
  const head: Uint8Array[] = [];
  for (let size = 0; size <= INLINE_BYTES; ) {
    const next = await iterator.next();
    if (next.done) return files.putSmall(Buffer.concat(head), mediaType);
    head.push(next.value);
    size += next.value.length;
  }
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return files.put(whole(), options);
}

export function stamped<T extends object>(note: T): T & { version: number } {
  return { version: NOTE_VERSION, ...note };
}

/** Refuses a note that a newer Troupe wrote. */
export function unstamped<T>(note: unknown): Partial<T> {
  const { version = NOTE_VERSION } = (note ?? {}) as { version?: number };
  if (version > NOTE_VERSION) {
    throw new Refused(`this task's notes have format ${version}, which needs a newer Troupe`);
  }
  return note ?? {};
}

export function warn({ environment, pipeline, task }: SourceContext, type: string, message: string): void {
  environment.report({ type, level: 'warn', message, pipeline, task: task.name });
}
