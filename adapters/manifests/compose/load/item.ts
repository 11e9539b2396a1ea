/** A value of a project that remembers, through merging and normalising, where it was written. */
import type { SourcePosition } from '../../../../actors/ports/manifests.ts';
import { quote } from '../../../shared/suggest.ts';
import { fieldName, type Path } from '../../tree.ts';

export type VariableLookup = (name: string) => string | undefined;

/** What a file's relative paths and variables mean. `include` and `extends` change it. */
export interface FileScope {
  readonly folder: string;
  readonly variable: VariableLookup;
}

export interface ItemOrigin {
  readonly file: { readonly path: string; readonly position: (offset: number) => SourcePosition };
  readonly scope: FileScope;
  readonly offset: number;
  readonly parent?: ItemOrigin;
  readonly key?: string | number;
  /** The text before its variables were replaced, if it had any. */
  readonly template?: string;
}

export type ItemValue = null | string | number | boolean | readonly Item[] | ReadonlyMap<string, Item>;

export interface Item {
  readonly at: ItemOrigin;
  readonly value: ItemValue;
  /** How Compose spells an unquoted date, fraction or huge number where it wants text. */
  readonly printed?: string;
}

export type FilePlace = SourcePosition & { readonly file: string };

export class LoadFault extends Error {
  readonly place: FilePlace;

  constructor(at: ItemOrigin | FilePlace, message: string) {
    super(message);
    this.place = placeOf(at);
  }
}

export function refuse(at: ItemOrigin | FilePlace, message: string): never {
  throw new LoadFault(at, message);
}

export function placeOf(at: ItemOrigin | FilePlace): FilePlace {
  if (!('scope' in at)) return at;
  const path: (string | number)[] = [];
  for (let step: ItemOrigin | undefined = at; step?.key !== undefined; step = step.parent)
    path.unshift(step.key);
  const place = { file: at.file.path, ...at.file.position(at.offset) };
  return path.length > 0 ? { ...place, field: fieldName(path) } : place;
}

/** Text for a message, which never shows what a variable holds. */
export const shown = (at: ItemOrigin, text: string): string => quote(at.template ?? text);

export const isList = (value: ItemValue | undefined): value is readonly Item[] => Array.isArray(value);
export const isMap = (value: ItemValue | undefined): value is ReadonlyMap<string, Item> =>
  value instanceof Map;
/** A date is held as its text, but is none. */
export const isText = (item: Item): item is Item & { readonly value: string } =>
  typeof item.value === 'string' && item.printed === undefined;

export function itemAt(item: Item | undefined, ...path: Path): Item | undefined {
  return path.reduce<Item | undefined>((found, key) => {
    if (isMap(found?.value)) return found.value.get(String(key));
    return isList(found?.value) && typeof key === 'number' ? found.value[key] : undefined;
  }, item);
}

/** A scalar as text. Anything else is empty. */
export function textOf(item: Item | undefined, ...path: Path): string {
  const found = itemAt(item, ...path);
  return found === undefined || typeof found.value === 'object' ? '' : (found.printed ?? String(found.value));
}

export function listOf(item: Item | undefined, ...path: Path): readonly Item[] {
  const value = itemAt(item, ...path)?.value;
  return isList(value) ? value : [];
}

const NO_FIELDS: ReadonlyMap<string, Item> = new Map();

export function fieldsOf(item: Item | undefined, ...path: Path): ReadonlyMap<string, Item> {
  const value = itemAt(item, ...path)?.value;
  return isMap(value) ? value : NO_FIELDS;
}

type Changes = Readonly<Record<string, Item | string | number | boolean | undefined>>;

/** A copy of a map with some fields set, or removed by `undefined`. Bare values take the map's place. */
export function withFields({ at, value }: Item, changes: Changes): Item {
  const fields = new Map(isMap(value) ? value : []);
  for (const [key, change] of Object.entries(changes)) {
    if (change === undefined) fields.delete(key);
    else fields.set(key, typeof change === 'object' ? change : { at, value: change });
  }
  return { at, value: fields };
}

export const mapAt = (at: ItemOrigin, fields: Changes): Item => withFields({ at, value: null }, fields);

export function withDefaults(item: Item, defaults: Changes): Item {
  const missing = Object.entries(defaults).filter(([key]) => !itemAt(item, key));
  return missing.length > 0 ? withFields(item, Object.fromEntries(missing)) : item;
}

/** A copy of a map with each value changed, or removed by `undefined`. */
export function mapFields(item: Item, change: (field: Item, key: string) => Item | undefined): Item {
  const fields = new Map<string, Item>();
  for (const [key, field] of fieldsOf(item)) {
    const changed = change(field, key);
    if (changed) fields.set(key, changed);
  }
  return { at: item.at, value: fields };
}

export function dataOf({ value }: Item): unknown {
  if (isList(value)) return value.map(dataOf);
  return isMap(value) ? Object.fromEntries([...value].map(([key, field]) => [key, dataOf(field)])) : value;
}
