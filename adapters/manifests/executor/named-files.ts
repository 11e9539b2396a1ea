import { decode } from '../decode.ts';
import { parseDocuments, SyntaxFault } from '../syntax.ts';
import { nodeAt, type Tree, textAt } from '../tree.ts';

function itemsAt(tree: Tree, ...path: string[]): readonly Tree[] {
  const list = nodeAt(tree, path);
  return list?.kind === 'list' ? list.items : [];
}

/** What executors have under `files[].from`, whether or not the rest of their manifest is valid. */
export function namedFiles(bytes: Uint8Array): string[] {
  const decoded = decode(bytes);
  if ('message' in decoded) return [];
  const files = [...parseDocuments(decoded.text)]
    .flatMap((tree) =>
      tree instanceof SyntaxFault ? [] : [tree, ...itemsAt(tree), ...itemsAt(tree, 'items')],
    )
    .flatMap((document) => [
      ...itemsAt(document, 'spec', 'container', 'files'),
      ...itemsAt(document, 'spec', 'tasks').flatMap((task) => itemsAt(task, 'executor', 'files')),
    ]);
  return [...new Set(files.flatMap((file) => textAt(file, 'from')?.trim() || []))];
}
