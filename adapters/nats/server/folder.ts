import { randomBytes } from 'node:crypto';
import { access, chmod, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { makeFolders } from '../../shared/disk/basics.ts';
import { flush, flushTree } from '../../shared/disk/flush.ts';
import { writeWhole } from '../../shared/disk/write-whole.ts';
import { codeOf } from '../client/dial.ts';
import { FORMAT } from '../streams/layout.ts';
import { checkFormat } from '../streams/stream.ts';
import { isAlive, type ProcessIdentity } from './process.ts';
import type { Line } from './versions.ts';

export const USER = 'troupe';
export const CONFIG_FILE = 'nats-server.conf';

/** What outlives one run of the private server. */
export interface ServerRecord {
  readonly format: number;
  readonly password: string;
  readonly port?: number;
  /** The newest that has been started on the folder. */
  readonly line?: Line;
  /** The agent that started it last, and what it started. Either may have ended since. */
  readonly agent?: ProcessIdentity;
  readonly process?: ProcessIdentity;
  readonly container?: string;
}

export function newRecord(): ServerRecord {
  return { format: FORMAT, password: randomBytes(24).toString('hex') };
}

export async function hasRun(folder: string): Promise<boolean> {
  try {
    await access(join(folder, 'jetstream'));
    return true;
  } catch (error) {
    return codeOf(error) !== 'ENOENT';
  }
}

export async function readRecord(folder: string): Promise<ServerRecord | undefined> {
  const file = join(folder, 'server.json');
  let record: ServerRecord | undefined;
  try {
    record = JSON.parse(await readFile(file, 'utf8')) as ServerRecord;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    // The parser's message quotes the text, which holds the password.
    if (!(error instanceof SyntaxError)) throw error;
  }
  checkFormat(record?.format ?? 0, file);
  if (record && /^\w+$/.test(record.password ?? '')) return record;
  throw new Refused(
    `${file} is damaged. Make sure that no nats-server runs on that folder, then delete the file`,
  );
}

export function writeRecord(folder: string, record: ServerRecord): Promise<void> {
  return writePrivate(folder, 'server.json', JSON.stringify(record));
}

export interface ServerConfig {
  /** Tells this run from anything else that answers on its port. */
  readonly name: string;
  readonly listen: string;
  readonly password: string;
  readonly sync: boolean;
}

/** The data folder is given on the command line, which needs no quoting. */
export function writeConfig(folder: string, { name, listen, password, sync }: ServerConfig): Promise<void> {
  const lines = [
    '# Troupe writes this file at every start.',
    `server_name: "${name}"`,
    `listen: "${listen}"`,
    `authorization { user: "${USER}", password: "${password}", timeout: 10 }`,
    'jetstream {',
    // Otherwise the limit is a share of the room at the start, and stays when more is freed.
    '  max_file_store: 1000TB',
    '  max_memory_store: 1MB',
    ...(sync ? ['  sync_interval: always'] : []),
    '}',
  ];
  return writeConfigText(folder, `${lines.join('\n')}\n`);
}

export function writeConfigText(folder: string, text: string): Promise<void> {
  return writePrivate(folder, CONFIG_FILE, text);
}

async function writePrivate(folder: string, name: string, text: string): Promise<void> {
  await makeFolders(folder, 0o700);
  await chmod(folder, 0o700);
  await writeWhole(join(folder, name), text);
  await flush(dirname(folder));
}

/** A server that was killed may not have flushed its last write, which the next one would serve as stored. */
export async function flushStore(folder: string): Promise<void> {
  if (await hasRun(folder)) await flushTree(join(folder, 'jetstream'));
}

/** Says so if a server that a killed agent left behind may still be writing to the folder. */
export async function leftoverServer(folder: string): Promise<string | undefined> {
  const record = await readRecord(folder);
  if (!(record?.container ?? (record?.process && (await isAlive(record.process))))) return undefined;
  return `the last agent was killed, and its nats-server may still write to ${folder}. Run the agent once, and stop it`;
}
