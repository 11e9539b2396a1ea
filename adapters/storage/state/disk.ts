import { randomBytes } from 'node:crypto';
import { open, readFile, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Corrupt, messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { flush } from '../../shared/disk/flush.ts';

export const UNFINISHED = '.unfinished';

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Replaces the file whole or not at all, flushed, for its owner's eyes only. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomBytes(6).toString('hex')}${UNFINISHED}`;
  try {
    const file = await open(draft, 'wx', 0o600);
    try {
      await file.writeFile(text);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(draft, path);
    await flush(dirname(path));
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    throw new Unavailable(`cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}

export function refuseNewer(path: string, found: number, known: number): void {
  if (found <= known) return;
  throw new Refused(
    `${path} was written by a newer Troupe (format ${found}; this one reads up to ${known}). Upgrade Troupe, or use another --state-dir`,
  );
}

/** Reads a JSON object with a `version`, or nothing if the file is absent. */
export async function readStamped<T>(path: string, known: number): Promise<T | undefined> {
  let text: string;
  try {
    text = await readFile(path, 'utf8');
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT') return undefined;
    throw new Unavailable(`cannot read ${path}: ${messageOf(cause)}`, { cause });
  }
  const document = parseStamped(text);
  if (!document) throw new Corrupt(`${path} is damaged. Restore it from a backup, or remove it`);
  refuseNewer(path, document.version, known);
  return document as T;
}

/** Gives no reason for a failure, since the parser's message would quote the text, which may be a secret. */
export function parseStamped(text: string): { readonly version: number } | undefined {
  try {
    const document = JSON.parse(text) as { version?: unknown } | null;
    return typeof document?.version === 'number' ? (document as { version: number }) : undefined;
  } catch {
    return undefined;
  }
}
