import { execFile } from 'node:child_process';
import { readdir, readFile, readlink } from 'node:fs/promises';
import { promisify } from 'node:util';
import type { Connection } from '../../../actors/ports/runtime.ts';

/** Who holds the calling end of a connection over the loopback. */
export interface Dialler {
  readonly uid: number;
  /** Those of the given keepers whose workloads hold it. */
  readonly keepers: readonly number[];
}

export type FindDialler = (
  connection: Connection,
  keepers: readonly number[],
) => Promise<Dialler | undefined>;

/** A process may end at any moment, and another user's are closed to us. */
const textOf = (path: string): Promise<string> => readFile(`/proc/${path}`, 'utf8').catch(() => '');

async function holds(pid: string, inode: string): Promise<boolean> {
  const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const targets = descriptors.map((descriptor) => readlink(`/proc/${pid}/fd/${descriptor}`).catch(() => ''));
  return (await Promise.all(targets)).includes(`socket:[${inode}]`);
}

export const diallerInProc: FindDialler = async ({ from, to }, keepers) => {
  // As the kernel writes an IPv4 address, also at the end of an IPv6 one, on a little-endian machine.
  const written = ({ host, port }: Connection['from']): string =>
    `${Buffer.from(host.split('.').map(Number).toReversed()).toString('hex')}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
  const socket = (await Promise.all(['net/tcp', 'net/tcp6'].map(textOf)))
    .flatMap((table) => table.split('\n'))
    .map((line) => line.trim().split(/\s+/))
    .find(([, local, remote]) => local?.endsWith(written(from)) && remote?.endsWith(written(to)));
  const [uid, , inode = '0'] = socket?.slice(7) ?? [];
  // A socket that was closed has no inode, and is listed as root's.
  if (inode === '0') return undefined;
  const holders = (await readdir('/proc'))
    .filter((entry) => /^\d+$/.test(entry))
    .map(async (pid) => {
      const stat = await textOf(`${pid}/stat`);
      // A keeper leads a session too, which programs such as `timeout` stay in when they leave its group.
      const session = Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[3]);
      return keepers.includes(session) && (await holds(pid, inode)) ? [session] : [];
    });
  return { uid: Number(uid), keepers: (await Promise.all(holders)).flat() };
};

/** For systems without /proc, such as macOS. */
export const diallerByLsof: FindDialler = async ({ from, to }, keepers) => {
  const options = { env: { PATH: '/usr/sbin:/usr/bin' }, timeout: 30_000 };
  const { stdout } = await promisify(execFile)('lsof', ['-nP', `-iTCP:${from.port}`, '-Fgun'], options).catch(
    // It exits with 1 when it finds nothing.
    (error: { code?: unknown }) => (error.code === 1 ? { stdout: '' } : Promise.reject(error as Error)),
  );
  const holder = stdout
    .split(/^p/m)
    .find((fields) => fields.includes(`\nn${from.host}:${from.port}->${to.host}:${to.port}\n`));
  if (holder === undefined) return undefined;
  const field = (letter: string): number => Number(new RegExp(`^${letter}(\\d+)$`, 'm').exec(holder)?.[1]);
  return { uid: field('u'), keepers: keepers.filter((keeper) => keeper === field('g')) };
};

/**
 * Another workload's process never speaks for this one, and nor does another user's. The agent's own user can read
 * the state folder and write the run's outputs anyway, and a workload's process may have left its session.
 */
export function speaksFor(keeper: number | undefined, dialler: Dialler | undefined): boolean {
  if (keeper === undefined || dialler === undefined) return false;
  return dialler.keepers.length > 0 ? dialler.keepers.includes(keeper) : dialler.uid === process.geteuid?.();
}
