/** Making what was written survive a power cut. */
import { open, readdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { ignoring, makeFolders } from './basics.ts';

/** A file system commits flushes that overlap as one, so a group costs little more than its first. */
const TOGETHER = 32;

/** For each path, its latest flush, and whether that has yet to begin. */
const flushes = new Map<string, { done: Promise<void>; waiting: boolean }>();

async function flushNow(path: string): Promise<void> {
  const handle = await open(path, 'r');
  try {
    // Some network file systems cannot flush a folder, and need not.
    await handle.sync().catch(ignoring('EINVAL', 'ENOTSUP'));
  } finally {
    await handle.close();
  }
}

/** Flushes a file's bytes, or a folder's names. All who ask while one flush is under way share the next. */
export function flush(path: string): Promise<void> {
  const latest = flushes.get(path);
  if (latest?.waiting) return latest.done;
  const begin = async (): Promise<void> => {
    next.waiting = false;
    try {
      await flushNow(path);
    } finally {
      if (flushes.get(path) === next) flushes.delete(path);
    }
  };
  const next = { done: (latest?.done ?? Promise.resolve()).then(begin, begin), waiting: true };
  flushes.set(path, next);
  return next.done;
}

export async function flushAll(paths: readonly string[]): Promise<void> {
  for (let first = 0; first < paths.length; first += TOGETHER)
    await Promise.all(paths.slice(first, first + TOGETHER).map(flush));
}

/** Flushes a file of ours, or a folder with all that it holds. */
export async function flushTree(path: string): Promise<void> {
  const files = [path];
  for (const entry of (await readdir(path, { withFileTypes: true }).catch(ignoring('ENOTDIR'))) ?? []) {
    if (entry.isDirectory()) await flushTree(join(path, entry.name));
    else if (entry.isFile()) files.push(join(path, entry.name));
  }
  await flushAll(files);
}

/** Makes a folder and those that lead to it, so that they last. */
export async function makeLastingFolder(path: string, mode?: number): Promise<void> {
  const first = await makeFolders(path, mode);
  if (first === undefined) return;
  for (let made = resolve(path); made.startsWith(resolve(first)); made = dirname(made))
    // A folder that we may write to need not be one that we may open.
    await flush(dirname(made)).catch(ignoring('EACCES'));
}
