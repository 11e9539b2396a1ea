/** What `why` says of the files that a FolderWatch leaves alone. */
import { join } from 'node:path';
import { counted } from '../../../machines/pipelines/changes.ts';
import type { Omission } from '../../../machines/pipelines/task/diagnosis.ts';
import type { FolderListing } from './listing.ts';
import type { PathPattern } from './pattern.ts';

const EXAMPLES = 3;

export interface Watched {
  readonly folder: string;
  readonly pattern: PathPattern;
}

function reaches({ folder, pattern }: Watched, path: string, isFolder: boolean): boolean {
  if (`${folder}/`.startsWith(`${path}/`)) return true;
  if (!path.startsWith(join(folder, '/'))) return false;
  const below = path.slice(join(folder, '/').length);
  const names = below.split('/');
  const way = isFolder ? names : names.slice(0, -1);
  return (
    way.every((_, at) => pattern.enters(way.slice(0, at + 1).join('/'))) && (isFolder || pattern.takes(below))
  );
}

/** What another watcher takes is not passed over. Beside files that are taken, the rest is no sign of a fault. */
export function omissionsOf(
  { wanted, passedOver }: FolderListing,
  unreadable: ReadonlyMap<string, string>,
  folder: string,
  watchers: readonly Watched[],
): Omission[] {
  const omission = (
    kind: keyof typeof passedOver,
    noun: string,
    cause: string,
    advice?: string,
  ): Omission[] => {
    const paths = passedOver[kind].filter(
      (path) =>
        kind === 'links' || !watchers.some((other) => reaches(other, join(folder, path), kind === 'folders')),
    );
    if (paths.length === 0) return [];
    const examples = paths.slice(0, EXAMPLES).map((path) => JSON.stringify(path));
    const reason = `passes over ${counted(paths.length, noun)} ${cause}: ${examples.join(', ')}${paths.length > EXAMPLES ? ', …' : ''}`;
    return [{ reason, ...(advice && { advice }), routine: wanted.size > 0 }];
  };
  return [
    ...[...unreadable]
      .slice(0, EXAMPLES)
      .map(([path, cause]) => ({ reason: `cannot read ${JSON.stringify(path)}: ${cause}` })),
    ...omission('files', 'file', 'that its pattern does not match'),
    ...omission(
      'folders',
      'subfolder',
      'that its pattern does not reach',
      'the pattern "**/*" takes the files of every subfolder',
    ),
    ...omission('links', 'symbolic link', 'without following'),
  ];
}
