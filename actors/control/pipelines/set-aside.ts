import { NotFound } from '../../../machines/kit/errors.ts';
import { descentOfSnapshot } from '../../../machines/pipelines/ancestry/descent.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import { traitsOf } from '../../../machines/pipelines/values/traits.ts';
import type { SetAside, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { unpacked } from '../../pipelines/task/pages.ts';
import { reportAbsence } from '../../pipelines/task/publishing.ts';
import { declaredNames } from '../../pipelines/tree.ts';
import type { TraitedSetAside } from '../../ports/control.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { type Front, findPipeline, findPlan, findTask, splitName } from './lookup.ts';

/** So many are decided at once, which lets their task take them with one write to its journal. */
const TOGETHER = 32;

/** What must be stored before a snapshot's record goes. Doing it twice adds nothing. */
type Decision = (front: Front, task: TaskStore, snapshot: SetAside) => Promise<void>;

async function storedPipelines(front: Front, signal: AbortSignal): Promise<PipelineStore[]> {
  const stored = await front.stage.links.pipelines(signal);
  const names = declaredNames(front.root()).filter((declared) => stored.includes(declared));
  return Promise.all(names.map((name) => findPipeline(front, name, signal)));
}

export async function* failed(front: Front, signal: AbortSignal): AsyncGenerator<TraitedSetAside> {
  for (const { spec, tasks } of await storedPipelines(front, signal)) {
    for (const task of spec.tasks) {
      for await (const snapshot of tasks.get(task.name)?.setAside.all(signal) ?? []) {
        const contents = await unpacked(front.stage.files, snapshot, signal).catch(() => snapshot);
        const { name, keys = {} } = traitsOf(task, contents);
        yield { ...snapshot, ...(name !== undefined && { name }), keys };
      }
    }
  }
}

async function findSetAside(front: Front, id: string): Promise<{ task: TaskStore; snapshot: SetAside }> {
  const { links } = front.stage;
  const key = /^([0-9a-z]+)-\d+(?:n\d+)?$/.exec(id)?.[1];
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

const runAgain: Decision = async (_, task, { id, inputs, more, window, unmatched }) => {
  const request = unmatched
    ? ({ kind: 'admit' } as const)
    : ({ kind: 'rerun', window, retryOf: id } as const);
  await task.inbox.add({ ...request, inputs, more }, `retry ${id}`);
};

const giveUp: Decision = async (front, _, snapshot) => {
  const { pipeline: store, plan } = await findPlan(front, snapshot);
  const descent = descentOfSnapshot(plan.spec, await unpacked(front.stage.files, snapshot));
  const outputs = plan.spec.outputs.map(({ name }) => `${plan.task}/${name}`);
  await reportAbsence(store, outputs, { descent, discarded: true }, snapshot.id);
};

async function decideOne(front: Front, id: string, decision: Decision): Promise<SetAside> {
  const { task, snapshot } = await findSetAside(front, id);
  await decision(front, task, snapshot);
  await task.setAside.delete(id);
  return snapshot;
}

function reportDiscarded({ stage }: Front, address: TaskAddress, message: string): void {
  stage.environment.report(taskNotice(address, { type: 'snapshot.discarded', level: 'info', message }));
}

export async function retry(front: Front, id: string): Promise<void> {
  await decideOne(front, id, runAgain);
}

export async function discard(front: Front, id: string): Promise<void> {
  reportDiscarded(front, await decideOne(front, id, giveUp), `snapshot ${id} was given up`);
}

async function tasksNamed(front: Front, name: string | undefined, signal: AbortSignal): Promise<TaskStore[]> {
  if (name === undefined)
    return (await storedPipelines(front, signal)).flatMap(({ tasks }) => [...tasks.values()]);
  const { pipeline, task } = splitName(name);
  if (task === undefined) return [...(await findPipeline(front, pipeline, signal)).tasks.values()];
  return [(await findTask(front, { pipeline, task }, signal)).task];
}

/** Listed before anything is decided, and only as far as there were any at first: later failures are left. */
async function setAsideNow(
  tasks: readonly TaskStore[],
  signal: AbortSignal,
): Promise<[TaskStore, string[]][]> {
  return Promise.all(
    tasks.map(async (task): Promise<[TaskStore, string[]]> => {
      const count = await task.setAside.count(signal);
      const ids: string[] = [];
      for await (const { id } of count > 0 ? task.setAside.all(signal) : [])
        if (ids.push(id) === count) break;
      return [task, ids];
    }),
  );
}

async function decideAll(
  front: Front,
  name: string | undefined,
  decision: Decision,
  signal: AbortSignal,
  onDecided?: (first: SetAside, count: number) => void,
): Promise<number> {
  let total = 0;
  for (const [task, ids] of await setAsideNow(await tasksNamed(front, name, signal), signal)) {
    let first: SetAside | undefined;
    const before = total;
    try {
      for (let at = 0; at < ids.length; at += TOGETHER) {
        const read = await Promise.all(
          ids.slice(at, at + TOGETHER).map((id) => task.setAside.get(id, signal)),
        );
        const snapshots = read
          .filter((snapshot) => snapshot !== undefined)
          .filter(({ partial }) => !(partial && decision === runAgain));
        await Promise.all(snapshots.map((snapshot) => decision(front, task, snapshot)));
        await Promise.all(snapshots.map(({ id }) => task.setAside.delete(id)));
        first ??= snapshots[0];
        total += snapshots.length;
      }
    } finally {
      if (first) onDecided?.(first, total - before);
    }
  }
  return total;
}

/** It leaves what is not whole, since that must not be published unless someone asks for just that. */
export function retryAll(front: Front, name: string | undefined, signal: AbortSignal): Promise<number> {
  return decideAll(front, name, runAgain, signal);
}

/** One event for each task, since one for each snapshot would push all others out of the log. */
export function discardAll(front: Front, name: string | undefined, signal: AbortSignal): Promise<number> {
  return decideAll(front, name, giveUp, signal, (first, count) =>
    reportDiscarded(front, first, `${counted(count, 'snapshot')} given up, from ${first.id} on`),
  );
}
