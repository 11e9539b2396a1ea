import type { ManifestFile } from '../../actors/ports/manifests.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { pathSource } from './path.ts';

/** The files that an agent would watch at these paths. Refuses if any cannot be read. */
export async function manifestsAt(paths: readonly string[]): Promise<ManifestFile[]> {
  const found = new Map<string, ManifestFile>();
  for (const path of paths) {
    const { files } = await pathSource(path)
      .fetch(new AbortController().signal)
      .catch((error: unknown) => {
        throw new Refused(`cannot read ${path}: ${messageOf(error)}`);
      });
    for (const each of files) {
      if (!('bytes' in each))
        throw new Refused(
          `cannot read ${each.file}: ${'error' in each ? each.error : 'there is no such file or folder'}`,
        );
      found.set(each.file, { file: each.file, folder: each.folder, bytes: each.bytes });
    }
  }
  return [...found.values()];
}
