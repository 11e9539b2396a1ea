import { existsSync } from 'node:fs';
import { lstat, mkdir, readdir, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Files } from '../../../actors/ports/files.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { asOutage, ignoring } from '../../shared/disk/basics.ts';
import { sha256 } from '../../shared/disk/content.ts';

/** What a shell reads as one word, quoted or not. */
const isPlain = (path: string): boolean => /^[\p{L}\p{M}\p{N}_./@%+,:=-]+$/u.test(path);

/**
 * For executors on the host, whose shell commands get host paths from templates. If the state folder's path
 * holds a space or the like, they are given paths through a symbolic link whose own does not.
 */
export function withPlainPaths(files: Files, stateFolder: string): Files {
  if (isPlain(stateFolder)) return files;
  const links = join(isPlain(tmpdir()) ? tmpdir() : '/tmp', `troupe-paths-${process.getuid?.()}`);
  const link = join(links, sha256(Buffer.from(stateFolder)).slice(0, 16));
  const linked = (path: string): string => link + path.slice(stateFolder.length);

  /** Before each run, since temporary folders get cleaned. The link stays, as runs outlive the agent. */
  async function makeLink(): Promise<void> {
    await mkdir(links, { mode: 0o700 }).catch(ignoring('EEXIST'));
    const stats = await lstat(links);
    if (!stats.isDirectory() || stats.uid !== process.getuid?.() || stats.mode & 0o077) {
      const advice = 'Remove it, or use a --state-dir whose path needs no quoting in a shell';
      throw new Refused(`${links} is not a private folder of this user. ${advice}`);
    }
    for (const name of await readdir(links))
      if (!existsSync(join(links, name))) await rm(join(links, name), { force: true });
    await symlink(stateFolder, link).catch(ignoring('EEXIST'));
  }

  return {
    ...files,
    workspace(name) {
      const workspace = files.workspace(name);
      return {
        ...workspace,
        inputsPath: linked(workspace.inputsPath),
        outputsPath: linked(workspace.outputsPath),
        rootPath: linked(workspace.rootPath),
        volumesPath: linked(workspace.volumesPath),
        async stage(layout, signal) {
          await makeLink().catch((error: unknown) => Promise.reject(asOutage(error, links)));
          await workspace.stage(layout, signal);
        },
      };
    },
  };
}
