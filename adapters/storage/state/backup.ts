import { createReadStream, existsSync } from 'node:fs';
import { lstat, readdir, readlink, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { type Header, type Pack, pack } from 'tar-stream';
import { Refused } from '../../../machines/kit/errors.ts';
import { UNFINISHED } from '../../shared/disk/write-whole.ts';
import { checkStateFolder, STAMP } from './folder.ts';
import { lockFolder } from './lock.ts';

export const BACKUP_FORMAT = 1;
/** The archive's first entry. The state folder follows it, below `STATE`. */
export const BACKUP_STAMP = 'troupe-backup.json';
export const STATE = 'state/';

/**
 * What workloads go on writing while the agent is stopped, and scratch space. Half of a run's output could
 * pass for all of it after a restore, whereas a missing one has the run repeated.
 */
const LEFT_OUT = [
  /^claim\.lock$/,
  /^files\/(incoming|leftovers)\/./s,
  /^partials\/./s,
  /^files\/work\/[^/]+\/(?!held\.jsonl$)/,
  /^processes\/processes\/[^/]+\/(work\/.|log)/s,
  /^(processes\/volumes|unnamed-volumes)\/./s,
];

/**
 * Writes the folder as a gzipped tar archive, and keeps agents out of it meanwhile. `otherWriter` says what
 * else still changes the folder, if anything does.
 */
export async function backUp(
  given: string,
  to: Writable,
  otherWriter: (folder: string) => Promise<string | undefined>,
): Promise<void> {
  if (!existsSync(join(given, STAMP)))
    throw new Refused(`${given} is not a state folder, since it has no ${STAMP}. Name one with --state-dir`);
  const folder = await realpath(given);
  await checkStateFolder(folder);
  const release = await lockFolder(folder, {
    advice: 'A backup is consistent only while it is stopped; stopping it leaves its workloads running',
  });
  try {
    const writer = await otherWriter(folder);
    if (writer) throw new Refused(writer);
    const archive = pack();
    const filled = fill(archive, folder).catch((error: unknown) => archive.destroy(error as Error));
    await pipeline(archive, createGzip({ level: 1 }), to);
    await filled;
  } finally {
    await release();
  }
}

async function fill(archive: Pack, folder: string): Promise<void> {
  const add = (header: Partial<Header> & { name: string }, text = ''): Promise<void> =>
    new Promise((resolve, reject) => {
      archive.entry(header, text, (error) => (error ? reject(error) : resolve())).on('error', reject);
    });

  async function addFolder(inside: string): Promise<void> {
    for (const entry of (await readdir(join(folder, inside))).sort()) {
      const relative = inside + entry;
      if (LEFT_OUT.some((pattern) => pattern.test(relative))) continue;
      if (relative.endsWith(UNFINISHED) && !relative.startsWith('files/')) continue;
      const path = join(folder, relative);
      const stats = await lstat(path);
      const header = { name: STATE + relative, mode: stats.mode & 0o777, mtime: stats.mtime };
      if (stats.isSymbolicLink() && relative.startsWith('files/payloads/')) {
        await add({ ...header, type: 'symlink', linkname: await readlink(path) });
      } else if (stats.isSymbolicLink() && !relative.startsWith('files/condemned/')) {
        throw new Refused(`${path} is a symbolic link, so a backup would miss what it leads to`);
      } else if (stats.isDirectory()) {
        await add({ ...header, type: 'directory' });
        await addFolder(`${relative}/`);
      } else if (stats.isFile()) {
        await pipeline(createReadStream(path), archive.entry({ ...header, size: stats.size }));
      }
    }
  }

  await add({ name: BACKUP_STAMP, mode: 0o600 }, `${JSON.stringify({ version: BACKUP_FORMAT })}\n`);
  await addFolder('');
  archive.finalize();
}
