import { stat, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Workspace } from '../../../actors/ports/files.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { hasCode, makeFolders } from '../../shared/disk/basics.ts';
import { causeOf } from '../../shared/manifest-file.ts';
import { folderName, partsOf } from '../../shared/payload-rules.ts';

/** `rootPath` must not exist yet. */
export async function furnish(
  { rootPath, volumesPath }: Pick<Workspace, 'rootPath' | 'volumesPath'>,
  { files, volumes }: Parameters<Workspace['furnish']>[0],
): Promise<void> {
  const placeOf = async (path: string): Promise<string> => {
    const place = join(rootPath, ...partsOf(`.${path}`));
    await makeFolders(dirname(place), 0o700);
    return place;
  };
  // Files come first, so that none is written through a link.
  for (const { path, contents, executable } of files)
    await writeFile(await placeOf(path), contents, { mode: executable ? 0o555 : 0o444 });
  for (const { source, target, readOnly } of volumes) {
    const isNamed = !source.startsWith('/');
    const path = isNamed ? join(volumesPath, folderName(source)) : source;
    try {
      await stat(path).catch(async (error: unknown) => {
        if ((readOnly && !isNamed) || !hasCode(error, 'ENOENT')) throw error;
        await makeFolders(path);
      });
    } catch (error) {
      if (!hasCode(error, 'ENOENT', 'EACCES', 'ENOTDIR', 'ELOOP', 'EROFS')) throw error;
      throw new Refused(`cannot use the volume ${source}: ${causeOf(error)}`);
    }
    await symlink(path, await placeOf(target));
  }
}
