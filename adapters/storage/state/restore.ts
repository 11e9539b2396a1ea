import { existsSync } from 'node:fs';
import { chmod, mkdir, open, readdir, realpath, rename, symlink, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { type Extract, extract, type Header } from 'tar-stream';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { flush, makeLastingFolder } from '../../shared/disk/flush.ts';
import { removeTree } from '../../shared/disk/tree.ts';
import { BACKUP_FORMAT, BACKUP_STAMP, STATE } from './backup.ts';
import { codeOf } from '../../shared/disk/basics.ts';
import { parseStamped } from './disk.ts';
import { checkStateFolder, RESTORING, STAMP } from './folder.ts';
import { holdHubsIn } from './holds.ts';
import { lockFolder } from './lock.ts';

const NOT_A_BACKUP = 'this is not a backup that "troupe backup" made';
const NO_CONTENT = new RegExp(`^(claim-.*\\.sock|claim\\.lock|lost\\+found|${RESTORING})$`);

/** Fills an empty or missing folder from a backup, whole or not at all. */
export async function restore(given: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  await makeLastingFolder(given, 0o700);
  const folder = await realpath(given);
  const release = await lockFolder(folder);
  try {
    if (!(await readdir(folder)).every((name) => NO_CONTENT.test(name)))
      throw new Refused(`${folder} is not empty. Move it away, or restore into another --state-dir`);
    await chmod(folder, 0o700);
    // Inside the folder, which may be a mount point. While this exists, no agent starts there.
    const staging = join(folder, RESTORING);
    await removeTree(staging);
    await mkdir(staging);
    try {
      await unpack(bytes, staging);
      if (!existsSync(join(staging, STAMP))) throw new Refused(NOT_A_BACKUP);
      await checkStateFolder(staging);
      await holdHubsIn(staging);
    } catch (error) {
      await removeTree(staging);
      throw error;
    }
    for (const name of await readdir(staging)) await rename(join(staging, name), join(folder, name));
    await removeTree(staging);
    await flush(folder);
  } finally {
    await release();
  }
}

async function unpack(bytes: AsyncIterable<Uint8Array>, into: string): Promise<void> {
  const archive = extract();
  // Only at its end does gzip say whether all was there and unchanged.
  const [written, read] = await Promise.allSettled([
    writeEntries(archive, into),
    pipeline(Readable.from(bytes), createGunzip(), archive),
  ]);
  const failure = [written, read].find((each) => each.status === 'rejected');
  if (failure === undefined) return;
  const cause: unknown = failure.reason;
  if (cause instanceof Refused) throw cause;
  if (/^E[A-Z]+$/.test(codeOf(cause) ?? ''))
    throw new Refused(`cannot restore: ${messageOf(cause)}`, { cause });
  throw new Refused(`the backup is cut short, damaged or not from "troupe backup": ${messageOf(cause)}`, {
    cause,
  });
}

async function writeEntries(archive: Extract, into: string): Promise<void> {
  /** Every entry must be in one of these, so that none can be written through a link. */
  const folders = new Map<string, Header | undefined>([[into, undefined]]);
  let isStamped = false;
  for await (const entry of archive) {
    if (!isStamped) {
      await checkStamp(entry.header, entry as AsyncIterable<Buffer>);
      isStamped = true;
      continue;
    }
    const { name, type, mode, mtime, linkname } = entry.header;
    const path = join(into, name.slice(STATE.length)).replace(/\/$/, '');
    if (!name.startsWith(STATE) || !folders.has(dirname(path)))
      throw new Refused(`the backup has an entry outside its folders: ${JSON.stringify(name)}`);
    if (type === 'file') {
      const file = await open(path, 'wx', 0o600);
      try {
        await writeFile(file, entry as AsyncIterable<Buffer>);
        await file.chmod(mode & 0o777);
        await file.utimes(mtime, mtime);
        await file.sync();
      } finally {
        await file.close();
      }
      continue;
    }
    entry.resume();
    if (type === 'directory') {
      await mkdir(path, 0o700);
      folders.set(path, entry.header);
    } else if (type === 'symlink' && linkname && name.startsWith(`${STATE}files/payloads/`)) {
      await symlink(linkname, path);
    } else throw new Refused(`the backup has an entry that no state folder holds: ${JSON.stringify(name)}`);
  }
  // Last, since some are read-only, and a stored folder's time says when it may be swept.
  for (const [path, header] of [...folders].reverse()) {
    await flush(path);
    if (header?.mtime) await utimes(path, header.mtime, header.mtime);
    if (header?.mode) await chmod(path, header.mode & 0o777);
  }
}

async function checkStamp({ name, size }: Header, entry: AsyncIterable<Buffer>): Promise<void> {
  const stamp = name === BACKUP_STAMP && size < 65_536 ? parseStamped(await text(entry)) : undefined;
  if (stamp === undefined) throw new Refused(NOT_A_BACKUP);
  if (stamp.version > BACKUP_FORMAT) {
    throw new Refused(
      `the backup was written by a newer Troupe (format ${stamp.version}; this one reads up to ${BACKUP_FORMAT}). Upgrade Troupe`,
    );
  }
}
