/** Reads the files that manifests use. */
import { stat } from 'node:fs/promises';
import { basename, resolve } from 'node:path';
import {
  type Companion,
  FILES_LIMIT_BYTES,
  MANIFEST_LIMIT_BYTES,
  type ManifestFile,
} from '../../../actors/ports/manifests.ts';
import { causeOf, readCapped } from '../../shared/manifest-file.ts';

async function companionAt(path: string, roomBytes: number): Promise<Companion> {
  try {
    const stats = await stat(path);
    if (stats.isDirectory()) return { error: 'it is a folder; mount it under "volumes"' };
    // Opening a pipe would wait for ever.
    if (!stats.isFile()) return { error: 'it is not a regular file' };
    if (stats.size > FILES_LIMIT_BYTES)
      return { error: 'it is larger than 512 KiB; mount it under "volumes"' };
    if (stats.size > roomBytes) return { error: "one manifest's files hold at most 4 MiB together" };
    const base64 = Buffer.from(await readCapped(path)).toString('base64');
    return { base64, ...((stats.mode & 0o100) !== 0 && { executable: true }) };
  } catch (error) {
    return { error: causeOf(error) };
  }
}

/** Most manifests name none, and that is seen without a parser. UTF-16 has a NUL between the letters. */
function mayNameFiles(bytes: Uint8Array): boolean {
  const text = Buffer.from(bytes).toString('latin1').replaceAll('\0', '');
  return text.includes('files') && text.includes('from');
}

export async function completed<File extends ManifestFile>(file: File): Promise<File> {
  const { folder, bytes } = file;
  if (folder === undefined || file.companions !== undefined || !mayNameFiles(bytes)) return file;
  const companions: [string, Companion][] = [];
  let roomBytes = MANIFEST_LIMIT_BYTES;
  for (const from of (await import('./named-files.ts')).namedFiles(bytes)) {
    const companion = await companionAt(resolve(folder, from), roomBytes);
    if ('base64' in companion) roomBytes -= Buffer.byteLength(companion.base64, 'base64');
    companions.push([from, companion]);
  }
  return companions.length === 0 ? file : { ...file, companions: Object.fromEntries(companions) };
}

/** Each with the files that it uses, and without those of them that only look like manifests by their names. */
export async function withCompanions<File extends ManifestFile>(files: readonly File[]): Promise<File[]> {
  const all: File[] = [];
  for (const file of files) all.push(await completed(file));
  const used = new Set(
    all.flatMap(({ folder = '', companions = {} }) =>
      Object.keys(companions).map((from) => resolve(folder, from)),
    ),
  );
  return all.filter(
    ({ file, folder, companions }) =>
      folder === undefined || companions !== undefined || !used.has(resolve(folder, basename(file))),
  );
}
