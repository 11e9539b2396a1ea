import { existsSync } from 'node:fs';
import { open, realpath, rename, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { flush } from '../../shared/disk/flush.ts';
import { uploadsOf } from '../arguments/input.ts';
import type { Cli } from '../context.ts';
import { note } from '../terminal/output.ts';
import { metered, withProgress } from '../terminal/progress.ts';

export function addBackupCommands({ command, tools, stateFolder }: Cli): void {
  async function backUpTo(path: string): Promise<void> {
    if (existsSync(path)) throw new Refused(`${path} exists. Name another file`);
    const [place, folder] = await Promise.all(
      [dirname(resolve(path)), stateFolder()].map((each) => realpath(each).catch(() => each)),
    );
    if (`${place}/`.startsWith(`${folder}/`))
      throw new Refused('a backup cannot go into the state folder itself');
    // It gets its name only once it is whole. It holds the secrets.
    const draft = `${path}.${process.pid}.unfinished`;
    const file = await open(draft, 'wx', 0o600).catch((cause: unknown) => {
      throw new Refused(`cannot write ${path}: ${messageOf(cause)}`, { cause });
    });
    try {
      await tools.backUp(stateFolder(), file.createWriteStream({ flush: true }));
      await rename(draft, path);
      await flush(dirname(path));
    } finally {
      await rm(draft, { force: true });
    }
  }

  command('backup', "save a stopped agent's state folder, secrets included", [
    'troupe backup state.tar.gz',
    'troupe backup - | ssh vault "cat > state.tar.gz"',
  ])
    .argument('<file>', 'a new file; - is stdout')
    .action(async (path: string) => {
      if (path === '-' && process.stdout.isTTY)
        throw new Refused('a backup is not for a terminal; redirect it');
      await (path === '-' ? tools.backUp(stateFolder(), process.stdout) : backUpTo(path));
      note(`Saved ${stateFolder()}.`);
    });

  command('restore', 'fill an empty state folder from a backup', [
    'troupe restore state.tar.gz',
    'troupe restore --state-dir /var/lib/troupe - < state.tar.gz',
  ])
    .argument('<file>', 'from "troupe backup"; - is stdin')
    .action(async (path: string) => {
      for (const upload of await uploadsOf([path])) {
        const { bytes, line } = metered(upload.bytes, path, upload.size);
        await withProgress(line, tools.restore(stateFolder(), bytes));
      }
      note(
        `Restored ${stateFolder()}. Start the agent with "troupe run", or a hub with "troupe fleet serve".`,
      );
    });
}
