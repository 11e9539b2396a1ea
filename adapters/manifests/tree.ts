/** A document with its aliases and merge keys spelled out. `offset` is where a node stands in the text. */
export type Tree = Leaf | ListNode | Mapping;

interface Written {
  readonly offset: number;
  /** Such as `!reset` or `tag:yaml.org,2002:str`. */
  readonly tag?: string;
}

export interface Leaf extends Written {
  readonly kind: 'leaf';
  /** As written, so that `1.10` and `0755` stay what they are. */
  readonly text: string;
  /** As YAML 1.2 reads it. */
  readonly value: string | number | boolean | null;
  /** In quotes or a block, which makes it text whatever it looks like. */
  readonly quoted: boolean;
}

export interface ListNode extends Written {
  readonly kind: 'list';
  readonly items: readonly Tree[];
}

export interface Mapping extends Written {
  readonly kind: 'mapping';
  readonly fields: ReadonlyMap<string, MappingField>;
}

export interface MappingField {
  readonly offset: number;
  readonly key: Leaf;
  readonly value: Tree;
  /** What `<<` would give the key if it were not written here. */
  readonly hidden?: Tree;
}

export type Path = readonly (string | number)[];

export const isNothing = (tree: Tree): boolean => tree.kind === 'leaf' && tree.value === null;

function step(tree: Tree, key: string | number): { offset: number; value: Tree } | undefined {
  if (tree.kind === 'mapping') return tree.fields.get(String(key));
  const item = tree.kind === 'list' && typeof key === 'number' ? tree.items[key] : undefined;
  return item && { offset: item.offset, value: item };
}

export function nodeAt(tree: Tree, path: Path): Tree | undefined {
  return path.reduce<Tree | undefined>((node, key) => node && step(node, key)?.value, tree);
}

export function textAt(tree: Tree, ...path: Path): string | undefined {
  const node = nodeAt(tree, path);
  return node?.kind === 'leaf' && node.value !== null ? node.text : undefined;
}

/** Where this field stands, or else the nearest one around it. */
export function offsetOf(tree: Tree, path: Path): number {
  let found = { offset: tree.offset, value: tree };
  for (const key of path) {
    const next = step(found.value, key);
    if (!next) break;
    found = next;
  }
  return found.offset;
}

export function plain(tree: Tree): unknown {
  if (tree.kind === 'leaf') return tree.value;
  if (tree.kind === 'list') return tree.items.map(plain);
  return Object.fromEntries([...tree.fields].map(([key, { value }]) => [key, plain(value)]));
}

/** Such as `spec.containers[0].image`. */
export function fieldName(path: Path): string {
  const parts = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
  return parts.join('').replace(/^\./, '');
}
