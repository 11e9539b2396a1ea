/** Where below the sink's folder a value goes. */
import { extname } from 'node:path';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';

export const DRAFTS_PREFIX = '.troupe-';
const LONGEST_NAME_BYTES = 255;
/** Leaves room for an id. */
const LONGEST_STEM_BYTES = 160;
const LONGEST_EXTENSION = 16;
const DEEPEST = 32;

export interface SinkPath {
  readonly value: ValueRef;
  readonly folders: readonly string[];
  readonly name: string;
  /** For a file system that refuses `name`, as FAT does one with a colon. */
  readonly plainer?: string;
}

export async function destinationOf(
  value: ValueRef,
  { options, renderFor }: WholeStepRun,
): Promise<SinkPath> {
  if (options.fileName) {
    const path = await renderFor(options.fileName, value).catch((error: unknown) => {
      if (!(error instanceof Refused)) throw error;
      throw new Refused(`the option "fileName" fails for the value ${value.id}: ${messageOf(error)}`);
    });
    return exactly(path, value);
  }
  // A name that was altered could replace the file of another.
  if (options.onConflict === 'replace') return exactly(value.name || value.id, value);
  // One visible file that cannot pass for a flag.
  const last = (value.name?.split(/[/\\]/).at(-1) ?? '').replace(/\p{Cc}|^[.-]/gu, '_');
  const name = Buffer.byteLength(last) > LONGEST_NAME_BYTES ? shortened(last) : last || value.id;
  return { value, folders: [], name, plainer: shortened(name.replace(/[^\w .,+=@%()-]|[ .]$/gu, '_')) };
}

function exactly(path: string, value: ValueRef): SinkPath {
  const parts = path.split('/');
  const fault =
    parts.length > DEEPEST ? `it has more than ${DEEPEST} parts` : parts.map(faultOf).find(Boolean);
  if (fault) throw unwritable(value, path, fault);
  return { value, folders: parts.slice(0, -1), name: parts.at(-1) ?? '' };
}

function faultOf(part: string): string | undefined {
  if (part === '..') return 'a ".." could lead outside the folder';
  if (part === '' || part === '.')
    return 'it must be a path inside the folder, with no empty part and no "."';
  if (part.includes('\0')) return 'it holds a NUL character';
  if (part.startsWith(DRAFTS_PREFIX)) return `names that start with ${DRAFTS_PREFIX} are kept for drafts`;
  return Buffer.byteLength(part) > LONGEST_NAME_BYTES
    ? `a part has more than ${LONGEST_NAME_BYTES} bytes`
    : undefined;
}

export function unwritable({ id }: ValueRef, path: string, cause: string): Refused {
  return new Refused(`the value ${id} cannot be written as ${JSON.stringify(path.slice(0, 300))}: ${cause}`);
}

function shortened(name: string, suffix = ''): string {
  const extension = Buffer.byteLength(extname(name)) <= LONGEST_EXTENSION ? extname(name) : '';
  const stem = Buffer.from(name.slice(0, name.length - extension.length))
    .toString('utf8', 0, LONGEST_STEM_BYTES)
    .replace(/\uFFFD$/, '');
  return stem + suffix + extension;
}

/** The name for a value whose own is taken. */
export function uniqueName(name: string, { id }: ValueRef): string {
  return name === id ? id : shortened(name, `-${id}`);
}
