import { createHash } from 'node:crypto';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Records } from '../../../actors/ports/records.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { flush, makeLastingFolder } from '../../shared/disk/flush.ts';
import { codeOf, readStamped, UNFINISHED, writeWhole } from './disk.ts';

const FORMAT = 1;

interface Stored<T> {
  readonly key: string;
  readonly record: T;
}

/** One file a record, named by its key's hash. Calls take effect in the order in which they were made. */
export function fileRecords<T>(folder: string): Records<T> {
  const pathOf = (key: string): string =>
    join(folder, `${createHash('sha256').update(JSON.stringify(key)).digest('hex')}.json`);
  let last: Promise<unknown> = Promise.resolve();

  function inTurn<R>(step: () => Promise<R>): Promise<R> {
    const result = last.then(step).catch((cause: unknown) => {
      if (cause instanceof Refused || cause instanceof Unavailable) throw cause;
      throw new Unavailable(`cannot use ${folder}: ${messageOf(cause)}`, { cause });
    });
    last = result.catch(() => {});
    return result;
  }

  async function names(): Promise<string[]> {
    try {
      return await readdir(folder);
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return [];
      throw error;
    }
  }

  return {
    all: () =>
      inTurn(async () => {
        const records = new Map<string, T>();
        for (const name of await names()) {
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
        try {
          await rm(pathOf(key));
        } catch (error) {
          if (codeOf(error) === 'ENOENT') return;
          throw error;
        }
        await flush(folder);
      }),
  };
}
