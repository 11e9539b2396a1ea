/**
 * Short cuts for small files. They make a handful of system calls in place, since a trip to the
 * thread pool costs more than such a call. Whatever is out of the ordinary is left to the general way.
 */
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  unlinkSync,
  utimesSync,
} from 'node:fs';
import { dirname } from 'node:path';
import type { Maker } from '../../shared/disk/basics.ts';

/** Larger files are read and written without holding up the agent. */
export const QUICK_BYTES = 64 * 1024;
export const QUICK_FILES = 16;

const HAS_PROC = existsSync('/proc/self/fd');
const READ = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY | constants.O_NOFOLLOW;

/** Paths in the order in which they were made. */
export interface Staged {
  readonly folders: Set<string>;
  readonly files: string[];
}

/** Gives nothing if `work` does or throws. */
export function attempt<T>(work: () => T | undefined): T | undefined {
  try {
    return HAS_PROC ? work() : undefined;
  } catch {
    return undefined;
  }
}

function opened<T>(path: string, flags: number, use: (descriptor: number, stats: Stats) => T): T {
  const descriptor = openSync(path, flags);
  try {
    return use(descriptor, fstatSync(descriptor));
  } finally {
    closeSync(descriptor);
  }
}

/** Lends a path that leads to this very folder, even if its name is given to a link meanwhile. */
function inFolder<T>(path: string, use: (here: string, stats: Stats) => T): T {
  return opened(path, READ | constants.O_DIRECTORY, (descriptor, stats) =>
    use(`/proc/self/fd/${descriptor}`, stats),
  );
}

/** A plain file of at most `limit` bytes, with its mode. */
export function readSmall(path: string, limit: number): { bytes: Buffer; mode: number } | undefined {
  return opened(path, READ, (descriptor, stats) => {
    if (!stats.isFile() || stats.size > limit) return undefined;
    const bytes = Buffer.allocUnsafe(stats.size);
    return readSync(descriptor, bytes, 0, bytes.length, 0) === bytes.length
      ? { bytes, mode: stats.mode }
      : undefined;
  });
}

/** A small file, not executable, that an executor left directly in an output's folder. */
export function readOutput(folder: string, name: string, limit: number): Buffer | undefined {
  return inFolder(folder, (here) => {
    // Merely opening a device can act on it, so look first.
    const file = lstatSync(`${here}/${name}`).isFile() ? readSmall(`${here}/${name}`, limit) : undefined;
    return file && (file.mode & 0o111) === 0 ? file.bytes : undefined;
  });
}

/** Empties the output folders of the last run, if they are as we made them and hold only a few files. */
export function emptyOutputs(root: string, outputs: readonly string[]): boolean {
  return (
    readdirSync(root).length === outputs.length &&
    outputs.every((output) =>
      inFolder(`${root}/${output}`, (here, { mode }) => {
        const names = readdirSync(here);
        if ((mode & 0o7777) !== 0o777 || names.length > QUICK_FILES) return false;
        for (const name of names) unlinkSync(`${here}/${name}`);
        return true;
      }),
    )
  );
}

/** Puts a file where there is none yet, in one step. */
export function placeNew(
  maker: Maker,
  path: string,
  temporary: string,
  bytes: Uint8Array,
  time: Date,
): true | undefined {
  if (existsSync(path)) return undefined;
  try {
    maker.readOnlyNow(temporary, bytes);
    utimesSync(temporary, time, time);
    if (!existsSync(dirname(path))) mkdirSync(dirname(path), 0o700);
    renameSync(temporary, path);
    return true;
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
}

/** Gives a file a new time, and then says whether it holds these bytes: in that order no sweep can take it. */
export function renewIfSame(path: string, bytes: Uint8Array, time: Date): boolean {
  lutimesSync(path, time, time);
  return readSmall(path, bytes.length)?.bytes.equals(bytes) === true;
}

/** Whether the inputs are still those that were staged, with no link in place of one. */
export function holdsOnly({ folders, files }: Staged): boolean {
  let count = 1;
  for (const folder of folders) {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (!(folders.has(`${folder}/${entry.name}`) ? entry.isDirectory() : entry.isFile())) return false;
      count += 1;
    }
  }
  return count === folders.size + files.length;
}

/** Replaces the inputs of the last run, if there was one, keeping the folders that both need. */
export function swapInputs(
  maker: Maker,
  before: Staged | undefined,
  folders: Set<string>,
  files: ReadonlyMap<string, Uint8Array>,
): Staged {
  for (const file of before?.files ?? []) unlinkSync(file);
  for (const folder of [...(before?.folders ?? [])].toReversed()) if (!folders.has(folder)) rmdirSync(folder);
  for (const folder of folders) if (!before?.folders.has(folder)) maker.folderNow(folder, 0o755);
  for (const [path, bytes] of files) maker.readOnlyNow(path, bytes);
  return { folders, files: [...files.keys()] };
}

/** Removes the files of a workspace that holds only a few small ones, and gives the folders of its outputs. */
export function emptyWorkspace(root: string, outputs: string, staged: Staged): string[] | undefined {
  const unlinked = (paths: readonly string[]): boolean => {
    if (paths.length > QUICK_FILES || paths.some((path) => lstatSync(path).size > QUICK_BYTES)) return false;
    for (const path of paths) unlinkSync(path);
    return true;
  };
  const entriesOf = (folder: string): string[] => readdirSync(folder).map((name) => `${folder}/${name}`);
  const folders = [root, outputs, ...staged.folders];
  // A host process may have put a link in the place of one.
  if (!folders.every((folder) => lstatSync(folder).isDirectory()) || !unlinked(staged.files))
    return undefined;
  const each = entriesOf(outputs);
  if (!each.every((output) => inFolder(output, (here) => unlinked(entriesOf(here))))) return undefined;
  return each;
}
