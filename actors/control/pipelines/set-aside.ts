import { NotFound } from '../../../machines/kit/errors.ts';
import { descentOfSnapshot } from '../../../machines/pipelines/ancestry/descent.ts';
import type { SetAside } from '../../../machines/pipelines/values/value.ts';
import { pathOf } from '../../pipelines/stage.ts';
import { unpacked } from '../../pipelines/task/pages.ts';
import { reportAbsence } from '../../pipelines/task/publishing.ts';
import { declaredNames } from '../../pipelines/tree.ts';
import type { TaskStore } from '../../ports/links.ts';
import { type Front, findPipeline, findPlan, findTask } from './lookup.ts';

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
  const { inputs, more, window, unmatched } = snapshot;
  const request = unmatched
    ? ({ kind: 'admit' } as const)
    : ({ kind: 'rerun', window, retryOf: id } as const);
  await task.inbox.add({ ...request, inputs, more }, `retry ${id}`);
  await task.setAside.delete(id);
}

export async function discard(front: Front, id: string): Promise<void> {
  const { task, snapshot } = await findSetAside(front, id);
  const { pipeline: store, plan } = await findPlan(front, snapshot);
  const descent = descentOfSnapshot(plan.spec, await unpacked(front.stage.files, snapshot));
  const outputs = plan.spec.outputs.map(({ name }) => `${plan.task}/${name}`);
  await reportAbsence(store, outputs, { descent, discarded: true }, id);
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
