import { createReadStream } from 'node:fs';
import { lstat, open, readdir, readlink } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../shared/disk/basics.ts';

/**
 * Whether `copy` holds nothing that `whole` lacks, as when a power cut came before it was flushed: files are
 * missing, short, or have zeros in place of bytes. To replace such a copy loses nothing.
 */
export async function isTornCopy(copy: string, whole: string, signal: AbortSignal): Promise<boolean> {
  const [found, wanted] = await Promise.all(
    [copy, whole].map((path) => lstat(path).catch(ignoring('ENOENT'))),
  );
  if (found?.isSymbolicLink() && wanted?.isSymbolicLink())
    return (await readlink(copy)) === (await readlink(whole));
  if (found?.isFile() && wanted?.isFile()) return found.size <= wanted.size && isStartOf(copy, whole, signal);
  if (!(found?.isDirectory() && wanted?.isDirectory())) return false;
  for (const name of await readdir(copy))
    if (!(await isTornCopy(join(copy, name), join(whole, name), signal))) return false;
  return true;
}

async function isStartOf(copy: string, whole: string, signal: AbortSignal): Promise<boolean> {
  const wanted = await open(whole);
  try {
    for await (const chunk of createReadStream(copy, { signal }) as AsyncIterable<Buffer>) {
      const { buffer } = await wanted.read(Buffer.alloc(chunk.length));
      if (!chunk.equals(buffer) && chunk.some((byte, at) => byte !== 0 && byte !== buffer[at])) return false;
    }
    return true;
  } finally {
    await wanted.close();
  }
}
