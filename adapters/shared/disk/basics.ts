import { chmodSync, closeSync, fchmodSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { chmod, type FileHandle, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { DiskFull, Unavailable } from '../../../machines/kit/errors.ts';

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && codes.includes(codeOf(error) ?? '');
}

/** For `catch`: gives `undefined` for these codes, and throws anything else again. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  };
}

/** A failed system call is the disk's fault and not the work's. Any other error stays as it is. */
export function asOutage(error: unknown, folder: string): unknown {
  if (!(error instanceof Error && 'syscall' in error)) return error;
  if (hasCode(error, 'ENOSPC', 'EDQUOT'))
    return new DiskFull(`the disk that holds ${folder} is full`, { cause: error });
  return new Unavailable(`cannot use ${folder}: ${error.message}`, { cause: error });
}

/** Like `mkdir -p`, and gives the first folder that it made. Node's own reports a full or read-only disk as ENOENT. */
export async function makeFolders(path: string, mode?: number): Promise<string | undefined> {
  try {
    return await mkdir(path, { recursive: true, mode });
  } catch (error) {
    if (!hasCode(error, 'ENOENT') || dirname(path) === path) throw error;
    const first = await makeFolders(dirname(path), mode);
    await mkdir(path, mode);
    return first ?? path;
  }
}

/** Makes files and folders with exactly the modes asked for, whatever the umask. */
export class Maker {
  readonly #umask = currentUmask();

  async folder(path: string, mode: number): Promise<void> {
    await mkdir(path, mode);
    if (mode & this.#umask) await chmod(path, mode);
  }

  folderNow(path: string, mode: number): void {
    mkdirSync(path, mode);
    if (mode & this.#umask) chmodSync(path, mode);
  }

  /** Makes a small new file that anyone may read, without flushing it. */
  readOnlyNow(path: string, bytes: Uint8Array): void {
    const descriptor = openSync(path, 'wx', 0o444);
    try {
      if (0o444 & this.#umask) fchmodSync(descriptor, 0o444);
      writeFileSync(descriptor, bytes);
    } finally {
      closeSync(descriptor);
    }
  }

  /** Makes a new file, lets `fill` write it, and closes it. */
  async file<T>(
    path: string,
    mode: number,
    flush: boolean,
    fill: (file: FileHandle) => Promise<T>,
  ): Promise<T> {
    const file = await open(path, 'wx', mode);
    try {
      if (mode & this.#umask) await file.chmod(mode).catch(ignoring('EPERM', 'ENOTSUP'));
      const result = await fill(file);
      if (flush) await file.sync();
      return result;
    } finally {
      await file.close();
    }
  }
}

/** `process.umask()` clears the mask for a moment to read it. Where it cannot be known, assume the worst. */
function currentUmask(): number {
  try {
    return Number.parseInt(
      /^Umask:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'latin1'))?.[1] ?? '777',
      8,
    );
  } catch {
    return 0o777;
  }
}
