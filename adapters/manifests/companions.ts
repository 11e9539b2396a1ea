/** Reads the files that manifests use. */
import { readFileSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import {
  type Companion,
  type Gathering,
  FILES_LIMIT_BYTES,
  MANIFEST_LIMIT_BYTES,
  type ManifestFile,
} from '../../actors/ports/manifests.ts';
import { causeOf } from '../shared/manifest-file.ts';

/** Reads the companions of one manifest, within the room that they have together. */
export function companionReader(): (path: string) => Companion {
  let roomBytes = MANIFEST_LIMIT_BYTES;
  return (path) => {
    try {
      const stats = statSync(path);
      if (stats.isDirectory()) return { error: 'it is a folder; mount it under "volumes"' };
      // Opening a pipe would wait for ever.
      if (!stats.isFile()) return { error: 'it is not a regular file' };
      if (stats.size > FILES_LIMIT_BYTES)
        return { error: 'it is larger than 512 KiB; mount it under "volumes"' };
      if (stats.size > roomBytes) return { error: "one manifest's files hold at most 4 MiB together" };
      roomBytes -= stats.size;
      return {
        base64: readFileSync(path, 'base64'),
        ...((stats.mode & 0o100) !== 0 && { executable: true }),
      };
    } catch (error) {
      return { error: causeOf(error) };
    }
  };
}

/** Most manifests name no file, and that is seen without a parser. UTF-16 has a NUL between the letters. */
function holds({ bytes }: ManifestFile, sign: RegExp): boolean {
  return sign.test(Buffer.from(bytes).toString('latin1').replaceAll('\0', ''));
}

const isBare = ({ folder, companions }: ManifestFile): boolean =>
  folder !== undefined && companions === undefined;

async function withNamedFiles<File extends ManifestFile>(file: File): Promise<File> {
  const { folder = '', bytes } = file;
  const mayName = holds(file, /envFile|\.(ya?ml|json)\b/) || (holds(file, /files/) && holds(file, /from/));
  if (!isBare(file) || !mayName) return file;
  const { read, mounted } = (await import('./named-files.ts')).namedFiles(bytes);
  const companionAt = companionReader();
  const companions = Object.fromEntries(read.map((from) => [from, companionAt(resolve(folder, from))]));
  return { ...file, ...(read.length > 0 && { companions }), ...(mounted.length > 0 && { mounted }) };
}

/** Each with the files that it uses, and without those of them that only look like manifests by their names. */
export async function withCompanions<File extends ManifestFile>(
  files: readonly File[],
  how: Gathering = {},
): Promise<File[]> {
  const mayBeCompose = files.some((file) => isBare(file) && holds(file, /services|include/));
  const given = mayBeCompose
    ? (await import('./compose/gather.ts')).withProjects(files, how, companionReader)
    : files;
  const all: File[] = [];
  for (const file of given) all.push(await withNamedFiles(file));
  const used = new Set(
    all.flatMap(({ folder = '', companions = {}, mounted = [] }) =>
      [...Object.keys(companions), ...mounted].map((from) => resolve(folder, from)),
    ),
  );
  return all.filter(
    ({ file, folder, companions }) =>
      folder === undefined || companions !== undefined || !used.has(resolve(folder, basename(file))),
  );
}
