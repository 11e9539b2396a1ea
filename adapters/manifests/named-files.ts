import { decode } from './decode.ts';
import { parseDocuments, SyntaxFault } from './syntax.ts';
import { nodeAt, type Tree, textAt } from './tree.ts';

function itemsAt(tree: Tree, ...path: string[]): readonly Tree[] {
  const list = nodeAt(tree, path);
  return list?.kind === 'list' ? list.items : [];
}

function documentsIn(bytes: Uint8Array): Tree[] {
  const decoded = decode(bytes);
  if ('message' in decoded) return [];
  return [...parseDocuments(decoded.text)].flatMap((tree) =>
    tree instanceof SyntaxFault ? [] : [tree, ...itemsAt(tree), ...itemsAt(tree, 'items')],
  );
}

/** The files that a manifest reads, and the paths that it mounts, whether or not the rest of it is valid. */
export function namedFiles(bytes: Uint8Array): { read: string[]; mounted: string[] } {
  const owners = documentsIn(bytes)
    .flatMap((document) => [
      ...itemsAt(document, 'spec', 'containers'),
      ...itemsAt(document, 'spec', 'execs'),
      nodeAt(document, ['spec', 'container']),
      ...itemsAt(document, 'spec', 'tasks').map((task) => nodeAt(task, ['executor'])),
    ])
    .filter((owner) => owner !== undefined);
  const distinct = (texts: readonly (string | undefined)[]): string[] => [
    ...new Set(texts.flatMap((text) => text?.trim() || [])),
  ];
  const read = owners.flatMap((owner) => [
    ...itemsAt(owner, 'files').map((file) => textAt(file, 'from')),
    textAt(owner, 'envFile'),
    ...itemsAt(owner, 'envFile').map((file) => textAt(file)),
  ]);
  const mounted = owners.flatMap((owner) => [
    ...itemsAt(owner, 'volumes').map((volume) => textAt(volume)?.split(':')[0]),
    ...itemsAt(owner, 'mount').map((mount) => textAt(mount, 'source')),
  ]);
  return { read: distinct(read), mounted: distinct(mounted).filter((source) => /^[./]/.test(source)) };
}
