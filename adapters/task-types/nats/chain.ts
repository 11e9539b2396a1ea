/** Republishes another pipeline's output from its log, which, unlike its announcements, misses nothing. */
import type { OutputLog } from '../../../actors/ports/links.ts';
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { Corrupt, Refused } from '../../../machines/kit/errors.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import { timeOf } from '../../../machines/pipelines/values/traits.ts';
import type { OutputAddress, Value } from '../../../machines/pipelines/values/value.ts';
import { Alarm } from '../alarm.ts';
import { Drains } from '../drains.ts';
import { stamped, unstamped, warn } from '../context.ts';

const BATCH = 100;
/** Nothing announces that a pipeline has appeared or been purged. */
const LOOK_AGAIN_MS = 2000;

export async function follow(address: OutputAddress, context: WholeSourceRun): Promise<void> {
  const { links, signal } = context;
  const name = `${address.pipeline}/${address.task}/${address.output}`;
  const find = async (): Promise<OutputLog | undefined> =>
    (await links.find(address.pipeline, signal))?.tasks.get(address.task)?.outputs.get(address.output);
  const alarm = new Alarm(signal);
  // Each drain waits for the position at which the log ended when it was first looked at.
  const drains = new Drains<number>(context, alarm.ring);
  while (!signal.aborted) {
    let log = await find();
    if (log === undefined)
      warn(context, 'source.waiting', `waiting for the output ${name}, which does not exist yet`);
    while (log === undefined) {
      await alarm.sleep(LOOK_AGAIN_MS);
      if (signal.aborted) return;
      const asked = drains.waiting();
      log = await find();
      for (const drain of log ? [] : asked) drain.fail(new Refused(`the output ${name} does not exist`));
    }
    const { key } = log;
    const isCurrent = async (): Promise<boolean> => (await find())?.key === key;
    await relay(name, log, { isCurrent, alarm, drains }, context).catch(async (error: unknown) => {
      if (signal.aborted || (await isCurrent())) throw error;
    });
  }
}

/** The last value that was republished. */
interface Cursor extends Pick<Value, 'id' | 'createdAt'> {
  readonly key: string;
  readonly position: number;
}

/** If the log has lost its end, later values may have taken the places up to the cursor. This is before them. */
async function placeOf(saved: Partial<Cursor>, log: OutputLog, signal: AbortSignal): Promise<number> {
  let place = Math.min(saved.position ?? 0, (await log.extent(signal)).last);
  for (; place > 0 && saved.createdAt !== undefined; place--) {
    const [found] = await log.read(place - 1, 1, signal).catch((error: unknown) => {
      if (error instanceof Damaged) return [];
      throw error;
    });
    if (found?.position !== place || found.entry.id === saved.id || found.entry.createdAt <= saved.createdAt)
      break;
  }
  return place;
}

interface Following {
  readonly isCurrent: () => Promise<boolean>;
  readonly alarm: Alarm;
  readonly drains: Drains<number>;
}

/** Ends when the log has been purged, or with the signal. */
async function relay(
  name: string,
  log: OutputLog,
  { isCurrent, alarm, drains }: Following,
  context: WholeSourceRun,
): Promise<void> {
  const { notes, signal } = context;
  const cursor = `cursor ${name}`;
  const saved = unstamped<Cursor>(await notes.get(cursor, signal));
  let done = saved.key === log.key ? await placeOf(saved, log, signal) : 0;
  const stopWatching = log.watch(alarm.ring);
  try {
    while (!signal.aborted) {
      const asked = drains.waiting();
      for (const drain of asked) drain.goal ??= (await log.extent(signal)).last;
      const entries = await log.read(done, BATCH, signal);
      for (const { position, entry } of entries) {
        if (signal.aborted) return;
        if (done > 0 && position > done + 1) {
          const cause = (await log.extent(signal)).first > done + 1 ? 'retention removed' : 'NATS lost';
          warn(
            context,
            'source.skipped',
            `${cause} ${position - done - 1} values of ${name} before they were read`,
          );
        }
        await republish(entry, context);
        await notes.put(
          cursor,
          stamped({ key: log.key, position, id: entry.id, createdAt: entry.createdAt }),
          signal,
        );
        done = position;
      }
      for (const drain of asked) if (entries.length === 0 || done >= (drain.goal ?? 0)) drain.finish();
      if (entries.length > 0) continue;
      if (!(await isCurrent())) return;
      await alarm.sleep(LOOK_AGAIN_MS);
    }
  } finally {
    stopWatching();
  }
}

async function republish(value: Value, context: WholeSourceRun): Promise<void> {
  const { id, uri, name, keys, window } = value;
  await context.room();
  try {
    // Accepting it keeps a sweep from removing the payload before our own value names it.
    const payload = await context.files.accept(uri);
    // If we die before the cursor moves, the key makes the repeat add nothing.
    await context.publish(
      { ...payload, ...(window && { window }) },
      { name, keys, time: timeOf(value), key: id },
    );
  } catch (error) {
    if (!(error instanceof Corrupt)) throw error;
    warn(context, 'source.skipped', `the value ${id} is left out: ${error.message}`);
  }
}
