import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { slotsOfValue } from '../../../machines/pipelines/task/rewiring.ts';
import { snapshotsOf } from '../../../machines/pipelines/values/replay.ts';
import {
  type Inputs,
  refOf,
  type SetAside,
  type TaskAddress,
  type Value,
} from '../../../machines/pipelines/values/value.ts';
import { pathOf } from '../../pipelines/stage.ts';
import { declaredNames } from '../../pipelines/tree.ts';
import type { TaskStore } from '../../ports/links.ts';
import { type Front, findPipeline, findPlan, findTask } from './lookup.ts';
import { valueOf } from './values.ts';

export async function* failed(front: Front, signal: AbortSignal): AsyncGenerator<SetAside> {
  const stored = await front.stage.links.pipelines(signal);
  for (const name of declaredNames(front.root()).filter((declared) => stored.includes(declared))) {
    for (const task of (await findPipeline(front, name, signal)).tasks.values())
      yield* task.setAside.all(signal);
  }
}

async function findSetAside(front: Front, id: string): Promise<{ task: TaskStore; snapshot: SetAside }> {
  const { links } = front.stage;
  const key = /^([0-9a-z]+)-\d+$/.exec(id)?.[1];
  const address =
    key !== undefined && (await links.pipelines()).length > 0 ? await links.taskOf(key) : undefined;
  const task = address && (await findTask(front, address)).task;
  const snapshot = await task?.setAside.get(id);
  if (task === undefined || snapshot === undefined) {
    throw new NotFound(
      `no snapshot ${JSON.stringify(id)} is set aside; "troupe failed" lists those that are`,
    );
  }
  return { task, snapshot };
}

export async function retry(front: Front, id: string): Promise<void> {
  const { task, snapshot } = await findSetAside(front, id);
  // The key makes a second request, at once or after a crash between these two steps, add nothing.
  await task.inbox.add({ kind: 'rerun', inputs: snapshot.inputs, retryOf: id }, `retry ${id}`);
  await task.setAside.delete(id);
}

export async function discard(front: Front, id: string): Promise<void> {
  const { task, snapshot } = await findSetAside(front, id);
  await task.setAside.delete(id);
  const { pipeline } = snapshot;
  const message = `${pathOf(snapshot)}: snapshot ${id} was given up`;
  front.stage.environment.report({
    type: 'snapshot.discarded',
    level: 'info',
    pipeline,
    task: snapshot.task,
    message,
  });
}

async function inputsThatMade(front: Front, { inputs }: Value): Promise<Inputs> {
  const entries = Object.entries(inputs).map(async ([name, ids]): Promise<[string, Inputs[string]]> => {
    const values = await Promise.all(ids.map((id) => valueOf(front, id)));
    return [name, values.map(refOf)];
  });
  return Object.fromEntries(await Promise.all(entries));
}

/** Nothing is queued unless every id can be used. */
export async function replay(front: Front, address: TaskAddress, ids: readonly string[]): Promise<void> {
  const { task, plan } = await findPlan(front, address);
  const chosen: Value[] = [];
  const snapshots = new Map<string, Inputs>();
  for (const id of ids) {
    const value = await valueOf(front, id);
    const isOurs = value.pipeline === address.pipeline;
    if (isOurs && slotsOfValue(plan, value).length > 0) chosen.push(value);
    else if (isOurs && value.task === address.task && Object.keys(value.inputs).length > 0) {
      snapshots.set(JSON.stringify(value.inputs), await inputsThatMade(front, value));
    } else {
      throw new Refused(
        `${id} is neither an input of ${pathOf(address)} nor made by it: it comes from ${pathOf(value)}/${value.output}`,
      );
    }
  }
  for (const inputs of [...snapshotsOf(plan, chosen.map(refOf)), ...snapshots.values()]) {
    await task.inbox.add({ kind: 'rerun', inputs });
  }
}
