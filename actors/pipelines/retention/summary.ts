/** What is summed up of a run of values, so that they need not be read again. */
import { type RankRanges, widen } from '../../../machines/pipelines/values/origins.ts';
import { hashOf, sieveOf, termsOf } from '../../../machines/pipelines/values/sieve.ts';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import type { Files } from '../../ports/files.ts';
import type { Placed } from '../../ports/links.ts';
import { parentIds } from '../task/pages.ts';

export interface Outline {
  readonly count: number;
  /** The sum of their sizes. */
  readonly bytes: number;
  /** Absent if a list of parents could not be read. */
  readonly parents?: RankRanges;
  /** Of their names and keys. */
  readonly sieve: string;
}

/** The parts are stored apart, since only the sweep needs the larger. */
export interface Summary {
  readonly outline: Outline;
  readonly payloads: readonly string[];
}

/** What a value keeps in the file store. */
export function storedUrisOf({ uri, parents = [] }: Value): string[] {
  const pages = parents.map((page) => page.uri);
  return uri.startsWith('data:') ? pages : [uri, ...pages];
}

export async function summaryOf(
  files: Files,
  values: AsyncIterable<Placed<Value>>,
  signal: AbortSignal,
): Promise<Summary & { readonly last?: Value }> {
  const payloads = new Set<string>();
  const terms = new Set<number>();
  let parents: RankRanges | undefined = {};
  let [count, bytes] = [0, 0];
  let last: Value | undefined;
  for await (const { entry } of values) {
    count += 1;
    bytes += entry.size;
    for (const uri of storedUrisOf(entry)) payloads.add(uri);
    for (const term of termsOf(entry)) terms.add(hashOf(term));
    try {
      // The results of one run share their pages.
      const isNew = entry.parents && JSON.stringify(entry.parents) !== JSON.stringify(last?.parents);
      const inputs = parents && isNew ? await parentIds(files, entry, signal) : entry.inputs;
      if (parents) for (const ids of Object.values(inputs)) for (const id of ids) widen(parents, id);
    } catch {
      signal.throwIfAborted();
      parents = undefined;
    }
    last = entry;
  }
  return { outline: { count, bytes, parents, sieve: sieveOf(terms) }, payloads: [...payloads], last };
}
