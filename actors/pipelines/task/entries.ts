/**
 * A ledger as an entry of its journal. What can grow is stored apart and by change: the policy's rows and, where
 * slots and snapshots have many values, their records. The newest changes ride in the entry, and the earlier ones lie
 * in pages that it names. A page never changes, so the append that names it is still all that commits.
 */
import { Corrupt } from '../../../machines/kit/errors.ts';
import { memberIn } from '../../../machines/pipelines/policies/held/held.ts';
import {
  changesBetween,
  type RowChange,
  type Rows,
  rowAt,
  rowCount,
  rowsUnder,
  withChange,
  withoutRow,
  withRow,
} from '../../../machines/pipelines/policies/held/rows.ts';
import type { PipelineSettings } from '../../../machines/pipelines/settings.ts';
import { failure } from '../../../machines/pipelines/snapshot/failures.ts';
import {
  emptyLedger,
  FORMAT_WITH_PAGES,
  type Ledger,
  type OpenSnapshot,
} from '../../../machines/pipelines/task/ledger.ts';
import type { Inputs, PackedContents, Page, ValueRef } from '../../../machines/pipelines/values/value.ts';
import type { Files } from '../../ports/files.ts';
import type { TaskStore } from '../../ports/links.ts';
import {
  PAGE_CHARS,
  readPage,
  refsInContents,
  unlessLost,
  unpacked,
  writeInputs,
  writePages,
} from './pages.ts';

/** More small pages than this are put together. */
const MOST_SMALL_PAGES = 32;
/** What the key of a value's record begins with. */
const RECORD = '#';

type RowPage = Page & { readonly chars: number };

/** With `more`, its values are there, and `inputs` has only their inputs' names. */
type StoredSnapshot = OpenSnapshot & Pick<PackedContents, 'more'>;

type Entry = Omit<Ledger, 'open'> & {
  readonly open: readonly StoredSnapshot[];
  readonly apart?: { readonly pages: readonly RowPage[]; readonly changes: readonly RowChange[] };
};

interface EntryDeps {
  readonly files: Files;
  readonly settings: PipelineSettings;
}

interface Tables {
  readonly rows: Rows;
  readonly records: Rows;
}

/** What an entry stores, and what its pages alone add up to. */
interface Stored extends Tables {
  readonly pages: readonly RowPage[];
  readonly paged: Tables;
}

const LACKING = { outcome: failure('some of its values are lost'), partial: true } as const;
const EMPTY: Tables = { rows: undefined, records: undefined };
const NOTHING_STORED: Stored = { ...EMPTY, pages: [], paged: EMPTY };

const stored = new WeakMap<Ledger, Stored>();
const entries = new WeakMap<Ledger, Promise<Entry>>();
const pagedInputs = new WeakMap<Inputs, readonly Page[]>();

async function withPages({ files }: EntryDeps, open: OpenSnapshot): Promise<StoredSnapshot> {
  const { inputs } = open;
  const more = pagedInputs.get(inputs) ?? (await writeInputs(files, inputs));
  pagedInputs.set(inputs, more);
  return { ...open, inputs: mapValues(inputs, () => []), more };
}

/** A large snapshot that shares few values with others has pages of its own, which are written once. */
function hasOwnPages({ settings }: EntryDeps, { inputs, fresh }: OpenSnapshot): boolean {
  if (4 * fresh <= settings.entryRecords) return false;
  return 2 * fresh > Object.values(inputs).reduce((sum, { length }) => sum + length, 0);
}

async function withoutPages(
  files: Files,
  { more, ...open }: StoredSnapshot,
  onLoss: (error: Corrupt) => void,
  signal?: AbortSignal,
): Promise<OpenSnapshot> {
  if (more === undefined) return open;
  try {
    const { inputs } = await unpacked(files, { inputs: open.inputs, more }, signal);
    pagedInputs.set(inputs, more);
    return { ...open, inputs };
  } catch (error) {
    if (!(error instanceof Corrupt)) throw error;
    onLoss(error);
    return open.outcome ? open : { ...open, ...LACKING };
  }
}

function listedIn({ slots, open }: Ledger): ValueRef[] {
  const slotted = Object.values(slots).flatMap((held) => held.map(({ value }) => value));
  return [...slotted, ...open.flatMap(({ inputs }) => Object.values(inputs).flat())];
}

function mapValues<T, R>(record: Readonly<Record<string, T>>, change: (each: T) => R): Record<string, R> {
  return Object.fromEntries(Object.entries(record).map(([name, each]) => [name, change(each)]));
}

/** A value for which `change` gives nothing is left out. */
function withValues(ledger: Ledger, change: (value: ValueRef) => ValueRef | undefined): Ledger {
  return {
    ...ledger,
    slots: mapValues(ledger.slots, (slot) =>
      slot.flatMap(({ value, fresh }) =>
        [change(value) ?? []].flat().map((each) => ({ value: each, fresh })),
      ),
    ),
    open: ledger.open.map((open) => {
      const inputs = mapValues(open.inputs, (values) =>
        values.map(change).filter((value) => value !== undefined),
      );
      const isWhole = Object.entries(inputs).every(
        ([name, { length }]) => length === open.inputs[name]?.length,
      );
      return {
        ...open,
        inputs,
        ...(!isWhole && !open.outcome && LACKING),
      };
    }),
  };
}

function recordsOf(values: readonly ValueRef[], before: Rows): Rows {
  const missing = new Map(values.map((value) => [value.id, value]));
  let records = before;
  for (const [key, { id }] of rowsUnder<ValueRef>(before, RECORD))
    if (!missing.delete(id)) records = withoutRow(records, key);
  for (const [id, value] of missing) records = withRow(records, [RECORD, id].join(''), value);
  return records;
}

function* changesOf(before: Tables, after: Tables): Generator<RowChange> {
  yield* changesBetween(before.rows, after.rows);
  yield* changesBetween(before.records, after.records);
}

/** Nothing if there are too many for an entry. */
function fewChanges(before: Tables, after: Tables, most: number): RowChange[] | undefined {
  const changes: RowChange[] = [];
  for (const change of changesOf(before, after)) if (changes.push(change) > most) return undefined;
  return changes;
}

async function withFewPages(files: Files, pages: readonly RowPage[]): Promise<readonly RowPage[]> {
  const start = pages.findLastIndex(({ chars }) => chars >= PAGE_CHARS) + 1;
  if (pages.length - start <= MOST_SMALL_PAGES) return pages;
  const merged = pages.slice(0, start);
  let changes: RowChange[] = [];
  let chars = 0;
  for (const page of pages.slice(start)) {
    changes = changes.concat(await readPage<RowChange>(files, page.uri));
    chars += page.chars;
    if (chars < 4 * PAGE_CHARS && page !== pages.at(-1)) continue;
    merged.push(...(await writePages(files, changes)));
    [changes, chars] = [[], 0];
  }
  return merged;
}

/** Pages are written afresh once most of them is outdated, so what is stored follows what is held. */
async function storeApart(
  deps: EntryDeps,
  before: Stored,
  now: Tables,
): Promise<Stored & { changes: RowChange[] }> {
  const { files, settings } = deps;
  const paged = before.pages.reduce((sum, { count }) => sum + count, 0);
  const base = paged > 2 * (rowCount(now.rows) + rowCount(now.records)) ? NOTHING_STORED : before;
  const changes = fewChanges(base.paged, now, settings.entryChanges);
  if (changes !== undefined) return { ...base, ...now, changes };
  try {
    const pages = await withFewPages(files, [
      ...base.pages,
      ...(await writePages(files, changesOf(base.paged, now))),
    ]);
    return { ...now, pages, paged: now, changes: [] };
  } catch (error) {
    // All that a lost page held is still in memory.
    if (!(error instanceof Corrupt) || base === NOTHING_STORED) throw error;
    return storeApart(deps, NOTHING_STORED, now);
  }
}

async function encoded(
  deps: EntryDeps,
  { key, inbox, outputs }: TaskStore,
  ledger: Ledger,
  previous: Ledger,
): Promise<Entry> {
  const logs = [{ key, reached: () => inbox.reached() }, ...outputs.values()];
  const reached = Object.fromEntries(logs.map((log) => [log.key, log.reached()]));
  const open: StoredSnapshot[] = [];
  for (const each of ledger.open) open.push(hasOwnPages(deps, each) ? await withPages(deps, each) : each);
  const format = open.some(({ more }) => more) ? FORMAT_WITH_PAGES : ledger.format;
  const entry = Object.assign({}, ledger, { format, open, reached });
  const before = stored.get(previous) ?? NOTHING_STORED;
  const listed = listedIn(entry);
  const records = listed.length > deps.settings.entryRecords ? recordsOf(listed, before.records) : undefined;
  if (ledger.held === undefined && records === undefined) return entry;
  const { changes, ...apart } = await storeApart(deps, before, { rows: ledger.held?.rows, records });
  stored.set(ledger, apart);
  return {
    ...(records ? withValues(entry, ({ id }) => ({ id }) as ValueRef) : entry),
    format: FORMAT_WITH_PAGES,
    held: ledger.held && { ...ledger.held, rows: undefined },
    apart: { pages: apart.pages, changes },
  };
}

/** It is the same each time, since an append may be repeated. */
export function entryOf(
  deps: EntryDeps,
  store: TaskStore,
  ledger: Ledger,
  previous: Ledger,
): Promise<Ledger> {
  const entry = entries.get(ledger) ?? encoded(deps, store, ledger, previous);
  entries.set(ledger, entry);
  entry.catch(() => entries.delete(ledger));
  return entry;
}

function changed(tables: Tables, changes: readonly RowChange[]): Tables {
  let { rows, records } = tables;
  for (const change of changes) {
    if (change[0].startsWith(RECORD)) records = withChange(records, change);
    else rows = withChange(rows, change);
  }
  return { rows, records };
}

/** The ledger that an entry stands for. Without one of its pages it is what the others hold, admitted afresh. */
export async function wholeLedger(
  files: Files,
  entry: Entry,
  signal?: AbortSignal,
): Promise<{ ledger: Ledger; lostPage?: string }> {
  const found = await withAllRows(files, entry, signal);
  let { lostPage } = found;
  const open: OpenSnapshot[] = [];
  for (const each of found.ledger.open)
    open.push(await withoutPages(files, each, ({ message }) => (lostPage = message), signal));
  const ledger = { ...found.ledger, format: emptyLedger.format, open };
  const apart = stored.get(found.ledger);
  if (apart) stored.set(ledger, apart);
  return { ledger, lostPage };
}

async function withAllRows(
  files: Files,
  entry: Entry,
  signal?: AbortSignal,
): Promise<{ ledger: Ledger; lostPage?: string }> {
  const { apart, ...outline } = entry;
  if (apart === undefined) return { ledger: entry };
  let paged = EMPTY;
  let lostPage: string | undefined;
  for (const { uri } of apart.pages) {
    try {
      paged = changed(paged, await readPage<RowChange>(files, uri, signal));
    } catch (error) {
      if (!(error instanceof Corrupt)) throw error;
      lostPage = error.message;
    }
  }
  const { rows, records } = changed(paged, apart.changes);
  const ledger = {
    ...withValues(outline, (value) =>
      isOutlined(value) ? rowAt<ValueRef>(records, RECORD + value.id) : value,
    ),
    held: outline.held && { ...outline.held, rows, ...(lostPage !== undefined && { shape: 'lost' }) },
  };
  if (lostPage === undefined) stored.set(ledger, { rows, records, pages: apart.pages, paged });
  return { ledger, lostPage };
}

function isOutlined(value: Partial<ValueRef>): boolean {
  return value.uri === undefined;
}

/** The pages that an entry names, or that were written for a live ledger. */
export function pagesOf(ledger: Entry): readonly Page[] {
  const own = ledger.open.flatMap(({ inputs, more }) => more ?? pagedInputs.get(inputs) ?? []);
  return [...own, ...(ledger.apart?.pages ?? stored.get(ledger)?.pages ?? [])];
}

/** Every value that a live ledger or an entry holds, without building its rows. */
export async function* refsInLedger(files: Files, ledger: Entry): AsyncGenerator<ValueRef> {
  yield* listedIn(ledger).filter((value) => !isOutlined(value));
  for (const { more } of ledger.open) if (more) yield* refsInContents(files, { inputs: {}, more });
  const seen = new Set<string>();
  function* refsIn(changes: Iterable<RowChange>, skipped?: Set<string>): Generator<ValueRef> {
    for (const [key, row] of changes) {
      const ref = key.startsWith(RECORD) ? (row as ValueRef | undefined) : memberIn(key, row)?.value;
      if (ref && !skipped?.has(key)) yield ref;
      if (row === undefined) skipped?.add(key);
    }
  }
  yield* refsIn(rowsUnder(ledger.held?.rows, ''));
  // Newest first, so that what has been removed is known before it is met.
  yield* refsIn(ledger.apart?.changes.toReversed() ?? [], seen);
  for (const { uri } of ledger.apart?.pages.toReversed() ?? [])
    yield* refsIn((await readPage<RowChange>(files, uri).catch(unlessLost)).reverse(), seen);
}
