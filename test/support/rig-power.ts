import { execFileSync } from 'node:child_process';
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { newBootId } from './rig-boot.ts';
import type { Scope } from './suite.ts';
import { tempDir } from './temp.ts';
import { until } from './wait.ts';

export const POWER_PROGRAMS = ['mkfs.ext4', 'mount', 'perl'];

/** EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH: from now on nothing reaches the device. Node has no ioctl. */
const SHUT_DOWN =
  'for (@ARGV) { open(my $f, "<", $_) or die $!; ioctl($f, 0x8004587D, my $how = pack("L", 2)) or die $! }';

/** An ext4 file system that can lose its power. */
export interface Disk {
  readonly path: string;
  readonly image: string;
}

const run = (program: string, ...args: string[]) => execFileSync(program, args, { stdio: 'pipe' });
const mount = ({ image, path }: Disk) => run('mount', '--no-mtab', '-o', 'loop', image, path);
const unmount = ({ path }: Disk) => run('umount', '--no-mtab', '--lazy', path);

/** Needs `power`. Make it before whatever uses it, so that it is removed after. */
export function newDisk(scope: Scope): Disk {
  const folder = tempDir(scope);
  const disk = { path: join(folder, 'd'), image: join(folder, 'image') };
  mkdirSync(disk.path);
  writeFileSync(disk.image, '');
  truncateSync(disk.image, 2 ** 31);
  run('mkfs.ext4', '-q', '-E', 'lazy_itable_init,lazy_journal_init', disk.image);
  mount(disk);
  scope.defer(() => unmount(disk));
  return disk;
}

/** The processes that name one of these disks in their command, or work in one. The sandbox shows only its own. */
function usersOf(disks: readonly Disk[]): number[] {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.map(Number).filter((pid) => {
    try {
      const traces = readFileSync(`/proc/${pid}/cmdline`, 'utf8') + readlinkSync(`/proc/${pid}/cwd`);
      return disks.some(({ path }) => traces.includes(path));
    } catch {
      return false;
    }
  });
}

function signal(pids: readonly number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // It has just ended.
    }
  }
}

/**
 * Ends the processes that use these disks, and brings each disk back with only what had reached it, under a new
 * boot id. `endOthers` ends what else the machine ran, such as containers.
 */
export async function cutPower(disks: readonly Disk[], endOthers?: () => Promise<unknown>): Promise<void> {
  // First, or one of them might still acknowledge something.
  signal(usersOf(disks), 'SIGSTOP');
  run('perl', '-e', SHUT_DOWN, ...disks.map(({ path }) => path));
  const areGone = () => {
    const users = usersOf(disks);
    signal(users, 'SIGKILL');
    return users.length === 0;
  };
  await until(areGone, { what: "the disks' users to end" });
  await endOthers?.();
  for (const disk of disks) {
    unmount(disk);
    // A copy gets a device of its own, whatever still holds the dead one.
    run('cp', '--sparse=always', disk.image, `${disk.image}.next`);
    renameSync(`${disk.image}.next`, disk.image);
    mount(disk);
  }
  newBootId();
}
