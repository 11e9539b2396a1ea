import { createHash, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, readFile, realpath, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { Records } from '../../../actors/ports/state.ts';
import { Corrupt, messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { makeLastingFolder } from '../../shared/disk/flush.ts';
import { hasCode, ignoring } from '../../shared/disk/basics.ts';
import { writeWhole } from '../../shared/disk/write-whole.ts';
import { readStamped } from './disk.ts';
import { lockFolder } from './lock.ts';
import { fileRecords } from './records.ts';

const FORMAT = 1;
export const STAMP = 'troupe.json';
/** There while a restore is under way, and after one that was cut short. */
export const RESTORING = 'restoring';

export interface StateFolder {
  /** Absolute, with symbolic links resolved. */
  readonly path: string;
  /** As given now or before; else from the host name and the path, so that it survives the folder's loss. */
  readonly agentName: string;
  /** The name under which this folder's agent last ran, if it was another. */
  readonly formerName?: string;
  /** What HTTP clients must present. It is in the file `token`. */
  readonly token: string;
  /** Random text that stays in the folder, and keeps applications' versions from revealing their secrets. */
  readonly versionKey: string;
  records<T>(collection: string): Records<T>;
  /** Makes `agentName` the folder's own in place of `formerName`. */
  rename(): Promise<void>;
  /** Lets another agent have the folder. */
  close(): Promise<void>;
}

interface Stamp {
  readonly version: number;
  readonly versionKey: string;
  /** Kept, since a host's name can change under its running containers. */
  readonly agentName: string;
}

/** Refuses a folder that a newer Troupe wrote. Changes nothing. */
export async function checkStateFolder(path: string): Promise<void> {
  await readStamped(join(path, STAMP), FORMAT);
}

/** Another user's files would serve at first, and fail later. */
async function checkOwner(path: string): Promise<void> {
  const owner = (await stat(join(path, STAMP)).catch(ignoring('ENOENT', 'EACCES')))?.uid;
  const user = process.geteuid?.();
  if (owner !== undefined && user && owner !== user)
    throw new Refused(
      `the state in ${path} belongs to the user ${owner}, and the agent runs as ${user}. Install it with --user ${owner}`,
    );
}

/** Makes the folder if need be, and holds it against other agents until it is closed or the process ends. */
export async function openStateFolder(given: string, name?: string, onClaim = false): Promise<StateFolder> {
  let release: (() => Promise<void>) | undefined;
  try {
    await makeLastingFolder(given, 0o700);
    const path = await realpath(given);
    if (onClaim) await checkOwner(path);
    await checkStateFolder(path);
    // The top of a claim is root's, and Kubernetes decides who sees it.
    await chmod(path, 0o700).catch(ignoring(...(onClaim ? ['EPERM'] : [])));
    release = await lockFolder(path, { shared: onClaim });
    if (existsSync(join(path, RESTORING)))
      throw new Refused(`a restore into ${path} was cut short. Remove the folder, and restore again`);
    const { stamp, formerName } = await stampOf(path, name);
    const collections = new Map<string, Records<unknown>>();
    return {
      path,
      agentName: stamp.agentName,
      formerName,
      token: await tokenOf(path),
      versionKey: stamp.versionKey,
      records<T>(collection: string) {
        const records = collections.get(collection) ?? fileRecords(join(path, 'records', collection));
        collections.set(collection, records);
        return records as Records<T>;
      },
      rename: () => writeStamp(path, stamp),
      close: release,
    };
  } catch (cause) {
    await release?.();
    if (cause instanceof Refused || cause instanceof Unavailable) throw cause;
    throw new Refused(`cannot use ${given} as the state folder: ${messageOf(cause)}`, { cause });
  }
}

async function stampOf(folder: string, name?: string): Promise<{ stamp: Stamp; formerName?: string }> {
  const path = join(folder, STAMP);
  const found = await readStamped<Stamp>(path, FORMAT);
  if (found && !(found.versionKey && found.agentName))
    throw new Corrupt(`${path} is damaged. Restore it from a backup, or remove it`);
  if (found && (name ?? found.agentName) === found.agentName) return { stamp: found };
  const versionKey = found?.versionKey ?? randomBytes(32).toString('hex');
  const stamp = { version: FORMAT, versionKey, agentName: name ?? nameFor(folder) };
  if (!found) await writeStamp(folder, stamp);
  return { stamp, formerName: found?.agentName };
}

function writeStamp(folder: string, stamp: Stamp): Promise<void> {
  return writeWhole(join(folder, STAMP), `${JSON.stringify(stamp)}\n`);
}

function nameFor(folder: string): string {
  const words = hostname()
    .split('.')[0]
    ?.toLowerCase()
    .slice(0, 12)
    .match(/[a-z0-9]+/g) ?? ['agent'];
  const hash = createHash('sha256').update(`${hostname()}\n${folder}`).digest('hex');
  return [...words, hash.slice(0, 6)].join('-');
}

/** The token of the agent that runs here, or has. */
export async function readToken(folder: string): Promise<string> {
  const found = (await readFile(join(folder, 'token'), 'utf8').catch(ignoring('ENOENT')))?.trim();
  if (found) return found;
  throw new Refused(`no agent has run in ${folder}. Start one, or name its folder with --state-dir`);
}

async function tokenOf(folder: string): Promise<string> {
  const path = join(folder, 'token');
  try {
    const found = (await readFile(path, 'utf8')).trim();
    if (found) return found;
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
  }
  const token = randomBytes(32).toString('base64url');
  await writeWhole(path, `${token}\n`);
  return token;
}
