import { Corrupt, NotFound } from '../../../machines/kit/errors.ts';
import { mayHold } from '../../../machines/pipelines/values/sieve.ts';
import { parseValueId, type Traits, type Value } from '../../../machines/pipelines/values/value.ts';
import { Segments } from '../../pipelines/retention/segments.ts';
import { reportDamage } from '../../pipelines/task/damage.ts';
import { valueOfEntry } from '../../pipelines/task/inbox-values.ts';
import { parentIds } from '../../pipelines/task/pages.ts';
import { entriesOf, ledgerOf, type OnDamage } from '../../pipelines/task/reading.ts';
import type { OutputChoice } from '../../ports/control.ts';
import type { OutputLog } from '../../ports/links.ts';
import { heldValues } from './finding.ts';
import { chosenOutput, type Front, findOutput } from './lookup.ts';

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

/**
 * A pushed value is listed from the moment it is stored, even while it waits in the inbox. Values that lack the name
 * or a key that is `sought` may be left out.
 */
export async function* valuesOf(
  front: Front,
  choice: OutputChoice,
  { follow: following, sought }: { readonly follow?: boolean; readonly sought?: Traits },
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
  const onDamage: OnDamage = ({ message }) => (damage ??= message);
  const published = sought
    ? new Segments(front.stage, task, log, signal, onDamage).values(({ sieve }) => mayHold(sieve, sought))
    : entriesOf(log, 0, signal, onDamage);
  for await (const { entry } of published) {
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
  for await (const held of heldValues(front, pipeline, new Set([id]), signal)) return held;
  return (await links.value(id, signal))?.entry;
}

export async function valueOf(front: Front, id: string, signal?: AbortSignal): Promise<Value> {
  const value = await lookUp(front, id, signal);
  if (value === undefined)
    throw new NotFound(`no value has the id ${JSON.stringify(id)}; retention may have removed it`);
  return withAllParents(front, value, signal);
}

export async function withAllParents(front: Front, value: Value, signal?: AbortSignal): Promise<Value> {
  const { parents: _, ...record } = value;
  return { ...record, inputs: await parentIds(front.stage.files, value, signal) };
}
