import { Corrupt, NotFound } from '../../../machines/kit/errors.ts';
import { linksFrom } from '../../../machines/pipelines/plan.ts';
import { parseValueId, type Value } from '../../../machines/pipelines/values/value.ts';
import { heldRefs } from '../../pipelines/retention/references.ts';
import { reportDamage } from '../../pipelines/task/damage.ts';
import { valueOfEntry } from '../../pipelines/task/inbox-values.ts';
import { parentIds } from '../../pipelines/task/pages.ts';
import { entriesOf, ledgerOf } from '../../pipelines/task/reading.ts';
import type { OutputChoice, Relative } from '../../ports/control.ts';
import type { OutputLog } from '../../ports/links.ts';
import { chosenOutput, type Front, findOutput, findPipeline } from './lookup.ts';

async function* follow(log: OutputLog, signal: AbortSignal): AsyncGenerator<Value> {
  let wake = (): void => {};
  const onChange = (): void => wake();
  const unwatch = log.watch(onChange);
  signal.addEventListener('abort', onChange);
  try {
    for (let after = 0; !signal.aborted; ) {
      const changed = new Promise<void>((resolve) => {
        wake = resolve;
      });
      for await (const { position, entry } of entriesOf(log, after, signal)) {
        after = position;
        yield entry;
      }
      await changed;
    }
  } finally {
    unwatch();
    signal.removeEventListener('abort', onChange);
  }
}

/** A pushed value is listed from the moment it is stored, even while it waits in the inbox. */
export async function* valuesOf(
  front: Front,
  choice: OutputChoice,
  following: boolean,
  signal: AbortSignal,
): AsyncGenerator<Value> {
  const of = await chosenOutput(front, choice, signal);
  const { task, log } = await findOutput(front, of, signal);
  if (following) {
    yield* follow(log, signal);
    return;
  }
  let moved = (await ledgerOf(task, signal)).inboxCursor;
  let damage: string | undefined;
  for await (const { entry } of entriesOf(log, 0, signal, ({ message }) => (damage ??= message))) {
    const origin = parseValueId(entry.id)?.origin;
    if (origin?.kind === 'inbox') moved = Math.max(moved, origin.position);
    yield entry;
  }
  for await (const placed of entriesOf(task.inbox, moved, signal)) {
    const value = await valueOfEntry(front.stage, of, task, placed);
    if (value?.output === of.output) yield value;
  }
  if (damage !== undefined) throw new Corrupt(reportDamage(front.stage, of, damage));
}

/** Looks in the value's log, then where it may wait to enter it, then where it may have outlived it. */
async function lookUp(front: Front, id: string, signal?: AbortSignal): Promise<Value | undefined> {
  const { links } = front.stage;
  const parsed = parseValueId(id);
  if (parsed === undefined || (await links.pipelines(signal)).length === 0) return undefined;
  const published = await links.value(id, signal);
  if (published !== undefined) return published.entry;
  const address = await links.outputOf(parsed.key, signal);
  if (address === undefined) return undefined;
  const { pipeline, task } = await findOutput(front, address, signal);
  if (parsed.origin.kind === 'inbox' && parsed.origin.position > (await ledgerOf(task, signal)).inboxCursor) {
    const [placed] = await task.inbox.read(parsed.origin.position - 1, 1, signal);
    const waiting = placed && (await valueOfEntry(front.stage, address, task, placed));
    if (waiting?.id === id) return waiting;
  }
  for (const reader of pipeline.tasks.values()) {
    for await (const ref of heldRefs(front.stage, reader, await ledgerOf(reader, signal), signal)) {
      if (ref.id === id) return { ...ref, pipeline: address.pipeline, inputs: {} };
    }
  }
  return (await links.value(id, signal))?.entry;
}

export async function valueOf(front: Front, id: string, signal?: AbortSignal): Promise<Value> {
  const value = await lookUp(front, id, signal);
  if (value === undefined)
    throw new NotFound(`no value has the id ${JSON.stringify(id)}; retention may have removed it`);
  return withAllParents(front, value, signal);
}

async function withAllParents(front: Front, value: Value, signal?: AbortSignal): Promise<Value> {
  const { parents: _, ...record } = value;
  return { ...record, inputs: await parentIds(front.stage.files, value, signal) };
}

/** Parents that retention has removed are left out. */
async function* parentsOf(
  front: Front,
  values: readonly Value[],
  signal: AbortSignal,
): AsyncGenerator<Value> {
  const ids = new Set<string>();
  for (const value of values)
    for (const id of Object.values(await parentIds(front.stage.files, value, signal)).flat()) ids.add(id);
  for (const id of ids) {
    const parent = await lookUp(front, id, signal);
    if (parent !== undefined) yield parent;
  }
}

async function* childrenOf(
  front: Front,
  values: readonly Value[],
  signal: AbortSignal,
): AsyncGenerator<Value> {
  const { spec, tasks } = await findPipeline(front, values[0]?.pipeline ?? '', signal);
  const ids = new Set(values.map(({ id }) => id));
  let last: { page: string | undefined; isChild: boolean } | undefined;
  const readers = new Set(
    values.flatMap(({ task, output }) => linksFrom(spec, task, output).map(({ to }) => to.task)),
  );
  for (const log of [...readers].flatMap((reader) => [...(tasks.get(reader)?.outputs.values() ?? [])])) {
    for await (const { entry } of entriesOf(log, 0, signal)) {
      // The results of one run share their pages.
      const page = entry.parents?.[0]?.uri;
      if (page === undefined || page !== last?.page) {
        const parents = Object.values(await parentIds(front.stage.files, entry, signal));
        last = { page, isChild: parents.some((each) => each.some((id) => ids.has(id))) };
      }
      if (last.isChild) yield entry;
    }
  }
}

export async function* lineageOf(
  front: Front,
  id: string,
  direction: 'backwards' | 'forwards',
  signal: AbortSignal,
): AsyncGenerator<Relative> {
  const relativesOf = direction === 'backwards' ? parentsOf : childrenOf;
  const seen = new Set([id]);
  let generation = [await valueOf(front, id, signal)];
  for (let distance = 1; generation.length > 0; distance += 1) {
    const next: Value[] = [];
    for await (const value of relativesOf(front, generation, signal)) {
      if (seen.has(value.id)) continue;
      seen.add(value.id);
      next.push(value);
      yield { value: await withAllParents(front, value, signal), distance };
    }
    generation = next;
  }
}
