/**
 * What may stand at a key, and the three walks that it guides: each document is expanded to long forms,
 * the project is verified after each merge, and at the end it is settled into the types of the model.
 */
import { hint, quote } from '../../../shared/suggest.ts';
import {
  type Item,
  type ItemValue,
  isList,
  isMap,
  itemAt,
  mapFields,
  refuse,
  shown,
  textOf,
} from './item.ts';
import type { ProjectLoading } from './loading.ts';

export interface ItemShape {
  /** Ends "this must be". */
  readonly wanted: string;
  /** Turns a short form into the long one, in which it is merged. Passes anything else on. */
  readonly long?: (item: Item, loading: ProjectLoading) => Item;
  /** Applied last, when what is inside has been settled. */
  readonly finish?: (item: Item, loading: ProjectLoading) => Item;
  readonly nullable?: boolean;
  /** Zero, false or empty differs from unset. */
  readonly kept?: boolean;
  /** An override takes its place instead of merging with it. */
  readonly replaced?: (base: Item, override: Item) => boolean;

  /** As a scalar. */
  readonly accepts?: (item: Item) => boolean;
  readonly read?: (item: Item, loading: ProjectLoading) => ItemValue;

  /** As a list. Of two items with one `identity`, the later holds, in the place of the earlier. */
  readonly items?: ItemShape;
  readonly identity?: (item: Item) => string;
  readonly unique?: boolean;
  /** An override's items are the list, each merged over the earlier one that agrees with it in this key. */
  readonly mergedBy?: string;

  /** As a map of fixed keys, and any that start with `x-`. */
  readonly fields?: ReadonlyMap<string, ItemShape>;
  readonly required?: readonly string[];

  /** As a map of the user's own keys. */
  readonly each?: ItemShape;
  /** Those keys become parts of names on the engine. */
  readonly named?: boolean;
}

export const anything: ItemShape = {
  wanted: 'anything',
  nullable: true,
  kept: true,
  accepts: () => true,
  get items() {
    return anything;
  },
  get each() {
    return anything;
  },
};

export const shapeAt = (shape: ItemShape, key: string): ItemShape =>
  shape.fields?.get(key) ?? shape.each ?? anything;

export function distinct(
  { identity }: ItemShape,
  items: readonly Item[],
  loading: ProjectLoading,
): readonly Item[] {
  if (!identity) return items;
  const last = new Map<string, Item>();
  for (const item of items) {
    const key = identity(item);
    loading.spend(item.at, 0, key.length);
    last.set(key, item);
  }
  return [...last.values()];
}

export function expand(shape: ItemShape, written: Item, loading: ProjectLoading): Item {
  if (shape === anything) return written;
  const { long, items } = shape;
  const item = (long && loading.attempt(() => long(written, loading))) ?? written;
  if (isMap(item.value)) return mapFields(item, (field, key) => expand(shapeAt(shape, key), field, loading));
  if (!isList(item.value) || !items) return item;
  const expanded = item.value.map((each) => expand(items, each, loading));
  return { at: item.at, value: distinct(shape, expanded, loading) };
}

export function verify(shape: ItemShape, item: Item, loading: ProjectLoading): void {
  const { at, value } = item;
  loading.spend(at, 1, typeof value === 'string' ? value.length : 0);
  if (shape === anything) return;
  if (isMap(value) && (shape.fields || shape.each)) return verifyMap(shape, item, value, loading);
  if (isList(value) && shape.items) {
    const seen = new Set<ItemValue>();
    for (const each of value) {
      verify(shape.items, each, loading);
      if (shape.unique && seen.has(each.value))
        loading.report('error', each.at, 'this stands twice in the list');
      seen.add(each.value);
    }
    return;
  }
  if (value === null ? shape.nullable : typeof value !== 'object' && shape.accepts?.(item)) return;
  const quotable = typeof value !== 'object' && shape.accepts?.({ at, value: textOf(item) });
  const advice = value === null ? ', but is empty' : quotable ? '; put it in quotes' : '';
  loading.report('error', at, `this must be ${shape.wanted}${advice}`);
}

function verifyMap(
  shape: ItemShape,
  item: Item,
  fields: ReadonlyMap<string, Item>,
  loading: ProjectLoading,
): void {
  for (const [key, field] of fields) {
    loading.spend(field.at, 0, key.length);
    if (shape.fields && !shape.fields.has(key) && !key.startsWith('x-')) {
      const keys = [...shape.fields.keys()].filter((known) => !known.startsWith('x-'));
      const misplaced = !item.at.parent && (itemAt(field, 'image') ?? itemAt(field, 'build'));
      const advice = misplaced ? '; a service belongs under "services"' : hint(key, keys);
      loading.report('error', field.at, `Compose has no key ${quote(key)} here${advice}`);
    } else if (shape.named && !/^[\w.-]+$/.test(key)) {
      loading.report(
        'error',
        field.at,
        `the name ${shown(field.at, key)} must be of letters, digits, ".", "_" and "-"`,
      );
    } else verify(shapeAt(shape, key), field, loading);
  }
  for (const key of shape.required ?? [])
    if (!fields.has(key)) loading.report('error', item.at, `this needs ${quote(key)}`);
}

export function settle(shape: ItemShape, item: Item, loading: ProjectLoading): Item {
  const { at } = item;
  loading.spend(at, 1, typeof item.value === 'string' ? item.value.length : 0);
  const settled = loading.attempt(() => {
    const inner = { at, value: settleInside(shape, item, loading) };
    return shape.finish ? shape.finish(inner, loading) : inner;
  });
  return settled ?? item;
}

function settleInside(shape: ItemShape, item: Item, loading: ProjectLoading): ItemValue {
  const { value } = item;
  if (isList(value)) return value.map((each) => settle(shape.items ?? anything, each, loading));
  if (!isMap(value)) return shape.read ? shape.read(item, loading) : value;
  return mapFields(item, (field, key) => {
    loading.spend(field.at, 0, key.length);
    if (shape.each) return settle(shape.each, field, loading);
    const known = shape.fields?.get(key);
    const settled = known && settle(known, field, loading);
    return settled && settled.value !== null && (known.kept || !isZero(settled.value)) ? settled : undefined;
  }).value;
}

const isZero = (value: ItemValue): boolean =>
  isMap(value) ? value.size === 0 : isList(value) ? value.length === 0 : !value;

/** For a conversion that gives nothing for what it cannot read. */
export const mustBe = (item: Item, wanted: string): never => refuse(item.at, `this must be ${wanted}`);
