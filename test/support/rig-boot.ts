import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { rigPath, whyNotSandboxed } from './rig-sandbox.ts';

/** Tells every process in the sandbox that the machine has restarted. Ending what ran is up to the test. */
export function newBootId(): void {
  const obstacle = whyNotSandboxed();
  if (obstacle) throw new Error(`The boot id can be changed only in a sandbox: ${obstacle}`);
  const id = randomUUID();
  const file = rigPath(`boot-${id}`);
  writeFileSync(file, `${id}\n`);
  execFileSync('mount', ['--no-mtab', '--bind', file, '/proc/sys/kernel/random/boot_id']);
}
