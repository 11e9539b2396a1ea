import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { promisify } from 'node:util';

/** What the system says of its processes. Zombies count as gone. */
export interface ProcessTable {
  /** A text that no other holder of this pid will have, or nothing if the pid is free. */
  birthOf(pid: number): Promise<string | undefined>;
  /** Whether the machine has restarted since this birth, where a birth tells. */
  predatesBoot?(birth: string): boolean;
  /** The command lines of a process group's members. */
  membersOf(group: number): Promise<string[]>;
}

function readProc(path: string): string | undefined {
  try {
    // Looking first costs less than an error does.
    return statSync(`/proc/${path}`, { throwIfNoEntry: false })
      ? readFileSync(`/proc/${path}`, 'utf8')
      : undefined;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ESRCH') return undefined;
    throw error;
  }
}

function statOf(pid: number | string): { group: number; startTicks: string } | undefined {
  const stat = readProc(`${pid}/stat`);
  // The command's name comes first, in brackets, and may itself hold spaces and brackets.
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  if (!fields || fields[0] === 'Z' || fields[0] === 'X') return undefined;
  return { group: Number(fields[2]), startTicks: fields[19] ?? '' };
}

let bootId: string | undefined;
const boot = (): string | undefined => (bootId ??= readProc('sys/kernel/random/boot_id')?.trim());

export const procTable: ProcessTable = {
  async birthOf(pid) {
    const stat = statOf(pid);
    return stat && `${boot()} ${stat.startTicks}`;
  },
  predatesBoot: (birth) => !birth.startsWith(`${boot()} `),
  async membersOf(group) {
    return readdirSync('/proc')
      .filter((entry) => /^\d+$/.test(entry) && statOf(entry)?.group === group)
      .map((pid) => readProc(`${pid}/cmdline`)?.replaceAll('\0', ' ') ?? '');
  },
};

async function ps(...args: string[]): Promise<string[]> {
  const env = { PATH: '/bin:/usr/bin', LC_ALL: 'C', TZ: 'UTC' };
  try {
    const { stdout } = await promisify(execFile)('ps', args, { env, timeout: 30_000, maxBuffer: 1 << 26 });
    return stdout.split('\n').map((line) => line.trim());
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code === 1 && !stderr) return [];
    throw error;
  }
}

/** For systems without /proc, such as macOS. */
export const psTable: ProcessTable = {
  async birthOf(pid) {
    const [line = ''] = await ps('-o', 'stat=', '-o', 'lstart=', '-p', String(pid));
    return /^[^Z]\S*\s+(.+)$/.exec(line)?.[1];
  },
  async membersOf(group) {
    const lines = await ps('-A', '-ww', '-o', 'pgid=', '-o', 'stat=', '-o', 'args=');
    return lines.flatMap((line) => {
      const [, pgid, command = ''] = /^(\d+)\s+[^Z\s]\S*\s+(.*)$/.exec(line) ?? [];
      return Number(pgid) === group ? [command] : [];
    });
  },
};

/** Answers whether the group had a member to signal. */
export function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  // To kill(2), 0 and -1 mean our own group and everything.
  if (!Number.isInteger(group) || group < 2) return false;
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}
