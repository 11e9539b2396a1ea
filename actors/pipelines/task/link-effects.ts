import { Corrupt } from '../../../machines/kit/errors.ts';
import type { Append } from '../../../machines/pipelines/task/context.ts';
import type { Arrival } from '../../../machines/pipelines/task/input.machine.ts';
import type { Moved } from '../../../machines/pipelines/task/intake.machine.ts';
import { type Produced, type Result, sizeOf, sound } from '../../../machines/pipelines/task/ledger.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import type { Appended, Publication } from '../../../machines/pipelines/task/publisher.machine.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import {
  type OutputAddress,
  parentsOf,
  refOf,
  type TaskAddress,
  type Value,
  valueId,
} from '../../../machines/pipelines/values/value.ts';
import { forgetPassedAppends, sparing } from '../retention/references.ts';
import { timestamp } from '../snapshot/result-builder.ts';
import { outputLogOf, type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { roomOnLinks } from './backpressure.ts';
import { reportDamage } from './damage.ts';
import { valueOfEntry } from './inbox-values.ts';
import { readPage } from './reading.ts';
import { entryOf } from './recovery.ts';

export { readJournal } from './recovery.ts';

export async function appendToJournal(
  stage: Stage,
  { address, writer, revision, ledger }: Append,
  signal: AbortSignal,
): Promise<number> {
  const store = taskStoreOf(stage, address);
  const { journal, key } = store;
  stage.unanswered.set(ledger, { key, revision });
  await store.unflushed?.reserve(ledger.lastSnapshot);
  const saved = await journal.append(writer, revision, entryOf(store, sound(ledger)), signal);
  forgetPassedAppends(stage, key, saved);
  return saved;
}

export async function readLink(
  stage: Stage,
  { source, after }: { source: OutputAddress; after: number },
  signal: AbortSignal,
): Promise<Arrival[]> {
  const read = await outputLogOf(stage, source)
    .read(after, stage.settings.batchSize, signal)
    .catch((error: unknown) => {
      throw error instanceof Damaged ? new Corrupt(reportDamage(stage, source, error.message)) : error;
    });
  return read.map(({ position, entry }) => ({ position, value: refOf(entry) }));
}

/** Appends the longest leading part of these values for which every link has room. */
async function appendWhatFits(
  stage: Stage,
  address: TaskAddress,
  values: readonly Value[],
  signal: AbortSignal,
): Promise<Appended> {
  const store = storeOf(stage, address.pipeline);
  const logs = [...taskStoreOf(stage, address).outputs];
  let fitting: Appended = { count: values.length };
  for (const [output] of logs) {
    const places = values.flatMap((value, index) => (value.output === output ? [index] : []));
    if (places.length === 0) continue;
    const room = await roomOnLinks(stage, store, { ...address, output }, places.length);
    const firstOver = places[Math.max(0, room.count)];
    if (firstOver !== undefined && firstOver < fitting.count)
      fitting = { count: firstOver, blocked: room.reason };
  }
  for (const [output, log] of logs) {
    const own = values.slice(0, fitting.count).filter((value) => value.output === output);
    if (own.length > 0) await log.append(own, signal);
  }
  return fitting;
}

export async function moveValues(
  stage: Stage,
  { address, after }: { address: TaskAddress; after: number },
  signal: AbortSignal,
): Promise<Moved> {
  const store = taskStoreOf(stage, address);
  const read = await store.inbox.read(after, stage.settings.batchSize, signal);
  const values: Value[] = [];
  const positions: number[] = [];
  let moved: Moved = {
    through: read.at(-1)?.position ?? after,
    next: { kind: read.length > 0 ? 'more' : 'nothing' },
  };
  for (const placed of read) {
    const { position, entry } = placed;
    if (entry.kind === 'rerun') {
      moved = { through: position - 1, next: { kind: 'rerun', rerun: { position, inputs: entry.inputs } } };
      break;
    }
    const value = await valueOfEntry(stage, address, store, placed);
    if (value === undefined) continue;
    values.push(value);
    positions.push(position);
  }
  const { count, blocked } = await sparing(stage, values, () =>
    appendWhatFits(stage, address, values, signal),
  );
  if (blocked !== undefined)
    moved = { through: (positions[count] ?? after + 1) - 1, next: { kind: 'blocked', reason: blocked } };
  for (const { position, entry } of read) {
    if (position > moved.through || entry.kind !== 'unreadable' || entry.padding) continue;
    const message = `an entry of its inbox is lost, and what it held must be sent again: ${entry.reason}`;
    stage.environment.report(taskNotice(address, { type: 'nats.lost', level: 'error', message }));
  }
  return moved;
}

/** A result's values from this index on, up to the end of the page that holds it. */
async function producedFrom(
  stage: Stage,
  result: Result,
  index: number,
  signal: AbortSignal,
): Promise<readonly Produced[]> {
  let start = 0;
  for (const { uri, count } of result.pages) {
    if (index < start + count) return (await readPage(stage.files, uri, signal)).slice(index - start);
    start += count;
  }
  return result.values.slice(index - start);
}

export async function appendValues(
  stage: Stage,
  { address, snapshots, appended }: Publication,
  signal: AbortSignal,
): Promise<Appended> {
  const { outputs } = taskStoreOf(stage, address);
  const values: Value[] = [];
  let skip = appended;
  for (const { number, inputs, outcome } of snapshots) {
    if (outcome.kind !== 'succeeded') continue;
    const parents = parentsOf(inputs);
    let index = Math.min(skip, sizeOf(outcome));
    skip -= index;
    while (index < sizeOf(outcome) && values.length < stage.settings.batchSize) {
      for (const { output, ...payload } of await producedFrom(stage, outcome, index, signal)) {
        const id = valueId(outputs.get(output)?.key ?? '', { kind: 'snapshot', snapshot: number, index });
        values.push({
          id,
          ...address,
          output,
          ...payload,
          createdAt: outcome.storedAt,
          inputs: parents,
          run: outcome.run,
        });
        index += 1;
      }
    }
    if (index < sizeOf(outcome)) break;
  }
  return appendWhatFits(stage, address, values, signal);
}

export async function setAside(
  stage: Stage,
  { address, snapshots }: Publication,
  signal: AbortSignal,
): Promise<void> {
  const store = taskStoreOf(stage, address);
  for (const { number, inputs, failures, outcome } of snapshots) {
    if (outcome.kind !== 'failed') continue;
    const { kind: _, ...failure } = outcome;
    const id = snapshotId(store, number);
    await store.setAside.put(
      id,
      { id, ...address, attempts: failures, ...failure, inputs, failedAt: timestamp(stage) },
      signal,
    );
  }
}
