import { lstat, readdir } from 'node:fs/promises';

const BLOCK_BYTES = 512;

/** The room that the files in a tree take. It may be changing, so whatever cannot be read counts as nothing. */
export async function usedBytes(path: string | Buffer): Promise<number> {
  const stats = await lstat(path).catch(() => undefined);
  if (stats === undefined) return 0;
  let bytes = stats.blocks * BLOCK_BYTES;
  if (!stats.isDirectory()) return bytes;
  for (const name of await readdir(path, 'buffer').catch(() => []))
    bytes += await usedBytes(Buffer.concat([Buffer.from(path), Buffer.from('/'), name]));
  return bytes;
}
