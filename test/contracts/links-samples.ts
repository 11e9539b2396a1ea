import { randomBytes } from 'node:crypto';
import * as assert from 'uvu/assert';
import type { InboxRequest, Links, Log, OutputLog, Placed, TaskStore } from '../../actors/ports/links.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import { type Origin, type Value, valueId } from '../../machines/pipelines/values/value.ts';

/** `tasks` gives the outputs of each task. */
export function specOf(name: string, tasks: Record<string, string[]> = { t: ['o'] }): PipelineSpec {
  return {
    kind: 'Pipeline',
    name,
    namespace: 'default',
    links: [],
    retention: { intermediates: {}, results: {} },
    tasks: Object.entries(tasks).map(([task, outputs]) => ({
      name: task,
      inputs: [],
      outputs: outputs.map((output) => ({ name: output, typeRef: 'file', ready: 'Succeeded', options: {} })),
      snapshotPolicy: 'AllNew',
      launchPolicy: 'Auto',
      servicePorts: [],
      routes: [],
      options: {},
      concurrency: 1,
      retries: 2,
      warm: false,
      cache: false,
      written: {},
    })),
  };
}

/** Opens a pipeline with the one task `t` and its output `o`. */
export async function openOne(links: Links, name = 'p'): Promise<TaskStore & { log: OutputLog }> {
  const task = (await links.open(specOf(name))).tasks.get('t');
  const log = task?.outputs.get('o');
  assert.ok(task && log);
  return { ...task, log };
}

function valueAt(log: OutputLog, origin: Origin): Value {
  const address = { pipeline: 'p', task: 't', output: 'o' };
  const createdAt = '2026-01-01T00:00:00.000Z';
  return { id: valueId(log.key, origin), ...address, uri: 'data:,é', size: 2, createdAt, inputs: {} };
}

export const result = (log: OutputLog, snapshot: number, index = 0): Value =>
  valueAt(log, { kind: 'snapshot', snapshot, index });

export const pushed = (log: OutputLog, position: number): Value => valueAt(log, { kind: 'inbox', position });

export const request = (text: string): InboxRequest => ({
  kind: 'value',
  output: 'o',
  payload: { uri: `data:,${text}`, size: text.length },
});

export const range = (from: number, to: number): number[] =>
  Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** Text that compression cannot bring under three quarters of its size. */
export const noise = (chars: number): string => randomBytes((chars * 3) / 4).toString('base64');

export async function readAll<T>(log: Log<T>, after = 0): Promise<Placed<T>[]> {
  const all: Placed<T>[] = [];
  for (;;) {
    const page = await log.read(all.at(-1)?.position ?? after, 500);
    if (page.length === 0) return all;
    all.push(...page);
  }
}

/** The ids in a log, without its key. */
export async function originsIn(log: OutputLog): Promise<string[]> {
  return (await readAll(log)).map(({ entry }) => entry.id.slice(log.key.length + 1));
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function rejects(work: Promise<unknown>, kind: new () => Error, message = /./): Promise<void> {
  const error: unknown = await work.then(
    () => undefined,
    (cause: unknown) => cause,
  );
  assert.ok(error instanceof kind, `expected ${kind.name}, got ${String(error)}`);
  assert.match(error.message, message);
}
