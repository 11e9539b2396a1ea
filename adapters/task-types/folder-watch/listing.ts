/** One look through the watched folder, as deep as its pattern reaches. No link is followed. */
import type { Dirent } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../../machines/kit/errors.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { type FileState, fileStateOf } from './file-state.ts';
import { isLitter, isLitterFolder, placeholdersAmong } from './litter.ts';
import type { PathPattern } from './pattern.ts';

/** All paths are relative to the watched folder. */
export interface FolderListing {
  readonly wanted: Map<string, FileState>;
  /** Litter aside. */
  readonly passedOver: Record<'files' | 'folders' | 'links', string[]>;
  /** With the cause. */
  readonly unreadable: Map<string, string>;
}

/** `entering` hears of each folder before it is read. What is as in the `earlier` listing shares its memory. */
export async function listFolder(
  top: string,
  pattern: PathPattern,
  entering: (folder: string) => void,
  earlier?: FolderListing,
): Promise<FolderListing> {
  const passedOver: FolderListing['passedOver'] = { files: [], folders: [], links: [] };
  const listing: FolderListing = { wanted: new Map(), passedOver, unreadable: new Map() };

  const unread =
    (path: string) =>
    (error: unknown): undefined => {
      const isGone = hasCode(error, 'ENOENT', 'ENOTDIR');
      if (path === '' || !(isGone || hasCode(error, 'EACCES', 'EPERM', 'EIO', 'ENAMETOOLONG'))) throw error;
      if (!isGone) listing.unreadable.set(path, messageOf(error));
      else if (path.includes('\uFFFD')) listing.unreadable.set(path, 'its name is not UTF-8');
      return undefined;
    };

  const folders = [''];
  for (const folder of folders) {
    entering(join(top, folder));
    const entries: Dirent[] =
      (await readdir(join(top, folder), { withFileTypes: true }).catch(unread(folder))) ?? [];
    const isPlaceholder = placeholdersAmong(entries.map(({ name }) => name));
    for (const entry of entries) {
      const { name } = entry;
      const path = folder === '' ? name : `${folder}/${name}`;
      if (entry.isDirectory()) {
        if (pattern.enters(path)) folders.push(path);
        else if (!isLitterFolder(name)) passedOver.folders.push(path);
      } else if (entry.isSymbolicLink()) {
        if (!isLitter(name)) passedOver.links.push(path);
      } else if (pattern.takes(path)) {
        const stats = await lstat(join(top, path), { bigint: true }).catch(unread(path));
        if (!stats?.isFile() || isPlaceholder(name, stats.size === 0n)) continue;
        const [file, known] = [fileStateOf(stats), earlier?.wanted.get(path)];
        listing.wanted.set(path, known?.state === file.state && known.dev === file.dev ? known : file);
      } else if (entry.isFile() && !isLitter(name)) passedOver.files.push(path);
    }
  }
  return listing;
}
