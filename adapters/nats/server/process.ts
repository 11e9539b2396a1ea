import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { codeOf } from '../client/dial.ts';

export const LOG_LINES = 20;

/** A pid alone may have passed to another process. */
export interface ProcessIdentity {
  readonly pid: number;
  readonly startedAt: string;
}

export interface ServerExit {
  readonly how: string;
  readonly logTail: readonly string[];
}

export interface Launched {
  readonly ended: Promise<ServerExit>;
}

/** Nothing if no process has this pid, or it has ended and holds no file any more. */
export async function identify(pid: number): Promise<ProcessIdentity | undefined> {
  try {
    if (process.platform !== 'linux') {
      const env = { ...process.env, LC_ALL: 'C', TZ: 'UTC' };
      const { stdout } = await promisify(execFile)('ps', ['-o', 'stat=,lstart=', '-p', String(pid)], { env });
      const [state = 'Z', ...start] = stdout.trim().split(/\s+/);
      return state.startsWith('Z') ? undefined : { pid, startedAt: start.join(' ') };
    }
    const line = await readFile(`/proc/${pid}/stat`, 'utf8');
    const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
    const [state, threads, ticks] = [fields[0], fields[17], fields[19]];
    if ((state === 'Z' || state === 'X') && Number(threads) <= 1) return undefined;
    const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => '');
    return { pid, startedAt: `${boot.trim()}/${ticks}` };
  } catch (error) {
    // `ps` exits 1 when there is no such process.
    if (['ENOENT', 'ESRCH', 1].some((code) => code === codeOf(error))) return undefined;
    throw error;
  }
}

export async function isAlive({ pid, startedAt }: ProcessIdentity): Promise<boolean> {
  return (await identify(pid))?.startedAt === startedAt;
}

export async function endProcess(
  target: ProcessIdentity,
  graceMs: number,
  signal: AbortSignal,
): Promise<void> {
  const killAt = performance.now() + graceMs;
  for (let isFirst = true; await isAlive(target); isFirst = false) {
    try {
      if (isFirst) process.kill(target.pid, 'SIGINT');
      else if (performance.now() > killAt) process.kill(target.pid, 'SIGKILL');
    } catch (error) {
      if (codeOf(error) !== 'ESRCH') throw error;
    }
    await sleep(10, undefined, { signal });
  }
}

/** The server starts only once `record` has stored its identity; if the agent dies before, it never does. */
export async function launchProcess(
  command: readonly string[],
  record: (identity: ProcessIdentity) => Promise<void>,
): Promise<Launched> {
  const child = spawn('/bin/sh', ['-c', 'read go && exec "$@"', 'sh', ...command], {
    // Its own group, so that Ctrl-C leaves it running while the agent finishes its writes.
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
    env: {},
  });
  await once(child, 'spawn');
  const logTail: string[] = [];
  createInterface({ input: child.stderr }).on('line', (line) => {
    if (logTail.push(line) > LOG_LINES) logTail.shift();
  });
  const ended = new Promise<ServerExit>((resolve) => {
    child.on('close', (code, signal) => {
      resolve({ how: signal ? `was ended by ${signal}` : `exited with code ${code}`, logTail });
    });
  });
  child.stdin.on('error', () => {}); // `ended` tells of it.
  try {
    const identity = child.pid === undefined ? undefined : await identify(child.pid);
    if (identity === undefined) throw new Error('its process could not be identified');
    await record(identity);
    child.stdin.write('go\n');
  } finally {
    child.stdin.end();
  }
  return { ended };
}
