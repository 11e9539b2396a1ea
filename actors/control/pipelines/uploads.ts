import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { isFileDrop } from '../../../machines/pipelines/spec.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import {
  type OutputAddress,
  type Payload,
  parseValueId,
  type TaskAddress,
} from '../../../machines/pipelines/values/value.ts';
import { sparing, whileStoring } from '../../pipelines/retention/references.ts';
import { aRunMayFreeDisk } from '../../pipelines/runners/disk-effects.ts';
import { lowDisk, roomForUploads } from '../../pipelines/task/backpressure.ts';
import { addAllToInbox, addToInbox } from '../../pipelines/task/inbox-values.ts';
import { declarationOf } from '../../pipelines/tree.ts';
import { nthUploadKey, type OutputChoice, type Upload, type UploadForm } from '../../ports/control.ts';
import type { TaskStore } from '../../ports/links.ts';
import { poll, sleep, within } from '../../../machines/kit/waiting.ts';
import { chosenOutput, clockAt, type Front, findOutput, findTask } from './lookup.ts';

/** Storing a small file holds up the agent for a moment, so a group is kept short. */
const MOST_TOGETHER = 100;
const DISK_LOOK_MS = 250;
const DISK_PATIENCE_MS = 5000;

/** Repeats a call through an outage, such as a restart of NATS, until the request's deadline. */
async function patiently<T>(
  front: Front,
  signal: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const clock = clockAt(front);
  let last = new Unavailable('NATS does not answer');
  const attempt = (until: AbortSignal) => async (): Promise<{ answer: T } | undefined> => {
    try {
      return { answer: await call(until) };
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      last = error;
      return undefined;
    }
  };
  const deadline = { ms: front.stage.settings.requestDeadlineMs, error: (): Error => last, signal };
  return (await within(clock, deadline, (until) => poll(clock, until, attempt(until)))).answer;
}

/** Why the disk is too low for an upload. A run that is filling it is about to be ended, so that is waited for. */
async function awaitDisk(front: Front, signal: AbortSignal): Promise<string | undefined> {
  for (let waitedMs = 0; ; waitedMs += DISK_LOOK_MS) {
    if ((await lowDisk(front.stage)) === undefined) return undefined;
    if (waitedMs >= DISK_PATIENCE_MS || !(await aRunMayFreeDisk(front.stage))) return lowDisk(front.stage);
    await sleep(clockAt(front), DISK_LOOK_MS, signal);
  }
}

/** Waits until at least one of so many values fits, and says how many do. */
export async function awaitRoom(
  front: Front,
  to: OutputAddress,
  wanted: number,
  signal: AbortSignal,
): Promise<number> {
  const room = await poll(clockAt(front), signal, async () => {
    const { pipeline } = await findOutput(front, to, signal);
    if (declarationOf(front.root(), to.pipeline)?.withdrawn !== false) {
      throw new Refused(`${to.pipeline} was deleted: apply it again before sending it values`);
    }
    return (
      (await patiently(front, signal, () => roomForUploads(front.stage, pipeline, to, wanted))) || undefined
    );
  });
  const paused = await awaitDisk(front, signal);
  if (paused === undefined) return room;
  front.root()?.send({ type: 'tidy' });
  throw new Unavailable(paused);
}

async function payloadOf(
  { stage }: Front,
  { bytes, name, keys, time }: Upload,
  signal: AbortSignal,
): Promise<Payload> {
  const traits = checkedTraits({ name, keys, time });
  const stored = await whileStoring(stage, () =>
    stage.files.put(bytes, { maxBytes: stage.settings.maxUploadBytes, signal }),
  );
  return { ...stored, ...traits };
}

/** A repeated key gives the first upload's id. If the contents differ, this one was not stored. */
async function mustHold(
  { inbox }: TaskStore,
  id: string,
  payload: Payload,
  signal: AbortSignal,
): Promise<void> {
  const origin = parseValueId(id)?.origin;
  if (origin?.kind !== 'inbox') return;
  const [held] = await inbox.read(origin.position - 1, 1, signal);
  if (held?.position !== origin.position || held.entry.kind !== 'value') return;
  const difference = differenceOf(held.entry.payload, payload);
  if (difference === undefined) return;
  throw new Refused(
    `this key was used for ${id}, which has ${difference}: give each upload a key of its own`,
  );
}

function differenceOf(first: Payload, second: Payload): string | undefined {
  const keysOf = ({ keys = {} }: Payload): string =>
    JSON.stringify(
      Object.keys(keys)
        .sort()
        .map((key) => [key, keys[key]]),
    );
  if (first.uri !== second.uri) return 'other contents';
  if (keysOf(first) !== keysOf(second)) return 'other keys';
  return first.time === second.time ? undefined : 'another time';
}

async function enter(
  front: Front,
  to: OutputAddress,
  payload: Payload,
  key: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const { task } = await findOutput(front, to, signal);
  const id = await addToInbox(task, { output: to.output, payload }, key, signal);
  if (key !== undefined) await mustHold(task, id, payload, signal);
  return id;
}

async function store(front: Front, to: OutputAddress, upload: Upload, signal: AbortSignal): Promise<string> {
  const payload = await payloadOf(front, upload, signal);
  return sparing(front.stage, [payload], () => enter(front, to, payload, upload.key, signal));
}

/** Those before an upload that cannot be stored still get their ids. */
async function* storeTogether(
  front: Front,
  to: OutputAddress,
  uploads: readonly Upload[],
  signal: AbortSignal,
): AsyncGenerator<string> {
  const payloads: Payload[] = [];
  let failure: { error: unknown } | undefined;
  const stored: Payload[] = [];
  front.stage.arriving.add(stored);
  // All at once, so that they share their flushes.
  const storing = uploads.map(async (upload) => {
    const payload = await payloadOf(front, upload, signal);
    stored.push(payload);
    return payload;
  });
  try {
    await Promise.allSettled(storing);
    for (const payload of storing) payloads.push(await payload);
  } catch (error) {
    failure = { error };
  }
  try {
    yield* addAllToInbox((await findOutput(front, to, signal)).task, to.output, payloads, signal);
  } finally {
    front.stage.arriving.delete(stored);
  }
  if (failure) throw failure.error;
}

export async function push(
  front: Front,
  choice: OutputChoice,
  upload: Upload,
  signal: AbortSignal,
): Promise<string> {
  const to = await chosenOutput(front, choice, signal);
  await awaitRoom(front, to, 1, signal);
  return store(front, to, upload, signal);
}

export async function* pushAll(
  front: Front,
  choice: OutputChoice,
  uploads: readonly Upload[],
  signal: AbortSignal,
): AsyncGenerator<string> {
  const to = await chosenOutput(front, choice, signal);
  for (let done = 0; done < uploads.length; ) {
    const room = await awaitRoom(front, to, Math.min(uploads.length - done, MOST_TOGETHER), signal);
    const group = uploads.slice(done, (done += room));
    if (group.every(({ key }) => key === undefined)) yield* storeTogether(front, to, group, signal);
    else for (const upload of group) yield await store(front, to, upload, signal);
  }
}

async function dropOutput(front: Front, to: TaskAddress, signal: AbortSignal): Promise<OutputAddress> {
  const { pipeline } = await findTask(front, to, signal);
  const spec = pipeline.spec.tasks.find(({ name }) => name === to.task);
  const output = spec && isFileDrop(spec) ? spec.outputs[0] : undefined;
  if (output === undefined) throw new NotFound(`${to.pipeline}/${to.task} is not a FileDrop`);
  return { ...to, output: output.name };
}

export async function drop(
  front: Front,
  to: TaskAddress,
  upload: Upload,
  signal: AbortSignal,
): Promise<string> {
  return push(front, await dropOutput(front, to, signal), upload, signal);
}

export async function dropForm(
  front: Front,
  task: TaskAddress,
  { files, traits, key }: UploadForm,
  signal: AbortSignal,
): Promise<string[]> {
  const to = await dropOutput(front, task, signal);
  await awaitRoom(front, to, 1, signal);
  const payloads: Payload[] = [];
  front.stage.arriving.add(payloads);
  try {
    for await (const file of files) payloads.push(await payloadOf(front, file, signal));
    const shared = checkedTraits(traits());
    const ids: string[] = [];
    for (const [index, payload] of payloads.entries()) {
      if (index > 0) await awaitRoom(front, to, 1, signal);
      ids.push(await enter(front, to, { ...payload, ...shared }, nthUploadKey(key, index), signal));
    }
    return ids;
  } finally {
    front.stage.arriving.delete(payloads);
  }
}
