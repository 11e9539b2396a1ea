/** Takes in what another agent's `Forward` task sends. */
import { Corrupt, NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { within } from '../../../machines/kit/waiting.ts';
import { mebibytes, reserveOf } from '../../../machines/pipelines/runners/disk.ts';
import { isFileDrop } from '../../../machines/pipelines/spec.ts';
import { deliveryOf } from '../../../machines/pipelines/values/receipts.ts';
import { checkedTraits, checkedWindow, stated } from '../../../machines/pipelines/values/traits.ts';
import { isStored } from '../../../machines/pipelines/values/uri.ts';
import type { OutputAddress, Payload } from '../../../machines/pipelines/values/value.ts';
import { whileStoring } from '../../pipelines/retention/references.ts';
import type { Stage } from '../../pipelines/stage.ts';
import { addToInbox } from '../../pipelines/task/inbox-values.ts';
import { ReceiptBook } from '../../pipelines/task/receipts.ts';
import type { Parcel, ParcelAnswer, ParcelValue, PartialKey } from '../../ports/forward.ts';
import type { Inbox, TaskStore } from '../../ports/links.ts';
import { clockAt, type Front, findOutput } from './lookup.ts';
import { awaitRoom } from './uploads.ts';

/** After this the sender is told why it waits, and asks again. */
const ROOM_PATIENCE_MS = 6000;

/** A task's receipts, and a queue for each channel. They go with its inbox. */
const desks = new WeakMap<Inbox, { readonly book: ReceiptBook; readonly turns: Turns }>();

function roomFor(front: Front, to: OutputAddress, wanted: number): Promise<number> {
  const error = (): Error => new Unavailable('the output has no room for more values (--backlog-limit)');
  return within(clockAt(front), { ms: ROOM_PATIENCE_MS, error }, (until) =>
    awaitRoom(front, to, wanted, until),
  );
}

function checkSize({ settings }: Stage, bytes: number): void {
  if (bytes > settings.maxUploadBytes)
    throw new Refused(`it is larger than the upload limit (--max-upload), ${settings.maxUploadBytes} bytes`);
}

/** The pieces stay until their copy is in the file store, so a payload needs its size twice. */
async function checkDisk(stage: Stage, key: PartialKey, size: number, held: number): Promise<void> {
  const { freeBytes, totalBytes } = await stage.files.space();
  const needed = 2 * size + reserveOf(stage.settings, totalBytes);
  if (needed > totalBytes)
    throw new Refused(`it needs ${mebibytes(needed)} of a disk that has ${mebibytes(totalBytes)} in all`);
  if (needed - held <= freeBytes) return;
  await certain(stage.partials).makeRoom(key);
  throw new Unavailable(`the disk has ${mebibytes(freeBytes)} free, and needs ${mebibytes(needed - held)}`);
}

/** Gives false while a part of the payload is still to come. */
async function storeBytes(stage: Stage, key: PartialKey, value: ParcelValue): Promise<boolean> {
  const { uri, size, bytes, offset = 0, more } = value;
  const partials = certain(stage.partials);
  if (offset === 0 && !more) return partials.store(uri, [bytes]).then(() => true);
  const held = await partials.held(key);
  if (offset > held) return false;
  // A folder's archive is longer than its files.
  await checkDisk(stage, key, Math.max(size, offset + bytes.length), held);
  await partials.append(key, bytes.subarray(held - offset));
  if (more) return false;
  await partials.store(uri, partials.read(key));
  return true;
}

async function payloadOf(stage: Stage, key: PartialKey, value: ParcelValue): Promise<Payload | undefined> {
  const { uri, size, bytes, offset = 0, window } = value;
  const traits = stated({ ...checkedTraits(value), window: window && checkedWindow(window) });
  checkSize(stage, Math.max(size, offset + bytes.length));
  // Even if the store has this payload already: to know a digest must not be enough to publish it.
  if (isStored(uri) && !(await storeBytes(stage, key, value))) return undefined;
  const payload = await stage.files.accept(uri);
  checkSize(stage, payload.size);
  return { ...payload, ...traits };
}

async function take(
  front: Front,
  to: OutputAddress,
  { task, channel, had }: { task: TaskStore; channel: string; had: number },
  { snapshot, fingerprint, total, first, values }: Parcel,
): Promise<ParcelAnswer> {
  const { stage } = front;
  const partials = certain(stage.partials);
  const keyAt = (index: number): PartialKey => ({
    slot: `${task.key} ${channel}`,
    item: `${fingerprint} ${index}`,
  });
  // A crash may have left the pieces of the value that was stored last.
  if (had > first) await partials.drop(keyAt(had - 1));
  if (had >= total) return { have: total, offset: 0 };
  let have = had;
  const fresh = first > had ? [] : values.slice(had - first);
  // Also for a mere question, so that a sender learns that it must wait before it sends anything.
  let room = await roomFor(front, to, fresh.length || 1);
  for (const [index, value] of fresh.entries()) {
    room ||= await roomFor(front, to, fresh.length - index);
    const partial = keyAt(have);
    const payload = await payloadOf(stage, partial, value).catch((error: unknown) => {
      if (error instanceof Refused) return error;
      throw error;
    });
    if (payload === undefined) break;
    if (payload instanceof Refused) {
      await partials.drop(partial);
      return {
        have,
        offset: 0,
        refused: payload.message,
        ...(payload instanceof Corrupt && { damaged: true }),
      };
    }
    have += 1;
    room -= 1;
    // The key is for a write that lands late, and for two agents of a fleet that get the same parcel.
    const key = `\nforward ${channel} ${snapshot} ${fingerprint} ${have}`;
    const receipt = { channel, snapshot, fingerprint, total, have };
    await addToInbox(task, { output: to.output, payload, receipt }, key);
    if (value.offset) await partials.drop(partial);
  }
  return { have, offset: have < total ? await partials.held(keyAt(have)) : 0 };
}

/** The signal only keeps it from starting: checking a large payload can take longer than a request may. */
export async function deliver(
  front: Front,
  to: OutputAddress,
  parcel: Parcel,
  signal?: AbortSignal,
): Promise<ParcelAnswer> {
  const { task, pipeline } = await findOutput(front, to, signal).catch((error: unknown) => {
    // The cause would name other pipelines, which are none of a sender's business.
    throw error instanceof Refused ? new NotFound('no pipeline that runs there has this output') : error;
  });
  if (parcel.isForDrop && !pipeline.spec.tasks.some((spec) => spec.name === to.task && isFileDrop(spec)))
    throw new NotFound('a device delivers only to a FileDrop');
  const desk = desks.get(task.inbox) ?? { book: new ReceiptBook(task), turns: new Turns() };
  desks.set(task.inbox, desk);
  const channel = `${to.output} ${parcel.sender}`;
  return desk.turns.take(channel, async () => {
    signal?.throwIfAborted();
    const had = deliveryOf(await desk.book.deliveries(channel), parcel)?.have ?? 0;
    return whileStoring(front.stage, () => take(front, to, { task, channel, had }, parcel));
  });
}
