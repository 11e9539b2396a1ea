import { randomBytes, randomInt } from 'node:crypto';
import { readdir, rename, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Refused } from '../../../machines/kit/errors.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { connectTo, listenAt } from './sockets.ts';

const CLAIM = /^claim-[0-9a-f]{12}\.sock$/;
const ATTEMPTS = 12;

type Release = () => Promise<void>;

/**
 * Makes this process the folder's only agent. A claim is a listening socket, so the kernel ends it with its
 * process. Each contender first claims and then looks for others: of two, at least one sees the other.
 */
export async function lockFolder(
  folder: string,
  advice = 'Stop it, or use another --state-dir',
): Promise<Release> {
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const name = `claim-${randomBytes(6).toString('hex')}.sock`;
    const release = await claim(join(folder, name));
    let alone = false;
    try {
      alone = !(await anotherLives(folder, name));
    } finally {
      if (!alone) await release();
    }
    if (alone) return release;
    await sleep(randomInt(10, 20 * attempt));
  }
  throw new Refused(`another agent is running in ${folder}. ${advice}`);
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
