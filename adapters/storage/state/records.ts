import { createHash } from 'node:crypto';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Records } from '../../../actors/ports/state.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { ignoring } from '../../shared/disk/basics.ts';
import { flush, makeLastingFolder } from '../../shared/disk/flush.ts';
import { UNFINISHED, writeWhole } from '../../shared/disk/write-whole.ts';
import { readStamped } from './disk.ts';

const FORMAT = 1;

interface Stored<T> {
  readonly key: string;
  readonly record: T;
}

/** One file a record, named by its key's hash. Calls take effect in the order in which they were made. */
export function fileRecords<T>(folder: string): Records<T> {
  const pathOf = (key: string): string =>
    join(folder, `${createHash('sha256').update(JSON.stringify(key)).digest('hex')}.json`);
  const turns = new Turns();

  function inTurn<R>(step: () => Promise<R>): Promise<R> {
    return turns.next(step).catch((cause: unknown) => {
      if (cause instanceof Refused || cause instanceof Unavailable) throw cause;
      throw new Unavailable(`cannot use ${folder}: ${messageOf(cause)}`, { cause });
    });
  }

  return {
    all: () =>
      inTurn(async () => {
        const records = new Map<string, T>();
        for (const name of (await readdir(folder).catch(ignoring('ENOENT'))) ?? []) {
          const path = join(folder, name);
          if (name.endsWith(UNFINISHED)) await rm(path, { force: true }).catch(() => {});
          const stored = name.endsWith('.json') ? await readStamped<Stored<T>>(path, FORMAT) : undefined;
          if (stored) records.set(stored.key, stored.record);
        }
        return records;
      }),
    get: (key) => inTurn(async () => (await readStamped<Stored<T>>(pathOf(key), FORMAT))?.record),
    put(key, record) {
      const text = JSON.stringify({ version: FORMAT, key, record });
      return inTurn(async () => {
        await makeLastingFolder(folder, 0o700);
        await writeWhole(pathOf(key), text);
      });
    },
    delete: (key) =>
      inTurn(async () => {
        if (await rm(pathOf(key)).then(() => true, ignoring('ENOENT'))) await flush(folder);
      }),
  };
}

/** A collection of a state folder that an agent may be using. It changes nothing. */
export async function peekRecords<T>(stateFolder: string, collection: string): Promise<T[]> {
  const folder = join(stateFolder, 'records', collection);
  const names = (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];
  const records: T[] = [];
  for (const name of names.filter((each) => each.endsWith('.json'))) {
    const stored = await readStamped<Stored<T>>(join(folder, name), FORMAT);
    if (stored) records.push(stored.record);
  }
  return records;
}
