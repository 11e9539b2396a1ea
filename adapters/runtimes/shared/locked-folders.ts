import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';

export interface LockedFolder {
  /** From the top of the tree. */
  readonly path: string;
  readonly uid: number;
}

/** The folders that the agent's user may not empty, parents first. One that it may not read can hide more. */
export async function lockedFolders(top: string, path = '.'): Promise<LockedFolder[]> {
  const here = join(top, path);
  const stats = await lstat(here).catch(() => undefined);
  if (!stats?.isDirectory()) return [];
  const isOpen =
    stats.uid === process.geteuid?.() ? (stats.mode & 0o500) === 0o500 : (stats.mode & 0o1777) === 0o777;
  const found = isOpen ? [] : [{ path, uid: stats.uid }];
  for (const entry of await readdir(here, { withFileTypes: true }).catch(() => []))
    if (entry.isDirectory())
      for (const each of await lockedFolders(top, join(path, entry.name))) found.push(each);
  return found;
}

/** Has `unlock` open the folders that are in sight, until none is left or it is of no use. */
export async function unlockAll(
  top: string,
  unlock: (folders: readonly LockedFolder[]) => Promise<void>,
): Promise<void> {
  for (let before = '[]'; ; ) {
    const folders = await lockedFolders(top);
    if (folders.length === 0 || JSON.stringify(folders) === before) return;
    before = JSON.stringify(folders);
    await unlock(folders);
  }
}
