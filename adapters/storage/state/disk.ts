import { readFile } from 'node:fs/promises';
import { Corrupt, messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { hasCode } from '../../shared/disk/basics.ts';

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
    if (hasCode(cause, 'ENOENT')) return undefined;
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
