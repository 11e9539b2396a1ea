import { resolve } from 'node:path';
import { type Item, refuse, shown, textOf } from './item.ts';
import type { ProjectLoading } from './loading.ts';

/** The path of a file that `include` or `extends` names, which must exist. */
export function namedFile(item: Item, loading: ProjectLoading): string {
  const written = textOf(item);
  if (/^([a-z]+:\/\/|git@)/.test(written)) refuse(item.at, 'only local files can be read; download this one');
  const path = resolve(item.at.scope.folder, written);
  if (loading.text(path) === undefined) refuse(item.at, `there is no file ${shown(item.at, written)}`);
  return path;
}
