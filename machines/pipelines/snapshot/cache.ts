import type { Result } from '../task/ledger.ts';

/** Hashes of all that decides a run's result, apart from its inputs' contents, which are the entry's key. */
export interface Recipe {
  readonly image: string;
  readonly command: string;
  readonly environment: string;
}

export interface CacheEntry {
  readonly format: 1;
  readonly key: string;
  readonly recipe: Recipe;
  readonly result: Result;
}

/** What a look-up found. On a miss, `imageId` is the image that the run must use. */
export type Recalled =
  { readonly result: Result } | { readonly result?: undefined; readonly imageId: string };

/** Why an entry cannot be reused, or nothing if it can. */
export function missOf(entry: CacheEntry | undefined, recipe: Recipe): string | undefined {
  if (entry?.format !== 1) return 'no earlier run had these input contents';
  const parts = (['image', 'command', 'environment'] as const).filter(
    (part) => entry.recipe[part] !== recipe[part],
  );
  if (parts.length === 0) return undefined;
  return `the ${parts.join(' and the ')} differed from the earlier run on these inputs`;
}
