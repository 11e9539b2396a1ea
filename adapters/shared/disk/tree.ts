/**
 * Reads and removes trees that someone else may be changing. Every name is looked up in a folder that we hold
 * open, and no symbolic link is followed, so swapping a folder for a link leads nowhere.
 */
import { constants, existsSync, fstatSync, type Stats } from 'node:fs';
import { type FileHandle, lstat, open, readdir, readlink, rmdir, unlink } from 'node:fs/promises';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { hasCode, ignoring } from './basics.ts';

const DEEPEST = 100;
const LONGEST_PATH_BYTES = 2048;

// Node has no openat(2). Linux offers the same through /proc; macOS can refuse links anywhere in a path.
const HAS_PROC = existsSync('/proc/self/fd');
const NO_LINKS = process.platform === 'darwin' ? 0x2000_0000 : constants.O_NOFOLLOW;
// Without O_NONBLOCK, opening a named pipe waits for ever.
const READ = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY | NO_LINKS;

export interface Opened {
  readonly handle: FileHandle;
  readonly stats: Stats;
  /** The path that it was opened by, good until its parent is closed. */
  readonly via: string;
}

/** `path` is relative to the top of the tree. A file is open until the next entry is asked for. */
export type TreeEntry = { readonly path: string } & (
  | { readonly kind: 'folder' }
  | { readonly kind: 'link'; readonly target: string }
  | { readonly kind: 'file'; readonly file: Opened }
);

export function isExecutable({ stats }: Opened): boolean {
  return (stats.mode & 0o111) !== 0;
}

/**
 * Whether a link that lies `depth` folders down stays inside. `..` counts only at the start of the target: after
 * a name it would climb from wherever that name leads, which may be another link.
 */
export function staysInside(target: string, depth: number): boolean {
  const parts = target.split('/').filter((part) => part !== '' && part !== '.');
  const climbs = parts.lastIndexOf('..') + 1;
  return !target.startsWith('/') && climbs <= depth && parts.slice(0, climbs).every((part) => part === '..');
}

/** A path that leads to an open folder, whatever becomes of its name. */
export function anchor(handle: FileHandle, via: string): string {
  return HAS_PROC ? `/proc/self/fd/${handle.fd}` : via;
}

/** Opens a file or folder, and refuses all else. Messages call it `label`. */
export async function openPlain(via: string, label: string): Promise<Opened> {
  const handle = await open(via, READ).catch((error: unknown) => {
    throw refusal(error, label);
  });
  try {
    // Opening has just fetched this, so it is not worth a trip to the thread pool.
    const stats = fstatSync(handle.fd);
    if (!stats.isFile() && !stats.isDirectory()) throw special(label);
    return { handle, stats, via };
  } catch (error) {
    await handle.close();
    throw error;
  }
}

/** Lends `use` the file or folder that these names lead to from `parent`. */
export async function within<T>(
  parent: string,
  [name = '', ...rest]: readonly string[],
  use: (opened: Opened) => Promise<T>,
  label = name,
): Promise<T> {
  const via = `${parent}/${name}`;
  // Merely opening a device can act on it, so look first.
  const stats = await lstat(via).catch((error: unknown) => {
    throw refusal(error, label);
  });
  if (!stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink()) throw special(label);
  const opened = await openPlain(via, label);
  try {
    if (rest.length === 0) return await use(opened);
    return await within(anchor(opened.handle, via), rest, use, `${label}/${rest[0]}`);
  } finally {
    await opened.handle.close();
  }
}

/** Everything below a folder: parents first, and siblings in the order of their names' bytes. */
export async function* entriesOf(
  folder: Opened,
  label: string,
  above: string[] = [],
): AsyncGenerator<TreeEntry> {
  const here = anchor(folder.handle, folder.via);
  const children = await readdir(here, { encoding: 'buffer', withFileTypes: true });
  children.sort((a, b) => Buffer.compare(a.name, b.name));
  for (const child of children) {
    const parts = [...above, child.name.toString()];
    const path = parts.join('/');
    const shown = `${label}/${path}`;
    const via = `${here}/${textOf(child.name, shown)}`;
    if (parts.length > DEEPEST || Buffer.byteLength(path) > LONGEST_PATH_BYTES) {
      throw refused(
        shown,
        `is past the limit of ${DEEPEST} levels or ${LONGEST_PATH_BYTES} bytes for a path`,
      );
    }
    if (child.isSymbolicLink()) {
      const written = await readlink(via, 'buffer').catch((error: unknown) => {
        throw refusal(error, shown);
      });
      const target = textOf(written, shown);
      if (!staysInside(target, above.length)) {
        throw refused(
          shown,
          `is a symbolic link to ${JSON.stringify(target)}, which may lead out of its folder`,
        );
      }
      yield { kind: 'link', path, target };
      continue;
    }
    if (!child.isFile() && !child.isDirectory()) throw special(shown);
    const opened = await openPlain(via, shown);
    try {
      if (opened.stats.isFile()) {
        yield { kind: 'file', path, file: opened };
      } else {
        yield { kind: 'folder', path };
        yield* entriesOf(opened, label, parts);
      }
    } finally {
      await opened.handle.close();
    }
  }
}

/** Removes a file or a tree, if it is there. */
export async function removeTree(path: string | Buffer): Promise<void> {
  let folder: FileHandle;
  try {
    folder = await open(path, READ | constants.O_DIRECTORY);
  } catch (error) {
    if (hasCode(error, 'ENOTDIR', 'ELOOP')) return unlink(path).catch(ignoring('ENOENT'));
    if (hasCode(error, 'EACCES')) return rmdir(path);
    return ignoring('ENOENT')(error);
  }
  try {
    const here = anchor(folder, path.toString());
    await removeChildren(here).catch(async (error: unknown) => {
      if (!hasCode(error, 'EACCES')) throw error;
      // Tools such as Go leave read-only folders behind.
      await folder.chmod(0o700);
      await removeChildren(here);
    });
  } finally {
    await folder.close();
  }
  await rmdir(path).catch(ignoring('ENOENT'));
}

/** Removes all that it can before it reports what it could not. */
async function removeChildren(folder: string): Promise<void> {
  let failure: Error | undefined;
  for (const child of await readdir(folder, { encoding: 'buffer', withFileTypes: true })) {
    const path = Buffer.concat([Buffer.from(`${folder}/`), child.name]);
    await (child.isDirectory() ? removeTree(path) : unlink(path)).catch((error: Error) => {
      if (!hasCode(error, 'ENOENT')) failure ??= error;
    });
  }
  if (failure !== undefined) throw failure;
}

function textOf(bytes: Buffer, label: string): string {
  const text = bytes.toString();
  if (!Buffer.from(text).equals(bytes)) throw refused(label, 'has a name or target that is not UTF-8');
  return text;
}

function refused(label: string, problem: string): Refused {
  return new Refused(`${JSON.stringify(label)} ${problem}`);
}

function special(label: string): Refused {
  return refused(label, 'is a pipe, socket or device; only files and folders can be stored');
}

function refusal(error: unknown, label: string): unknown {
  if (hasCode(error, 'ENOENT', 'ENOTDIR')) return new NotFound(`${JSON.stringify(label)} does not exist`);
  if (hasCode(error, 'ELOOP')) return refused(label, 'is a symbolic link; write a file or folder there');
  if (hasCode(error, 'ENXIO', 'EOPNOTSUPP')) return special(label);
  if (hasCode(error, 'EINVAL')) return refused(label, 'changed while it was being stored');
  if (hasCode(error, 'ENAMETOOLONG')) return refused(label, 'has too long a name');
  if (hasCode(error, 'EACCES')) {
    return refused(
      label,
      "cannot be read by the agent's user; make it readable by all, as with chmod -R a+rX",
    );
  }
  return error;
}
