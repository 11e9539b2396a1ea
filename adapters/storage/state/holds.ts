/** A backup may be older than what a hub's devices run, so a restored hub tells them nothing until it is resumed. */
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../shared/disk/basics.ts';
import { fileRecords } from './records.ts';

/** Collections of records. The first is followed by a fleet's name, and the second is keyed by it. */
export const ENROLMENTS = 'enrolments-';
export const HOLDS = 'holds';

export async function holdHubsIn(folder: string): Promise<void> {
  const records = join(folder, 'records');
  for (const name of (await readdir(records).catch(ignoring('ENOENT'))) ?? [])
    if (name.startsWith(ENROLMENTS))
      await fileRecords(join(records, HOLDS)).put(name.slice(ENROLMENTS.length), {});
}
