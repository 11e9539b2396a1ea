import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

/** A disk of 32 MiB for a state folder, which something other than the agent can fill. */
export function smallDisk(scope: Scope) {
  const disk = tempDir(scope);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=32m', 'tmpfs', disk]);
  scope.defer(() => execFileSync('umount', ['--lazy', disk]));
  const filler = join(disk, 'filler');
  const freeBytes = () => {
    const { bavail, bsize } = statfsSync(disk);
    return bavail * bsize;
  };
  return {
    stateDir: join(disk, 'state'),
    freeBytes,
    leave: (bytes: number) => writeFileSync(filler, Buffer.alloc(freeBytes() - bytes)),
    fill: () => assert.throws(() => writeFileSync(filler, Buffer.alloc(2 ** 25)), /ENOSPC/),
    free: () => rmSync(filler, { force: true }),
  };
}
