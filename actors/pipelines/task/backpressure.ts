import { own } from '../../../machines/kit/own.ts';
import { counted, unread } from '../../../machines/pipelines/changes.ts';
import { type Link, limitedLinks } from '../../../machines/pipelines/plan.ts';
import { mebibytes, reserveOf } from '../../../machines/pipelines/runners/disk.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { type Stage, sendsOut } from '../stage.ts';
import { ledgerOf } from './reading.ts';

/** How many more values an output takes, and what limits it. */
export interface Room {
  readonly count: number;
  readonly reason: string;
}

const limitedByStore = new WeakMap<PipelineStore, Link[]>();

function limitedFrom(store: PipelineStore, { task, output }: OutputAddress): Link[] {
  const links = limitedByStore.get(store) ?? limitedLinks(store.spec);
  limitedByStore.set(store, links);
  return links.filter(({ from }) => from.task === task && from.output === output);
}

type Known = NonNullable<ReturnType<Stage['knownLedgers']['get']>>;

/** A reader's backlog. Its journal is read only when the cursor last seen leaves too little room. */
async function backlog(
  stage: Stage,
  reader: TaskStore,
  roomyUpTo: number,
  count: (known: Known) => number,
): Promise<number> {
  const estimate = count(stage.knownLedgers.get(reader.key) ?? { cursors: {}, inboxCursor: 0 });
  if (estimate <= roomyUpTo) return estimate;
  const { cursors, inboxCursor } = await ledgerOf(reader);
  stage.knownLedgers.set(reader.key, { cursors, inboxCursor });
  return count({ cursors, inboxCursor });
}

/** How many values may wait for a task, and what says so. `length` is the most that its link could come to hold. */
async function limitFor(
  stage: Stage,
  { spec }: PipelineStore,
  reader: string,
  length: number,
): Promise<{ readonly limit: number; readonly cause: string }> {
  const { backlogLimit, outboundLimit } = stage.settings;
  const usual = { limit: backlogLimit, cause: '--backlog-limit' };
  if (length <= backlogLimit || outboundLimit <= backlogLimit) return usual;
  if (!sendsOut(stage, spec.tasks.find(({ name }) => name === reader)?.type)) return usual;
  return (await lowDisk(stage)) === undefined
    ? { ...usual, limit: outboundLimit }
    : { ...usual, cause: 'the disk is low' };
}

/** The room on the fullest link of an output. It may be understated where it is at least `wanted`. */
export async function roomOnLinks(
  stage: Stage,
  store: PipelineStore,
  output: OutputAddress,
  wanted: number,
): Promise<Room> {
  let room: Room = { count: Infinity, reason: '' };
  const links = limitedFrom(store, output);
  if (links.length === 0) return room;
  const extent = await store.tasks.get(output.task)?.outputs.get(output.output)?.extent();
  for (const link of links) {
    const reader = store.tasks.get(link.to.task);
    if (reader === undefined) continue;
    const { limit, cause } = await limitFor(stage, store, link.to.task, unread(extent, 0) + wanted);
    const waiting = await backlog(stage, reader, limit - wanted, ({ cursors }) =>
      unread(extent, own(cursors, link.key) ?? 0),
    );
    const count = limit - waiting;
    const reason = `link ${link.name} is full: ${link.to.task} has ${counted(waiting, 'value')} to read (${cause})`;
    if (count < room.count) room = { count, reason };
  }
  return room;
}

/** How many more values from outside fit, up to `wanted`, counting those that still wait in the inbox. */
export async function roomForUploads(
  stage: Stage,
  store: PipelineStore,
  output: OutputAddress,
  wanted: number,
): Promise<number> {
  const task = store.tasks.get(output.task);
  if (task === undefined) return wanted;
  const { backlogLimit } = stage.settings;
  const extent = await task.inbox.extent();
  const roomIf = async (slack: number): Promise<number> => {
    const waiting = await backlog(stage, task, backlogLimit - slack, ({ inboxCursor }) =>
      unread(extent, inboxCursor),
    );
    const { count } = await roomOnLinks(stage, store, output, waiting + wanted);
    return Math.max(0, Math.min(wanted, Math.min(backlogLimit, count) - waiting));
  };
  // An estimate of the inbox first, which is renewed once it says that half the limit waits there.
  const estimate = await roomIf(backlogLimit / 2);
  return estimate === wanted ? estimate : roomIf(Infinity);
}

/** Whether a source may make another value now. */
export async function takesAnother(
  stage: Stage,
  store: PipelineStore,
  output: OutputAddress,
): Promise<boolean> {
  return (await lowDisk(stage)) === undefined && (await roomForUploads(stage, store, output, 1)) > 0;
}

/** Why nothing new is taken in, if the disk is low. */
export async function lowDisk({ files, settings }: Stage): Promise<string | undefined> {
  const { freeBytes, totalBytes } = await files.space();
  const floor = reserveOf(settings, totalBytes);
  if (freeBytes >= floor) return undefined;
  return `intake is paused: the disk has ${mebibytes(freeBytes)} free, and needs ${mebibytes(floor)}`;
}
