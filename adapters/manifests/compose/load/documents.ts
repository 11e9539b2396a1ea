/** From a file's text to its documents, with scalars read, variables replaced, and tags set aside. */
import { quote } from '../../../shared/suggest.ts';
import { lineFinder, parseDocuments, SyntaxFault } from '../../syntax.ts';
import type { Leaf, Mapping, Tree } from '../../tree.ts';
import { interpolate } from './interpolate.ts';
import { type FileScope, type Item, type ItemOrigin, isText, refuse } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { readScalar } from './scalars.ts';

const [RESET, OVERRIDE] = ['!reset', '!override'];

/** The keys that a document takes away from whatever it is merged over: wholly, or some below them. */
export type Resets = ReadonlyMap<string, Resets | 'all'>;

export interface ComposeDocument {
  readonly root: Item;
  readonly resets: Resets;
}

interface Parsed {
  readonly file: ItemOrigin['file'];
  readonly trees: readonly Mapping[];
}

export class DocumentReader {
  readonly #loading: ProjectLoading;
  readonly #parsed = new Map<string, Parsed>();

  constructor(loading: ProjectLoading) {
    this.#loading = loading;
  }

  read(path: string, scope: FileScope): ComposeDocument[] {
    const { file, trees } = this.#parse(path);
    return this.#loading.stage(() =>
      trees.map((tree) => {
        const resets = new Map<string, Resets | 'all'>();
        return { root: this.#item(tree, { file, scope, offset: tree.offset }, resets), resets };
      }),
    );
  }

  /** The last `name` of these files. It is read ahead of the rest, which may refer to it. */
  name(paths: readonly string[], scope: FileScope): Item | undefined {
    const names = paths.flatMap((path) => {
      const { file, trees } = this.#parse(path);
      return trees.flatMap(({ offset, fields }) => {
        const name = fields.get('name');
        if (name?.value.kind !== 'leaf' || name.value.text === '' || name.value.tag === RESET) return [];
        const at = { file, scope, offset: name.offset, key: 'name', parent: { file, scope, offset } };
        return [{ leaf: name.value, at }];
      });
    });
    const last = names.at(-1);
    return last && this.#leaf(last.leaf, last.at);
  }

  #parse(path: string): Parsed {
    const known = this.#parsed.get(path);
    if (known) return known;
    const text = this.#loading.text(path) ?? refuse({ file: path }, 'there is no such file');
    const position = lineFinder(text);
    const trees = [...parseDocuments(text, [RESET, OVERRIDE])].map((tree) => {
      if (!(tree instanceof SyntaxFault) && tree.kind === 'mapping') return tree;
      const message =
        tree instanceof SyntaxFault
          ? tree.message
          : 'a document must be a map, with a key such as "services"';
      return refuse({ file: path, ...position(tree.offset) }, message);
    });
    const parsed = { file: { path, position }, trees };
    this.#parsed.set(path, parsed);
    return parsed;
  }

  #item(tree: Tree, at: ItemOrigin, resets: Map<string, Resets | 'all'>): Item {
    this.#loading.spend(at, 1);
    if (tree.kind === 'leaf') return this.#loading.attempt(() => this.#leaf(tree, at)) ?? { at, value: null };
    const below = (key: string | number, offset: number): ItemOrigin => ({
      file: at.file,
      scope: at.scope,
      offset,
      parent: at,
      key,
    });
    if (tree.kind === 'list') {
      const value = tree.items.flatMap((item, index) =>
        item.tag === RESET ? [] : [this.#item(item, below(index, item.offset), new Map())],
      );
      return { at, value };
    }
    const fields = new Map<string, Item>();
    for (const [name, { offset, key, value, hidden }] of tree.fields) {
      const here = below(name, offset);
      this.#loading.spend(here, 0, name.length);
      if (!isText({ at, ...scalarOf(key) }))
        this.#loading.report('error', here, 'a key must be text; quote it');
      const inner = new Map<string, Resets | 'all'>();
      // A reset takes nothing from what `<<` brings.
      const left = value.tag === RESET ? hidden : value;
      if (left && left.tag !== RESET) fields.set(name, this.#item(left, here, inner));
      if (value.tag === RESET || value.tag === OVERRIDE) resets.set(name, 'all');
      else if (inner.size > 0) resets.set(name, inner);
    }
    return { at, value: fields };
  }

  #leaf(leaf: Leaf, at: ItemOrigin): Item {
    this.#loading.spend(at, 0, leaf.text.length);
    const scalar = scalarOf(leaf);
    const { value: template } = scalar;
    if (typeof template === 'number' && !Number.isFinite(template))
      refuse(at, 'this is no finite number; quote it');
    if (typeof template !== 'string' || !template.includes('$')) return { at, ...scalar };
    const result = interpolate(template, (name) => {
      const value = at.scope.variable(name);
      this.#loading.spend(at, 1, value?.length);
      return value;
    });
    if ('error' in result) return refuse(at, result.detail ?? result.error);
    for (const name of result.unset)
      this.#loading.report(
        'warning',
        at,
        `the variable ${quote(name)} is not set, so it stands for nothing`,
        `$${name}`,
      );
    return { at: { ...at, template }, value: result.text };
  }
}

/** Under a tag, even `!override 5` is text. */
function scalarOf({ quoted, tag, text, value }: Leaf): Omit<Item, 'at'> {
  return quoted || tag !== undefined ? { value } : readScalar(text);
}
