/** Lists that are too long for a record in NATS, as pages in the file store. */
import { Corrupt } from '../../../machines/kit/errors.ts';
import type {
  Inputs,
  PackedContents,
  Page,
  Parents,
  SnapshotContents,
  Value,
  ValueRef,
} from '../../../machines/pipelines/values/value.ts';
import { bytesOf, type Files } from '../../ports/files.ts';

/** A page is read whole. */
export const PAGE_CHARS = 2 ** 20;
/** Of the values that a set-aside snapshot or a request holds itself. */
const PACKED_CHARS = 4 * 2 ** 20;

export async function readPage<T>(files: Files, uri: string, signal?: AbortSignal): Promise<T[]> {
  return JSON.parse(new TextDecoder().decode(await bytesOf(files.read(uri, signal)))) as T[];
}

/** For a reader that can do without a page that is lost. */
export function unlessLost(error: unknown): never[] {
  if (error instanceof Corrupt) return [];
  throw error;
}

export async function writePages(
  files: Files,
  items: Iterable<unknown>,
): Promise<(Page & { chars: number })[]> {
  const pages: (Page & { chars: number })[] = [];
  let texts: string[] = [];
  let chars = 0;
  const turn = async (): Promise<void> => {
    const { uri } = await files.put([new TextEncoder().encode(`[${texts.join()}]`)]);
    pages.push({ uri, count: texts.length, chars });
    [texts, chars] = [[], 0];
  };
  for (const item of items) {
    const text = JSON.stringify(item);
    texts.push(text);
    chars += text.length;
    if (chars >= PAGE_CHARS) await turn();
  }
  if (texts.length > 0) await turn();
  return pages;
}

function* pairsOf<T>(byInput: Readonly<Record<string, readonly T[]>>): Generator<[string, T]> {
  for (const [input, items] of Object.entries(byInput)) for (const item of items) yield [input, item];
}

export function writeInputs(files: Files, inputs: Inputs): Promise<Page[]> {
  return writeByInput(files, pairsOf(inputs));
}

async function writeByInput(files: Files, pairs: Iterable<[string, unknown]>): Promise<Page[]> {
  return (await writePages(files, pairs)).map(({ uri, count }) => ({ uri, count }));
}

async function readByInput<T>(
  files: Files,
  first: Readonly<Record<string, readonly T[]>>,
  pages: readonly Page[],
  signal?: AbortSignal,
): Promise<Record<string, T[]>> {
  const byInput = new Map(Object.entries(first).map(([input, items]) => [input, [...items]]));
  for (const { uri } of pages) {
    for (const [input, item] of await readPage<[string, T]>(files, uri, signal)) {
      const items = byInput.get(input) ?? [];
      byInput.set(input, items);
      items.push(item);
    }
  }
  return Object.fromEntries(byInput);
}

export async function packed(files: Files, { inputs, window }: SnapshotContents): Promise<PackedContents> {
  const first = new Map(Object.keys(inputs).map((input) => [input, [] as ValueRef[]]));
  const rest: [string, ValueRef][] = [];
  let chars = 0;
  for (const [input, value] of pairsOf(inputs)) {
    if (chars <= PACKED_CHARS) chars += JSON.stringify(value).length;
    if (chars <= PACKED_CHARS) first.get(input)?.push(value);
    else rest.push([input, value]);
  }
  const more = await writeByInput(files, rest);
  return { inputs: Object.fromEntries(first), ...(window && { window }), ...(more.length > 0 && { more }) };
}

export async function unpacked(
  files: Files,
  { inputs, window, more }: PackedContents,
  signal?: AbortSignal,
): Promise<SnapshotContents> {
  return {
    inputs: more ? await readByInput(files, inputs, more, signal) : inputs,
    ...(window && { window }),
  };
}

export async function* refsInContents(
  files: Files,
  { inputs, more = [] }: PackedContents,
): AsyncGenerator<ValueRef> {
  yield* Object.values(inputs).flat();
  for (const { uri } of more)
    for (const [, value] of await readPage<[string, ValueRef]>(files, uri).catch(unlessLost)) yield value;
}

export function writeParents(files: Files, parents: Parents): Promise<Page[]> {
  return writeByInput(files, pairsOf(parents));
}

export async function parentIds(
  files: Files,
  { inputs, parents }: Pick<Value, 'inputs' | 'parents'>,
  signal?: AbortSignal,
): Promise<Parents> {
  return parents ? readByInput(files, inputs, parents, signal) : inputs;
}
