/** What a watcher with some pattern would take, for `troupe try`. */
import { join, resolve } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import type { Keys } from '../../../machines/pipelines/values/value.ts';
import { listFolder } from './listing.ts';
import { PathPattern } from './pattern.ts';

/** The keys of each file that it would take from the folder, by path, in the order of those. */
export async function takenFrom(folder: string, written: string): Promise<Map<string, Keys>> {
  const pattern = new PathPattern(written);
  const { wanted, unreadable } = await listFolder(folder, pattern, () => {});
  for (const [path, cause] of unreadable) throw new Refused(`cannot read ${join(folder, path)}: ${cause}`);
  const paths = [...wanted.keys()].sort(new Intl.Collator('en', { numeric: true }).compare);
  return new Map(paths.map((path) => [join(folder, path), pattern.keysOf(path)]));
}

/** The keys of a file, if the end of its path matches. */
export function keysOfFile(file: string, written: string): Keys | undefined {
  const pattern = new PathPattern(written);
  const parts = resolve(file).split('/').slice(1);
  const path = parts.map((_, at) => parts.slice(at).join('/')).findLast((end) => pattern.takes(end));
  return path === undefined ? undefined : pattern.keysOf(path);
}
