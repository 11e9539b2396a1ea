import type { BigIntStats } from 'node:fs';
import { lstat, readdir, readlink, stat } from 'node:fs/promises';
import { basename } from 'node:path';

const OPEN_FOR_WRITING = 0o200;

/**
 * The names or paths of those files that a process has open for writing. Only Linux tells, and only of the processes that
 * we may look into.
 */
export async function beingWritten(
  files: ReadonlyMap<string, Pick<BigIntStats, 'dev' | 'ino'>>,
): Promise<Set<string>> {
  const names = new Set<string>();
  const lastParts = new Set([...files.keys()].map((path) => basename(path)));
  const byInode = new Map<string, string[]>();
  for (const [path, { dev, ino }] of files)
    byInode.set(`${dev}/${ino}`, [...(byInode.get(`${dev}/${ino}`) ?? []), path]);

  async function inspect(descriptor: string): Promise<void> {
    // Only the last part: a process in a container knows the folder by another path.
    const name = basename(await readlink(descriptor));
    if (!lastParts.has(name) || !((await lstat(descriptor)).mode & OPEN_FOR_WRITING)) return;
    const { dev, ino } = await stat(descriptor, { bigint: true });
    for (const path of byInode.get(`${dev}/${ino}`) ?? []) names.add(path);
  }

  const processes = (await readdir('/proc').catch(() => [])).filter((name) => /^\d+$/.test(name));
  for (const pid of processes) {
    const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
    await Promise.allSettled(descriptors.map((fd) => inspect(`/proc/${pid}/fd/${fd}`)));
  }
  return names;
}
