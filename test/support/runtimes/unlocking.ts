import { chmodSync, chownSync, mkdirSync, mkdtempSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { fileStore } from '../../../adapters/storage/files/index.ts';
import type { Bench } from '../../contracts/runtime.ts';

const NOBODY = 65_534;

/** A container writes as root and as a third user, and a file store that is neither removes the run's folder. */
export async function checkUnlocking(bench: Bench, socketPath: string): Promise<void> {
  // The sandbox has a /run of its own, which anyone may enter.
  const home = mkdtempSync('/run/user-');
  const bystander = join(home, 'bystander');
  mkdirSync(bystander, 0o700);
  writeFileSync(join(bystander, 'kept'), '');
  chownSync(home, NOBODY, NOBODY);
  for (const path of [socketPath, join(socketPath, '..')]) chmodSync(path, 0o777);
  const files = fileStore({
    folder: join(home, 'files'),
    unlock: async (path) => bench.runtime.unlock?.(path),
  });
  async function asNobody(job: () => Promise<unknown>): Promise<void> {
    process.seteuid?.(NOBODY);
    await job().finally(() => process.seteuid?.(0));
  }
  // Its code loads on first use, from a folder that only root may be able to read.
  await bench.runtime.unlock?.(join(home, 'absent'));

  const workspace = files.workspace('run');
  await asNobody(() => workspace.stage({ inputs: [], outputs: ['out'], copy: false }));
  const script = `cd /out; mkdir -p a/b/c 'o d' sticky; touch a/b/c/f 'o d/f' sticky/f; ln -s ${bystander} a/link
    chmod 700 a a/b; chmod 1777 sticky; chown -R 1234 a/b; echo made`;
  const mounts = [
    { type: 'bind', source: `${workspace.outputsPath}/out`, target: '/out', readOnly: false } as const,
  ];
  assert.equal(await bench.output(script, { mounts }), ['made']);
  await asNobody(() => files.removeWorkspace('run'));

  assert.equal(
    ['work', 'leftovers'].flatMap((name) => readdirSync(join(home, 'files', name))),
    [],
  );
  assert.equal([readdirSync(bystander), statSync(bystander).mode & 0o777], [['kept'], 0o700]);
}
