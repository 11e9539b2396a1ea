import { spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { open, readdir, rename, rm, stat } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Refused } from '../../../machines/kit/errors.ts';
import { hasCode, ignoring } from '../../shared/disk/basics.ts';
import { connectTo, listenAt } from './sockets.ts';

const CLAIM = /^claim-[0-9a-f]{12}\.sock$/;
const LOCK_FILE = 'claim.lock';
const ATTEMPTS = 12;

type Release = () => Promise<void>;

export interface LockOptions {
  readonly advice?: string;
  /** Other machines may have the folder too, so it is refused unless the lock reaches them. */
  readonly shared?: boolean;
}

/** Makes this process the folder's only agent. The kernel ends both parts of the lock with their process. */
export async function lockFolder(folder: string, options: LockOptions = {}): Promise<Release> {
  const { advice = 'Stop it, or use another --state-dir', shared = false } = options;
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    // First, since the socket of an agent on another machine would pass for a dead one.
    const unlock = await lockFile(join(folder, LOCK_FILE), shared);
    let release: Release | undefined;
    try {
      release = unlock && (await claimAlone(folder));
    } finally {
      if (!release) await unlock?.();
    }
    if (release) return () => release().finally(unlock);
    await sleep(randomInt(10, 20 * attempt));
  }
  throw new Refused(`another agent is running in ${folder}. ${advice}`);
}

/**
 * A file lock holds across the machines that share a file system. Node has no call for one, so `flock` takes it on
 * our descriptor, where it stays when that program has ended. Gives nothing if another process has it.
 */
async function lockFile(path: string, shared: boolean): Promise<Release | undefined> {
  const file = await open(path, 'a', 0o600);
  const release = (): Promise<void> => rm(path, { force: true }).finally(() => file.close());
  const flock = spawn('flock', ['-n', '3'], { stdio: ['ignore', 'ignore', 'pipe', file.fd] });
  let said = '';
  flock.stderr?.on('data', (chunk: Buffer) => (said += chunk.toString()));
  const [code] = await once(flock, 'close').catch(() => ((said = 'there is no flock on PATH'), []));
  if (code !== 0 && said !== '') {
    if (!shared) return release;
    await file.close();
    throw new Refused(`cannot lock ${path} against agents on other nodes: ${said.trim()}`);
  }
  // Its last holder may have removed the file after we opened it.
  if (code === 0 && (await stat(path).catch(ignoring('ENOENT')))?.ino === (await file.stat()).ino)
    return release;
  await file.close();
  return undefined;
}

/** A claim is a listening socket. Each contender first claims and then looks: of two, at least one sees the other. */
async function claimAlone(folder: string): Promise<Release | undefined> {
  const name = `claim-${randomBytes(6).toString('hex')}.sock`;
  const release = await claim(join(folder, name));
  let alone = false;
  try {
    alone = !(await anotherLives(folder, name));
  } finally {
    if (!alone) await release();
  }
  return alone ? release : undefined;
}

async function claim(path: string): Promise<Release> {
  const server = createServer((socket) => socket.destroy()).unref();
  // It gets its name only once it listens, so a claim that refuses a connection is dead for good.
  await listenAt(server, `${path}.new`);
  await rename(`${path}.new`, path);
  return async () => {
    server.close();
    await rm(path, { force: true });
  };
}

async function anotherLives(folder: string, own: string): Promise<boolean> {
  for (const name of await readdir(folder)) {
    if (name === own || !CLAIM.test(name)) continue;
    try {
      (await connectTo(join(folder, name))).destroy();
      return true;
    } catch (error) {
      if (!hasCode(error, 'ECONNREFUSED', 'ENOENT')) return true;
      await rm(join(folder, name), { force: true });
    }
  }
  return false;
}
