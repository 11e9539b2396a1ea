import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** The kernel's name for the time since the machine last started. No clock is involved. */
export function bootId(): string {
  const id =
    process.platform === 'darwin'
      ? execFileSync('/usr/sbin/sysctl', ['-n', 'kern.bootsessionuuid'], { encoding: 'utf8' })
      : readFileSync('/proc/sys/kernel/random/boot_id', 'utf8');
  return id.trim();
}
