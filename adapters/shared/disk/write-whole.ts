import { randomBytes } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf, Unavailable } from '../../../machines/kit/errors.ts';
import { flush } from './flush.ts';

export const UNFINISHED = '.unfinished';

/** Replaces the file whole or not at all, flushed, for its owner's eyes only. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomBytes(6).toString('hex')}${UNFINISHED}`;
  try {
    await writeFile(draft, text, { flag: 'wx', mode: 0o600, flush: true });
    await rename(draft, path);
    await flush(dirname(path));
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    throw new Unavailable(`cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}
