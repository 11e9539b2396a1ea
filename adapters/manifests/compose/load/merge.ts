/** Lays one file, or one service, over another. Both are in their long forms. */
import type { Resets } from './documents.ts';
import { type Item, isList, isMap, mapFields, textOf } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { anything, distinct, type ItemShape, shapeAt } from './shape.ts';

export function merge(shape: ItemShape, base: Item | undefined, over: Item, loading: ProjectLoading): Item {
  if (!base || shape.replaced?.(base, over)) return over;
  if (over.value === null) return base;
  if (isMap(base.value) && isMap(over.value)) {
    loading.spend(over.at, 1 + base.value.size + over.value.size);
    const fields = new Map(base.value);
    for (const [key, field] of over.value)
      fields.set(key, merge(shapeAt(shape, key), fields.get(key), field, loading));
    return { at: base.at, value: fields };
  }
  if (isList(base.value) && isList(over.value)) {
    loading.spend(over.at, 1 + base.value.length + over.value.length);
    const { mergedBy, items = anything } = shape;
    if (mergedBy) {
      const earlier = new Map(base.value.map((item) => [textOf(item, mergedBy), item]));
      const value = over.value.map((item) =>
        merge(items, earlier.get(textOf(item, mergedBy)), item, loading),
      );
      return { at: over.at, value };
    }
    const present = new Set(shape.identity ? [] : base.value.map((item) => fingerprint(item, loading)));
    const added = over.value.filter((item) => present.size === 0 || !present.has(fingerprint(item, loading)));
    return { at: base.at, value: distinct(shape, [...base.value, ...added], loading) };
  }
  if (shape === anything && (isMap(base.value) || isList(base.value)))
    loading.report(
      'error',
      over.at,
      `only a ${isMap(base.value) ? 'map' : 'list'} can be merged into the one it overrides`,
    );
  return over;
}

function fingerprint({ at, value }: Item, loading: ProjectLoading): string {
  loading.spend(at, 1, typeof value === 'string' ? value.length : 0);
  if (isList(value)) return `[${value.map((item) => fingerprint(item, loading)).join()}]`;
  if (!isMap(value)) return JSON.stringify(value);
  const fields = [...value].map(
    ([key, field]) => fingerprint({ at, value: key }, loading) + fingerprint(field, loading),
  );
  return `{${fields.sort().join()}}`;
}

export function resetsOf(resets: Resets, section: string, name: string): Resets | 'all' | undefined {
  const inner = resets.get(section);
  return typeof inner === 'object' ? inner.get(name) : inner;
}

/** What `!reset` and `!override` leave of the base. */
export function without(base: Item, resets: Resets | 'all' | undefined): Item {
  if (typeof resets !== 'object' || resets.size === 0 || !isMap(base.value)) return base;
  return mapFields(base, (field, key) =>
    resets.get(key) === 'all' ? undefined : without(field, resets.get(key)),
  );
}
