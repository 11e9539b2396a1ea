import { accessSync, constants, createReadStream, readFileSync, statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import type { Upload } from '../../../actors/ports/control.ts';
import {
  describeProblem,
  MANIFEST_LIMIT_BYTES,
  type ManifestFile,
  type Problem,
} from '../../../actors/ports/manifests.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { note } from '../terminal/output.ts';

const IS_FOLDER = 'it is a folder; name the files in it';

function unreadable(path: string, cause: unknown): Refused {
  if ((cause as NodeJS.ErrnoException).code === 'EISDIR')
    return new Refused(`cannot read ${path}: ${IS_FOLDER}`);
  const reason =
    getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? messageOf(cause);
  return new Refused(`cannot read ${path}: ${reason}`, { cause });
}

/** Opens the file only when it is read. `-` is stdin. */
async function* bytesOf(path: string): AsyncIterable<Buffer> {
  try {
    yield* (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>;
  } catch (cause) {
    throw unreadable(path, cause);
  }
}

/** Stops one byte past the limit, so that the caller can tell. */
export async function readUpTo(path: string, limitBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bytesOf(path)) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > limitBytes) break;
  }
  return Buffer.concat(chunks).subarray(0, limitBytes + 1);
}

export async function readManifests(
  paths: readonly string[],
  nameOf: (path: string) => string = resolve,
): Promise<ManifestFile[]> {
  const files: ManifestFile[] = [];
  for (const path of paths)
    files.push({
      file: path === '-' ? 'stdin' : nameOf(path),
      ...(path !== '-' && { folder: dirname(resolve(path)) }),
      bytes: await readUpTo(path, MANIFEST_LIMIT_BYTES),
    });
  return files;
}

/** Tells the user of each, and answers whether any is an error. */
export function reportProblems(problems: readonly Problem[]): boolean {
  for (const problem of problems) note(`${problem.severity}: ${describeProblem(problem)}`);
  return problems.some(({ severity }) => severity === 'error');
}

export interface FileUpload extends Upload {
  readonly size?: number;
  /** For a plain file: reads it whole. */
  readonly contents?: () => Uint8Array;
}

function contentsOf(path: string): Uint8Array {
  try {
    return readFileSync(path);
  } catch (cause) {
    throw unreadable(path, cause);
  }
}

/** Checks every file first, so that a mistyped name does not leave half of them pushed. */
export async function uploadsOf(paths: readonly string[]): Promise<FileUpload[]> {
  if (paths.indexOf('-') !== paths.lastIndexOf('-')) throw new Refused('stdin ("-") can be read only once');
  return Promise.all(
    paths.map(async (path) => {
      if (path === '-') return { bytes: bytesOf(path) };
      try {
        accessSync(path, constants.R_OK);
        const stats = statSync(path);
        if (stats.isDirectory()) throw new Error(IS_FOLDER);
        return {
          bytes: bytesOf(path),
          name: basename(path),
          size: stats.size,
          ...(stats.isFile() && { contents: () => contentsOf(path) }),
        };
      } catch (cause) {
        throw unreadable(path, cause);
      }
    }),
  );
}
