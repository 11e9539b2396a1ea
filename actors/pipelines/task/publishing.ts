/** The publisher's effects. Each may be repeated. */
import { certain } from '../../../machines/kit/invariant.ts';
import {
  type Absence,
  ancestorsNamedBy,
  awaiting,
  commonDescent,
  descentOf,
} from '../../../machines/pipelines/ancestry/descent.ts';
import { routesOf } from '../../../machines/pipelines/ancestry/routes.ts';
import { sizeOf } from '../../../machines/pipelines/task/ledger.ts';
import type { Appended, Publication } from '../../../machines/pipelines/task/publisher.machine.ts';
import type { TaskAddress, Value } from '../../../machines/pipelines/values/value.ts';
import type { PipelineStore } from '../../ports/links.ts';
import { whileStoring } from '../retention/references.ts';
import { timestamp } from '../snapshot/result-builder.ts';
import { type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { setValuesAside } from './aside.ts';
import { roomOnLinks } from './backpressure.ts';
import { packed, writeParents } from './pages.ts';
import { fitsInRecords, ResultValues } from './results.ts';

/** Appends the longest leading part of these values for which every link has room. */
export async function appendWhatFits(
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

/** A value of the inbox as it enters its output. To a gather it is a snapshot of its own. */
export async function fromOutside(stage: Stage, value: Value): Promise<Value> {
  const { id, name, pipeline, task, output, inputs } = value;
  const birth = {
    output: `${task}/${output}`,
    inherited: {},
    id,
    snapshot: { id, ...(name !== undefined && { name }) },
  };
  const descent = descentOf(storeOf(stage, pipeline).spec, birth);
  // A server makes any number of values from one snapshot.
  const parents = fitsInRecords(inputs, 20) ? undefined : await writeParents(stage.files, inputs);
  return Object.assign({}, value, descent && { descent }, parents && { inputs: {}, parents });
}

export function appendValues(
  stage: Stage,
  { address, snapshots, appended }: Publication,
  signal: AbortSignal,
): Promise<Appended> {
  return whileStoring(stage, async () => {
    const values: Value[] = [];
    let skip = appended;
    for (const snapshot of snapshots) {
      const { outcome } = snapshot;
      if (outcome.kind !== 'succeeded') continue;
      let index = Math.min(skip, sizeOf(outcome));
      skip -= index;
      while (index < sizeOf(outcome) && values.length < stage.settings.batchSize) {
        const more = await new ResultValues(stage, address, snapshot, outcome, signal).from(index);
        values.push(...more);
        index += more.length;
      }
      if (index < sizeOf(outcome)) break;
    }
    return appendWhatFits(stage, address, values, signal);
  });
}

/** Whether a task further on pairs or gathers what this one makes. */
export function isAwaited(stage: Stage, { pipeline, task }: TaskAddress): boolean {
  const store = stage.stores.get(pipeline);
  const outputs = [...(store?.tasks.get(task)?.outputs.keys() ?? [])];
  return outputs.some((output) => ancestorsNamedBy(certain(store).spec, `${task}/${output}`).size > 0);
}

/** Tells those who wait for it that a snapshot gives nothing on these outputs. Its id keeps that from counting twice. */
export async function reportAbsence(
  { spec, tasks }: PipelineStore,
  outputs: readonly string[],
  absent: Absence,
  snapshot: string,
  signal?: AbortSignal,
): Promise<void> {
  for (const { task, input } of awaiting(spec, outputs, absent.descent))
    await tasks
      .get(task)
      ?.inbox.add({ kind: 'absent', input, absent }, `absent ${snapshot} ${input}`, signal);
}

export async function reportAbsences(
  stage: Stage,
  { address, snapshots }: Publication,
  signal: AbortSignal,
): Promise<void> {
  const store = storeOf(stage, address.pipeline);
  const spec = certain(routesOf(store.spec).tasks.get(address.task));
  const named = (output: string): string => `${address.task}/${output}`;
  const report = async (snapshot: Publication['snapshots'][number]): Promise<void> => {
    const { number, outcome, absent } = snapshot;
    const id = snapshotId(taskStoreOf(stage, address), number);
    if (absent) {
      const outputs = spec.outputs.map(({ name }) => named(name));
      await reportAbsence(
        store,
        outputs,
        { ...absent, descent: commonDescent(spec, [absent.descent]) },
        id,
        signal,
      );
    }
    if (outcome.kind !== 'succeeded') return;
    const result = new ResultValues(stage, address, snapshot, outcome, signal);
    for (const output of await result.emptyOutputs())
      await reportAbsence(store, [named(output)], { descent: result.descent(output) ?? {} }, id, signal);
  };
  await Promise.all(snapshots.map(report));
}

export function setAside(
  stage: Stage,
  { address, snapshots }: Publication,
  signal: AbortSignal,
): Promise<void> {
  return whileStoring(stage, async () => {
    const store = taskStoreOf(stage, address);
    for (const snapshot of snapshots) {
      const { number, failures, outcome, unmatched, partial } = snapshot;
      if (outcome.kind === 'succeeded') await setValuesAside(stage, address, snapshot, outcome, signal);
      if (outcome.kind !== 'failed') continue;
      const { kind: _, ...failure } = outcome;
      const id = snapshotId(store, number);
      const contents = await packed(stage.files, snapshot);
      const record = {
        id,
        ...address,
        attempts: failures,
        ...failure,
        ...contents,
        ...(unmatched && { unmatched }),
        ...(partial && { partial }),
      };
      await store.setAside.put(id, { ...record, failedAt: timestamp(stage) }, signal);
    }
  });
}
