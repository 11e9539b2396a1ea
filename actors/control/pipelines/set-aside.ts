import { messageOf, NotFound, Refused } from '../../../machines/kit/errors.ts';
import { descentOfSnapshot } from '../../../machines/pipelines/ancestry/descent.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import { traitsOf } from '../../../machines/pipelines/values/traits.ts';
import type { SetAside, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { unpacked } from '../../pipelines/task/pages.ts';
import { reportAbsence } from '../../pipelines/task/publishing.ts';
import { declaredNames } from '../../pipelines/tree.ts';
import type { Decided, TraitedSetAside } from '../../ports/control.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { type Front, findPipeline, findPlan, findTask, splitName } from './lookup.ts';

/** So many are decided at once, and their records deleted with one write. */
const TOGETHER = 256;
/** A group of large snapshots ends once it has this many values. */
const GROUP_VALUES = 4096;
const READ_TOGETHER = 32;

/** What must be stored before a snapshot's record goes. Doing it twice adds nothing. */
type Decision = (front: Front, task: TaskStore, snapshot: SetAside) => Promise<void>;

async function storedPipelines(front: Front, signal: AbortSignal): Promise<PipelineStore[]> {
  const stored = await front.stage.links.pipelines(signal);
  const names = declaredNames(front.root()).filter((declared) => stored.includes(declared));
  return Promise.all(names.map((name) => findPipeline(front, name, signal)));
}

export async function* failed(
  front: Front,
  signal: AbortSignal,
  of?: TaskAddress,
): AsyncGenerator<TraitedSetAside> {
  const stores = of ? [(await findTask(front, of, signal)).pipeline] : await storedPipelines(front, signal);
  for (const { spec, tasks } of stores) {
    for (const task of spec.tasks.filter(({ name }) => name === (of?.task ?? name))) {
      for await (const snapshot of tasks.get(task.name)?.setAside.all(signal) ?? []) {
        const contents = await unpacked(front.stage.files, snapshot, signal).catch(() => snapshot);
        const { name, keys = {} } = traitsOf(task, contents);
        yield { ...snapshot, ...(name !== undefined && { name }), keys };
      }
    }
  }
}

function notSetAside(id: string): NotFound {
  return new NotFound(`no snapshot ${JSON.stringify(id)} is set aside; "troupe failed" lists those that are`);
}

function taskKeyIn(id: string): string | undefined {
  return /^([0-9a-z]+)-\d+(?:n\d+)?$/.exec(id)?.[1];
}

async function taskWithKey(front: Front, key: string | undefined): Promise<TaskStore | undefined> {
  const { links } = front.stage;
  const address =
    key !== undefined && (await links.pipelines()).length > 0 ? await links.taskOf(key) : undefined;
  return address && (await findTask(front, address)).task;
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
  const task = await taskWithKey(front, taskKeyIn(id));
  const snapshot = await task?.setAside.get(id);
  if (task === undefined || snapshot === undefined) throw notSetAside(id);
  await decision(front, task, snapshot);
  await task.setAside.deleteAll([id]);
  return snapshot;
}

/** One event for many, since one for each snapshot would push all others out of the log. */
function reportDiscarded({ stage }: Front, first: SetAside, count: number): void {
  const message =
    count === 1
      ? `snapshot ${first.id} was given up`
      : `${counted(count, 'snapshot')} given up, from ${first.id} on`;
  stage.environment.report(taskNotice(first, { type: 'snapshot.discarded', level: 'info', message }));
}

export async function retry(front: Front, id: string): Promise<void> {
  await decideOne(front, id, runAgain);
}

export async function discard(front: Front, id: string): Promise<void> {
  reportDiscarded(front, await decideOne(front, id, giveUp), 1);
}

async function tasksNamed(front: Front, name: string | undefined, signal: AbortSignal): Promise<TaskStore[]> {
  if (name === undefined)
    return (await storedPipelines(front, signal)).flatMap(({ tasks }) => [...tasks.values()]);
  const { pipeline, task } = splitName(name);
  if (task === undefined) return [...(await findPipeline(front, pipeline, signal)).tasks.values()];
  return [(await findTask(front, { pipeline, task }, signal)).task];
}

async function* inGroups(snapshots: AsyncIterable<SetAside>): AsyncGenerator<SetAside[]> {
  let group: SetAside[] = [];
  let values = 0;
  for await (const snapshot of snapshots) {
    values += Object.values(snapshot.inputs).flat().length;
    for (const { count } of snapshot.more ?? []) values += count;
    if (group.push(snapshot) < TOGETHER && values < GROUP_VALUES) continue;
    yield group;
    [group, values] = [[], 0];
  }
  if (group.length > 0) yield group;
}

/** Gives those that were decided, and by id why the others were not. */
async function decideGroup(
  front: Front,
  task: TaskStore,
  group: readonly SetAside[],
  decision: Decision,
): Promise<{ decided: SetAside[]; errors: Map<string, unknown> }> {
  const errors = new Map<string, unknown>();
  await Promise.all(
    group.map((snapshot) => decision(front, task, snapshot).catch((error) => errors.set(snapshot.id, error))),
  );
  const decided = group.filter(({ id }) => !errors.has(id));
  await task.setAside.deleteAll(decided.map(({ id }) => id));
  return { decided, errors };
}

/** Only as many as there were at first: later failures are left. */
async function* oldest(
  { setAside }: TaskStore,
  count: number,
  decision: Decision,
  signal: AbortSignal,
): AsyncGenerator<SetAside> {
  let left = count;
  for await (const snapshot of left > 0 ? setAside.all(signal) : []) {
    if (!(snapshot.partial && decision === runAgain)) yield snapshot;
    if (--left === 0) return;
  }
}

async function decideAll(
  front: Front,
  name: string | undefined,
  decision: Decision,
  signal: AbortSignal,
): Promise<number> {
  const counting = (await tasksNamed(front, name, signal)).map(
    async (task) => [task, await task.setAside.count(signal)] as const,
  );
  let total = 0;
  for (const [task, count] of await Promise.all(counting)) {
    let first: SetAside | undefined;
    const before = total;
    try {
      for await (const group of inGroups(oldest(task, count, decision, signal))) {
        const { decided, errors } = await decideGroup(front, task, group, decision);
        first ??= decided[0];
        total += decided.length;
        for (const error of errors.values()) throw error;
      }
    } finally {
      if (first && decision === giveUp) reportDiscarded(front, first, total - before);
    }
  }
  return total;
}

/** It leaves what is not whole, since that must not be published unless someone asks for just that. */
export function retryAll(front: Front, name: string | undefined, signal: AbortSignal): Promise<number> {
  return decideAll(front, name, runAgain, signal);
}

export function discardAll(front: Front, name: string | undefined, signal: AbortSignal): Promise<number> {
  return decideAll(front, name, giveUp, signal);
}

async function* named(
  { setAside }: TaskStore,
  ids: readonly string[],
  signal: AbortSignal,
): AsyncGenerator<SetAside> {
  for (let at = 0; at < ids.length; at += READ_TOGETHER) {
    const read = await Promise.all(ids.slice(at, at + READ_TOGETHER).map((id) => setAside.get(id, signal)));
    yield* read.filter((snapshot) => snapshot !== undefined);
  }
}

async function* decideInTask(
  front: Front,
  key: string | undefined,
  ids: readonly string[],
  decision: Decision,
  signal: AbortSignal,
): AsyncGenerator<Decided> {
  const open = new Set(ids);
  let whyNot: (id: string) => Refused = notSetAside;
  try {
    const task = await taskWithKey(front, key);
    if (task)
      for await (const group of inGroups(named(task, ids, signal))) {
        const { decided, errors } = await decideGroup(front, task, group, decision);
        if (decided[0] && decision === giveUp) reportDiscarded(front, decided[0], decided.length);
        for (const { id } of group) open.delete(id);
        yield* decided.map(({ id }) => ({ id }));
        for (const [id, error] of errors) {
          if (!(error instanceof Refused)) throw error;
          yield { id, refusal: messageOf(error) };
        }
      }
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    whyNot = (id) => new Refused(`${id}: ${error.message}`);
  }
  for (const id of open) yield { id, refusal: whyNot(id).message };
}

/** An id that is refused holds up no other. */
export async function* decideEach(
  front: Front,
  verb: 'retry' | 'discard',
  ids: readonly string[],
  signal: AbortSignal,
): AsyncGenerator<Decided> {
  const byTask = new Map<string | undefined, string[]>();
  for (const id of new Set(ids)) {
    const own = byTask.get(taskKeyIn(id)) ?? [];
    byTask.set(taskKeyIn(id), own);
    own.push(id);
  }
  for (const [key, own] of byTask)
    yield* decideInTask(front, key, own, verb === 'retry' ? runAgain : giveUp, signal);
}
