/** `onConflict: replace`. The task notes which value each name has had, since a file's time cannot order them. */
import { lstat, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { timeOf } from '../../../machines/pipelines/values/traits.ts';
import { parseValueId, type ValueRef } from '../../../machines/pipelines/values/value.ts';
import { ignoring } from '../../shared/disk/basics.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { stamped, unstamped } from '../context.ts';
import { unwritable } from './names.ts';

interface Age {
  readonly id: string;
  readonly time: string;
  readonly createdAt: string;
}

interface Written extends Age {
  readonly wasFolder: boolean;
}

/** By time, which a result inherits: that of an old input stays old, however late it is retried. */
function isOlder(a: Age, b: Age): boolean {
  if (a.time !== b.time) return a.time < b.time;
  const [first, second] = [parseValueId(a.id), parseValueId(b.id)];
  const [x, y] = first?.key === second?.key ? [first?.origin, second?.origin] : [];
  if (x?.kind === 'inbox' && y?.kind === 'inbox') return x.position < y.position;
  if (x?.kind === 'snapshot' && y?.kind === 'snapshot')
    return (x.snapshot - y.snapshot || x.index - y.index) < 0;
  return a.createdAt === b.createdAt ? a.id < b.id : a.createdAt < b.createdAt;
}

/** Puts the draft at `path`, which users know as `shown`, unless a newer value is there. */
export async function replace(
  value: ValueRef,
  { draft, path, shown }: { readonly draft: string; readonly path: string; readonly shown: string },
  { notes, signal }: WholeStepRun,
): Promise<void> {
  const key = `file ${sha256(Buffer.from(shown))}`;
  const noted = await notes.get(key, signal);
  const last = noted === undefined ? undefined : (unstamped<Written>(noted) as Written);
  const age = { id: value.id, time: timeOf(value), createdAt: value.createdAt };
  const isOutdated = last !== undefined && isOlder(age, last);
  const found = await lstat(path).catch(ignoring('ENOENT'));
  if (isOutdated && found) return;
  if (found?.isDirectory() && !last?.wasFolder)
    throw unwritable(value, shown, 'a folder is there that this task did not write as a value');
  const isFolder = (await lstat(draft)).isDirectory();
  // Noted first: after a crash this value comes again, and no older one gets in between.
  if (!isOutdated)
    await notes.put(key, stamped({ ...age, wasFolder: isFolder || found?.isDirectory() === true }), signal);
  signal.throwIfAborted();
  // Only a file can be renamed over a file.
  if (found && (isFolder || found.isDirectory())) await rename(path, join(dirname(draft), 'replaced'));
  await rename(draft, path);
}
