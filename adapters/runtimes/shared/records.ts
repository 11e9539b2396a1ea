import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { Refused } from '../../../machines/kit/errors.ts';
import { isWorkloadName } from '../../../machines/workloads/workload.ts';
import { hasCode } from '../../shared/disk/basics.ts';

const FORMAT = 1;

export function isMissing(error: unknown): boolean {
  return hasCode(error, 'ENOENT', 'ENOTDIR');
}

export function makePrivateFolder(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  chmodSync(path, 0o700);
}

export function workloadNamesIn(folder: string, isName = isWorkloadName): string[] {
  try {
    return readdirSync(folder).filter(isName);
  } catch (error) {
    if (isMissing(error)) return [];
    throw error;
  }
}

/** A reader sees the old file or the new one, never a part. The mode holds whatever the umask. */
export function replaceFile(path: string, contents: string | Uint8Array, mode: number): void {
  const draft = `${path}.draft`;
  writeFileSync(draft, contents, { mode: 0o600 });
  chmodSync(draft, mode);
  renameSync(draft, path);
}

export function writeRecord(path: string, record: object): void {
  replaceFile(path, `${JSON.stringify({ format: FORMAT, ...record })}\n`, 0o600);
}

/** Nothing if the file is missing, or was torn by a power cut. */
export function readRecord<T extends object>(path: string): T | undefined {
  let record: (T & { format?: number }) | null;
  try {
    // Looking first costs less than an error does.
    if (!existsSync(path) && !statSync(path, { throwIfNoEntry: false })) return undefined;
    record = JSON.parse(readFileSync(path, 'utf8')) as typeof record;
  } catch (error) {
    if (isMissing(error) || error instanceof SyntaxError) return undefined;
    throw error;
  }
  if (typeof record?.format !== 'number') return undefined;
  if (record.format > FORMAT) {
    throw new Refused(
      `${path} has format ${record.format}, and this Troupe reads up to ${FORMAT}: upgrade it`,
    );
  }
  return record;
}
