/** What is known to go wrong on a machine, judged from facts about it. */
import { readFile } from 'node:fs/promises';

/** `warn` rules out some uses of Troupe, and `fail` all. */
export type Checked = readonly [result: 'ok' | 'warn' | 'fail', detail: string];

const RECOMMENDED_NODE = 24;
const LEAST_OPEN_FILES = 4096;
/** A clock that is before this has not been set. */
const RELEASED = Date.UTC(2026, 0, 1);

export function judgeNode(version: string): Checked {
  const major = Number.parseInt(version, 10);
  const remedy = `Install Node ${RECOMMENDED_NODE}`;
  if (major < 20) return ['fail', `v${version}; Troupe needs 20 or later. ${remedy}`];
  if (major < 22 || major === 23 || major === 25)
    return ['warn', `v${version} works, but gets no more security fixes. ${remedy}`];
  return ['ok', `v${version}`];
}

export function judgeSystem(platform: string): Checked {
  if (platform === 'linux') return ['ok', platform];
  if (platform === 'win32')
    return ['fail', 'Windows has no process groups or Unix sockets. Run Troupe in WSL 2'];
  return [
    'warn',
    `${platform} is not tested, and a file that is still being written can be taken for a whole one. ` +
      'Write under a hidden name and then rename, or use Linux',
  ];
}

export function judgeClock(now: number): Checked {
  const time = new Date(now).toISOString();
  if (now >= RELEASED) return ['ok', time];
  return [
    'warn',
    `${time} is in the past, so TLS and S3 fail, and schedules and retention go wrong. Set the clock, or turn NTP on`,
  ];
}

const IN_MEMORY: Checked = ['warn', 'is in memory, so pipelines and secrets are lost at a reboot'];
const SHARED: Checked = [
  'warn',
  'is on a network or FUSE file system, where a flush may not last, and sockets and hard links may not work',
];
const BARE: Checked = ['fail', 'is on FAT or exFAT, which has no sockets, links or permissions'];

/** By the number that Linux gives each kind of file system. */
const FILE_SYSTEMS = new Map<number, Checked>([
  [0x01021994, IN_MEMORY],
  [0x858458f6, IN_MEMORY],
  [0x794c7630, ['warn', 'is on an overlay, so it may go with its container or at a reboot']],
  [0x6969, SHARED],
  [0xff534d42, SHARED],
  [0xfe534d42, SHARED],
  [0x01021997, SHARED],
  [0x65735546, SHARED],
  [0x4d44, BARE],
  [0x2011bab0, BARE],
]);

export function judgeFileSystem(type: number): Checked {
  const known = FILE_SYSTEMS.get(type >>> 0);
  if (known === undefined) return ['ok', 'nothing is known against its file system'];
  return [known[0], `the state folder ${known[1]}. Give --state-dir a folder on a local disk`];
}

/** `limits` is the text of /proc/self/limits. Node has raised the soft limit to the hard one. */
export function judgeOpenFiles(limits: string): Checked {
  const most = Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity);
  if (most >= LEAST_OPEN_FILES) return ['ok', `${most} may be open`];
  return [
    'warn',
    `only ${most} may be open, so uploads and runs fail under load. Raise "ulimit -n", or LimitNOFILE, to ${LEAST_OPEN_FILES}`,
  ];
}

/** The texts of cgroup.controllers, which only cgroup 2 has, and of /proc/cgroups. */
export function judgeCgroups(controllers: string, legacy: string): Checked {
  if (/\bmemory\b/.test(controllers) || (controllers === '' && /^memory\s.*\s1$/m.test(legacy)))
    return ['ok', 'memory can be limited'];
  return [
    'warn',
    "the kernel's memory controller is off, so containers' memory is neither limited nor measured. " +
      'Add "cgroup_enable=memory" to its command line, and reboot',
  ];
}

/** Empty if the kernel has no such file. */
export function kernelFile(path: string): Promise<string> {
  return readFile(path, 'utf8').catch(() => '');
}
