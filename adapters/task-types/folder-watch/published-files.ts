/** What a FolderWatch remembers of the files that it has published, through renames and absences. */
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { type FileState, fieldsOf, inodeIn } from './file-state.ts';
import { idOf, type Note, Notebook } from './notebook.ts';

const FORGET_AFTER_MS = 7 * 24 * 60 * 60 * 1000;
const MOST_ABSENT_REMEMBERED = 100_000;

/** A file whose contents are in the file store. */
export interface StoredFile {
  readonly path: string;
  readonly file: FileState;
  readonly uri: string;
}

export class PublishedFiles {
  readonly #notebook: Notebook;
  /** The note of each file in the last listing, by path. */
  #present = new Map<string, Note>();
  /** By id, oldest first. The wall clock could jump, and make us forget files that are only away. */
  readonly #absentSince = new Map<string, number>();

  constructor(context: Pick<WholeSourceRun, 'notes' | 'signal'>) {
    this.#notebook = new Notebook(context);
  }

  load(): Promise<void> {
    return this.#notebook.load();
  }

  /** Finds the file of each note: where it was, under a new name, or rewritten. */
  async match(listing: ReadonlyMap<string, FileState>): Promise<void> {
    this.#present = new Map();
    const strays = new Set<Note>();
    for (const note of this.#notebook.notes()) {
      const file = listing.get(note.path);
      if (file && !this.#present.has(note.path) && isOf(note, file)) this.#present.set(note.path, note);
      else strays.add(note);
    }
    await this.#followRenames(strays, listing);
    // Of two notes for one path, that of the file which was there last.
    for (const wasAbsent of [false, true])
      for (const note of strays) {
        if (this.#absentSince.has(idOf(note)) !== wasAbsent) continue;
        if (!listing.has(note.path) || this.#present.has(note.path)) continue;
        this.#present.set(note.path, note);
        strays.delete(note);
      }
    for (const note of this.#present.values()) this.#absentSince.delete(idOf(note));
    for (const note of strays)
      if (!this.#absentSince.has(idOf(note))) this.#absentSince.set(idOf(note), performance.now());
    // A share that is not mounted looks like an empty folder, for any length of time.
    if (listing.size > 0) await this.#forgetAbsent();
  }

  isUpToDate(path: string, { state }: FileState): boolean {
    const note = this.#present.get(path);
    return note?.state === state && !note.pending;
  }

  /** Whether a crash has left it open if this file went out. */
  isInDoubt(path: string): boolean {
    return this.#present.get(path)?.pending === true;
  }

  /**
   * Gives each file's note, which is `pending` unless the file has gone out. After a crash it may be so again, with
   * the same key. They are stored first, so that a key is found again even if its file is renamed after a crash.
   */
  async begin(files: readonly StoredFile[]): Promise<Note[]> {
    const notes = files.map((file) => this.#noteOf(file));
    await this.#remember(notes.filter(({ path, key }) => this.#present.get(path)?.key !== key));
    return notes;
  }

  /** To be called once the pending ones have been published. */
  finish(notes: readonly Note[]): Promise<void> {
    return this.#remember(notes.map(({ pending: _, ...note }) => note));
  }

  #noteOf({ path, file: { state, born }, uri }: StoredFile): Note {
    const modified = `${fieldsOf(state).mtimeNs}`;
    const keyAt = (at: string): string => sha256(Buffer.from(JSON.stringify([at, modified, uri])));
    const earlier = this.#present.get(path);
    const known = earlier && earlier.key === keyAt(earlier.origin ?? path) ? earlier : undefined;
    const id = earlier ? idOf(earlier) : this.#notebook.has(path) ? `${path} ${state}` : path;
    return {
      path,
      state,
      born,
      key: known?.key ?? keyAt(path),
      ...(id !== path && { id }),
      ...(known?.origin !== undefined && { origin: known.origin }),
      ...((!known || known.pending) && { pending: true }),
    };
  }

  async #followRenames(strays: Set<Note>, listing: ReadonlyMap<string, FileState>): Promise<void> {
    if (strays.size === 0) return;
    const unknown = new Map<string, [string, FileState]>();
    for (const [path, file] of listing)
      if (!this.#present.has(path)) unknown.set(inodeIn(file.state), [path, file]);
    if (unknown.size === 0) return;
    const renamed = new Map<string, Note>();
    for (const note of strays) {
      const [path, file] = unknown.get(inodeIn(note.state)) ?? [];
      if (path === undefined || file === undefined || renamed.has(path) || !isOf(note, file)) continue;
      // It keeps its old state, so its content is compared before it counts as the same.
      renamed.set(path, { ...note, id: idOf(note), origin: note.origin ?? note.path, path });
      strays.delete(note);
    }
    await this.#remember([...renamed.values()]);
  }

  async #forgetAbsent(): Promise<void> {
    const ids: string[] = [];
    for (const [id, since] of this.#absentSince) {
      if (performance.now() - since <= FORGET_AFTER_MS && this.#absentSince.size <= MOST_ABSENT_REMEMBERED)
        break;
      ids.push(id);
      this.#absentSince.delete(id);
    }
    await this.#notebook.forget(ids);
  }

  async #remember(notes: readonly Note[]): Promise<void> {
    await this.#notebook.write(notes);
    for (const note of notes) this.#present.set(note.path, note);
  }
}

/** Whether this is the very inode that was noted, with the same size and modification time. */
function isOf({ state, born }: Note, file: FileState): boolean {
  if (state === file.state) return true;
  if (inodeIn(state) !== inodeIn(file.state)) return false;
  if (born !== undefined) return born === file.born;
  // An inode that was made after the noted one last changed is another.
  return BigInt(file.born) <= fieldsOf(state).ctimeNs;
}
