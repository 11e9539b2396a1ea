import type { BigIntStats } from 'node:fs';
import { link, lstat, mkdir, realpath, rename, utimes } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { WholeStepRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';
import { asOutage, codeOf, hasCode, ignoring, makeFolders } from '../../shared/disk/basics.ts';
import { hashOf, sha256 } from '../../shared/disk/content.ts';
import { flush, flushTree } from '../../shared/disk/flush.ts';
import { anchor, removeTree, within } from '../../shared/disk/tree.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { requiredOption } from '../context.ts';
import { type SinkPath, DRAFTS_PREFIX, destinationOf, uniqueName, unwritable } from './names.ts';
import { replace } from './replace.ts';
import { isTornCopy } from './torn-copy.ts';

const DRAFT = 'draft';
const BAD_NAME = ['EINVAL', 'EILSEQ', 'ENAMETOOLONG'];

const claims = new Turns();

/** With `sync`, all that it writes is on the disk before it succeeds. */
export function folderSink(sync: boolean): BuiltInType {
  /** The folders whose own names are known to be on the disk. An earlier agent may have died before it flushed them. */
  const anchored = new Set<string>();
  return {
    kind: 'step',
    async run(context) {
      const path = resolve(requiredOption(context, 'path'));
      try {
        if ((await makeFolders(path)) !== undefined) anchored.delete(path);
        // We follow no link from here on.
        const folder = await realpath(path);
        await deliverAll(folder, sync, context);
        if (!sync) return;
        await flush(folder);
        if (!anchored.has(path)) await flushParents(folder);
        anchored.add(path);
      } catch (error) {
        throw asOutage(error, path);
      }
    },
  };
}

async function flushParents(folder: string): Promise<void> {
  const parent = dirname(folder);
  if (parent === folder) return;
  // One that we may not open, or that is read-only, holds nothing of ours.
  await flush(parent).catch(ignoring('EACCES', 'EPERM', 'EROFS'));
  await flushParents(parent);
}

/** A folder by a path that no link can divert, and by the one that users know. */
interface Place {
  readonly via: string;
  readonly shown: string;
}

async function deliverAll(folder: string, sync: boolean, context: WholeStepRun): Promise<void> {
  const byFolder = new Map<string, [SinkPath, ...SinkPath[]]>();
  for (const value of Object.values(context.inputs).flat()) {
    const destination = await destinationOf(value, context);
    const key = destination.folders.join('/');
    if (!byFolder.get(key)?.push(destination)) byFolder.set(key, [destination]);
  }
  for (const destinations of byFolder.values()) {
    const [first] = destinations;
    const descend = async (place: Place, [name, ...rest]: readonly string[]): Promise<void> => {
      if (name === undefined) return deliverInto(place, destinations, sync, context);
      const shown = join(place.shown, name);
      await mkdir(join(place.via, name)).catch(ignoring('EEXIST')).catch(refusingName(first));
      const stats = await lstat(join(place.via, name));
      if (!stats.isDirectory()) {
        const kind = stats.isSymbolicLink()
          ? 'a symbolic link, which could lead outside the folder'
          : 'not a folder';
        throw unwritable(first.value, pathOf(first), `${JSON.stringify(shown)} is ${kind}`);
      }
      await within(place.via, [name], async ({ handle, via }) => {
        await descend({ via: anchor(handle, via), shown }, rest);
        if (sync) await flush(anchor(handle, via));
      });
    };
    await descend({ via: folder, shown: folder }, first.folders);
  }
}

function pathOf({ folders, name }: SinkPath): string {
  return [...folders, name].join('/');
}

/** A name that the file system cannot hold would otherwise be waited out for ever. */
function refusingName(destination: SinkPath): (error: unknown) => never {
  return (error) => {
    if (!hasCode(error, ...BAD_NAME)) throw error;
    throw unwritable(
      destination.value,
      pathOf(destination),
      `the file system refuses that name (${codeOf(error)})`,
    );
  };
}

async function deliverInto(
  place: Place,
  destinations: readonly SinkPath[],
  sync: boolean,
  context: WholeStepRun,
): Promise<void> {
  const { pipeline, task, snapshotId, options, files, signal } = context;
  // Named after the snapshot, so that a repeat clears away what a crash left.
  const drafts = join(place.via, DRAFTS_PREFIX + fingerprint(`${pipeline}/${task}/${snapshotId}`));
  const draft = join(drafts, DRAFT);
  const deliverAs = (name: string, value: ValueRef): Promise<void> => {
    const shown = join(place.shown, name);
    return claims.take(shown, () => {
      signal.throwIfAborted();
      return options.onConflict === 'replace'
        ? replace(value, { draft, path: join(place.via, name), shown }, context)
        : keepBoth(value, name, { ...place, drafts }, sync, signal);
    });
  };
  try {
    for (const destination of destinations) {
      const { value, name, plainer } = destination;
      await removeTree(drafts);
      await mkdir(drafts);
      await files.copyTo(value.uri, draft, signal);
      await utimes(draft, timeOf(value), timeOf(value)).catch(ignoring('EPERM', 'ENOTSUP'));
      // The store has flushed the content. A repeat knows the file by its time, so that must last too.
      if (sync) await flush(draft);
      await deliverAs(name, value)
        .catch((error: unknown) => {
          if (plainer === undefined || !hasCode(error, ...BAD_NAME)) throw error;
          return deliverAs(plainer, value);
        })
        .catch(refusingName(destination));
    }
  } finally {
    await removeTree(drafts).catch(() => {});
  }
}

/** Gives the draft its name, or that with its id if the name is taken, unless an earlier attempt has delivered it. */
async function keepBoth(
  value: ValueRef,
  plain: string,
  { via: folder, shown, drafts }: Place & { readonly drafts: string },
  sync: boolean,
  signal: AbortSignal,
): Promise<void> {
  const draft = join(drafts, DRAFT);
  const unique = uniqueName(plain, value);

  /** Whether the value is at this name in the end. With `mayMend`, it takes the place of a torn copy. */
  async function isDeliveredAs(name: string, mayMend: boolean): Promise<boolean> {
    const path = join(folder, name);
    if ((await contentAt(folder, name, signal)) === (await contentAt(drafts, DRAFT, signal))) {
      if (sync) await flushTree(path);
      return true;
    }
    if (!mayMend || !(await isTornCopy(path, draft, signal))) return false;
    // A folder cannot be renamed over another.
    if ((await lstat(draft)).isDirectory()) await rename(path, join(drafts, 'torn'));
    await rename(draft, path);
    return true;
  }

  if (plain !== unique && !(await statsAt(join(folder, unique)))) {
    if (await claim(draft, join(folder, plain))) return;
    // Both times have been rounded by the same file system. Without its microseconds, one could be another value's.
    const time = microsecondsOf(await lstat(draft, { bigint: true }));
    const found = await statsAt(join(folder, plain));
    if (found && microsecondsOf(found) === time && (await isDeliveredAs(plain, time % 10_000n !== 0n)))
      return;
  }
  if ((await claim(draft, join(folder, unique))) || (await isDeliveredAs(unique, true))) return;
  throw new Refused(`${join(shown, unique)} exists with other content; move it away, then retry`);
}

/** When the value was made, with microseconds from its id: that tells our own copy from an equal value's. */
function timeOf({ id, createdAt }: ValueRef): number {
  const microseconds = Number.parseInt(fingerprint(id).slice(0, 8), 16) % 499;
  return Date.parse(createdAt) / 1000 + (microseconds + 0.5) / 1e6;
}

/** Gives the draft this name, unless something has it. */
async function claim(draft: string, path: string): Promise<boolean> {
  try {
    await link(draft, path);
    return true;
  } catch (error) {
    if (hasCode(error, 'EEXIST')) return false;
  }
  // Folders have no hard links, nor have some file systems.
  if (await statsAt(path)) return false;
  return (await rename(draft, path).then(() => true, ignoring('ENOTEMPTY', 'EEXIST', 'ENOTDIR'))) ?? false;
}

function statsAt(path: string): Promise<BigIntStats | undefined> {
  return lstat(path, { bigint: true }).catch(ignoring('ENOENT'));
}

/** Node 20 sets a time to the microsecond, and Node 24 to the nanosecond. */
function microsecondsOf({ mtimeNs }: BigIntStats): bigint {
  return mtimeNs / 1000n;
}

function contentAt(folder: string, name: string, signal: AbortSignal): Promise<string | undefined> {
  return within(folder, [name], async (opened) => (await hashOf(opened, name, signal)).digest).catch(
    (error: unknown) => {
      if (error instanceof Refused) return undefined;
      throw error;
    },
  );
}

function fingerprint(text: string): string {
  return sha256(Buffer.from(text)).slice(0, 16);
}
