import { createReadStream } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { MANIFEST_LIMIT_BYTES, type ManifestFile } from '../../actors/ports/manifests.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';

export const NO_FILE = 'there is no such file or folder';

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: NO_FILE,
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
  ELOOP: 'its symbolic links form a loop',
};

export function causeOf(error: unknown): string {
  return CAUSES[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
}

/** Stops one byte past the limit, which is enough for the reader to refuse the file. */
export function readCapped(path: string, signal?: AbortSignal): Promise<Uint8Array> {
  return buffer(createReadStream(path, { end: MANIFEST_LIMIT_BYTES, signal }));
}

export async function readManifestFile(path: string): Promise<ManifestFile> {
  try {
    return { file: resolve(path), folder: dirname(resolve(path)), bytes: await readCapped(path) };
  } catch (cause) {
    throw new Refused(`cannot read ${path}: ${causeOf(cause)}`, { cause });
  }
}
