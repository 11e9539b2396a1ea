/**
 * Stores a FolderWatch's notes, many to a page. A page is never changed: a note on a later one replaces that of the
 * same id, and pages that have grown thin are copied together.
 */
import { randomUUID } from 'node:crypto';
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { stamped, unstamped } from '../context.ts';

/** Version 1 has a single note, under its id. */
const VERSION = 2;
export const PAGE_NOTES = 256;
const MOST_THIN_PAGES = 32;

export interface Note {
  /** It stays the same through a rename. Default: `path`. */
  readonly id?: string;
  readonly path: string;
  /** The path that `key` was made from. Default: `path`. */
  readonly origin?: string;
  readonly state: string;
  readonly born?: string;
  /** Its path, modification time and content. A file with the same key is the same file. */
  readonly key: string;
  /** Its value may not have been stored. */
  readonly pending?: true;
}

interface StoredPage {
  /** Random, so that an agent which has lost the task overwrites nothing. */
  readonly name: string;
  readonly number: number;
  readonly notes: readonly Note[];
}

interface Page extends Omit<StoredPage, 'notes'> {
  readonly written: number;
  /** How many of its notes still count. */
  current: number;
}

export function idOf({ id, path }: Note): string {
  return id ?? path;
}

function pageIn(stored: unknown): StoredPage | undefined {
  const item = unstamped<StoredPage & Note>(stored, VERSION);
  if (item.notes !== undefined) return item as StoredPage;
  return item.path === undefined ? undefined : { name: idOf(item as Note), number: 0, notes: [item as Note] };
}

export class Notebook {
  readonly #context: Pick<WholeSourceRun, 'notes' | 'signal'>;
  /** By id. */
  readonly #entries = new Map<string, { readonly note: Note; readonly page: Page }>();
  readonly #pages = new Set<Page>();
  #lastNumber = 0;

  constructor(context: Pick<WholeSourceRun, 'notes' | 'signal'>) {
    this.#context = context;
  }

  async load(): Promise<void> {
    for await (const stored of this.#context.notes.all(this.#context.signal)) {
      const page = pageIn(stored);
      if (page) this.#enter(page);
    }
  }

  has(id: string): boolean {
    return this.#entries.has(id);
  }

  *notes(): Generator<Note> {
    for (const { note } of this.#entries.values()) yield note;
  }

  async write(notes: readonly Note[]): Promise<void> {
    if (notes.length === 0) return;
    await this.#append(notes);
    const thin = [...this.#pages].filter(({ current }) => current < PAGE_NOTES / 2);
    if (thin.length > MOST_THIN_PAGES) await this.#replace(thin);
  }

  async forget(ids: readonly string[]): Promise<void> {
    if (ids.length === 0) return;
    for (const id of ids) {
      const entry = this.#entries.get(id);
      if (entry) entry.page.current -= 1;
      this.#entries.delete(id);
    }
    // Any page with a note that no longer counts may hold an earlier one of these ids.
    await this.#replace([...this.#pages].filter(({ current, written }) => current < written));
  }

  async #append(notes: readonly Note[]): Promise<void> {
    for (let at = 0; at < notes.length; at += PAGE_NOTES) {
      const page = {
        name: randomUUID(),
        number: ++this.#lastNumber,
        notes: notes.slice(at, at + PAGE_NOTES),
      };
      await this.#context.notes.put(page.name, stamped(page, VERSION), this.#context.signal);
      this.#enter(page);
    }
  }

  /** What still counts is copied first, so a crash leaves it twice and never loses it. */
  async #replace(pages: readonly Page[]): Promise<void> {
    const leaving = new Set(pages);
    const kept: Note[] = [];
    if (pages.some(({ current }) => current > 0))
      for (const { note, page } of this.#entries.values()) if (leaving.has(page)) kept.push(note);
    await this.#append(kept);
    await this.#context.notes.deleteAll(
      pages.map(({ name }) => name),
      this.#context.signal,
    );
    for (const page of pages) this.#pages.delete(page);
  }

  #enter({ name, number, notes }: StoredPage): void {
    const page: Page = { name, number, written: notes.length, current: 0 };
    this.#pages.add(page);
    this.#lastNumber = Math.max(this.#lastNumber, number);
    for (const note of notes) {
      const earlier = this.#entries.get(idOf(note))?.page;
      if (earlier && earlier.number > number) continue;
      if (earlier) earlier.current -= 1;
      page.current += 1;
      this.#entries.set(idOf(note), { note, page });
    }
  }
}
