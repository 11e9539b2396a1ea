/** What a FolderWatch remembers of the files that it has published, through renames and absences. */
import type { BigIntStats } from 'node:fs';
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { stamped, unstamped } from '../context.ts';

const FORGET_AFTER_MS = 7 * 24 * 60 * 60 * 1000;
const MOST_ABSENT_REMEMBERED = 100_000;

interface Note {
  /** Where it is stored. It stays the same, so that a rename is one write. Default: `path`. */
  readonly id?: string;
  readonly path: string;
  /** The path that `key` was made from. Default: `path`. */
  readonly origin?: string;
  /** Changes whenever the file may have, and so says when to read it again. */
  readonly state: string;
  /** When its inode was made, which tells it from a later one of the same number. */
  readonly born?: string;
  /** Its path, modification time and content. A file with the same key is the same file. */
  readonly key: string;
  /** Its value may not have been stored. */
  readonly pending?: true;
}

export function stateOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `${ino}/${size}/${mtimeNs}/${ctimeNs}`;
}

export class PublishedFiles {
  readonly #context: Pick<WholeSourceRun, 'notes' | 'signal'>;
  /** By id. */
  readonly #notes = new Map<string, Note>();
  /** The note of each file in the last listing, by path. */
  #present = new Map<string, Note>();
  /** By id, oldest first. The wall clock could jump, and make us forget files that are only away. */
  readonly #absentSince = new Map<string, number>();

  constructor(context: Pick<WholeSourceRun, 'notes' | 'signal'>) {
    this.#context = context;
  }

  async load(): Promise<void> {
    for await (const stored of this.#context.notes.all(this.#context.signal)) {
      const note = unstamped<Note>(stored);
      if (note.path !== undefined) this.#notes.set(note.id ?? note.path, note as Note);
    }
  }

  /** Finds the file of each note: where it was, under a new name, or rewritten. */
  async match(listing: ReadonlyMap<string, BigIntStats>): Promise<void> {
    this.#present = new Map();
    const strays = new Set<Note>();
    for (const note of this.#notes.values()) {
      const stats = listing.get(note.path);
      if (stats && !this.#present.has(note.path) && isOf(note, stats)) this.#present.set(note.path, note);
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

  isUpToDate(path: string, stats: BigIntStats): boolean {
    const note = this.#present.get(path);
    return note?.state === stateOf(stats) && !note.pending;
  }

  /** Calls `publish` unless this file has gone out. After a crash it may do so again, with the same key. */
  async once(
    path: string,
    stats: BigIntStats,
    uri: string,
    publish: (key: string) => Promise<unknown>,
  ): Promise<void> {
    const keyAt = (at: string): string => sha256(Buffer.from(JSON.stringify([at, `${stats.mtimeNs}`, uri])));
    const earlier = this.#present.get(path);
    const known = earlier?.key === keyAt(earlier?.origin ?? path) ? earlier : undefined;
    const key = known?.key ?? keyAt(path);
    const state = stateOf(stats);
    const id = earlier ? idOf(earlier) : this.#notes.has(path) ? `${path} ${state}` : path;
    const note: Note = {
      ...(id !== path && { id }),
      path,
      origin: known?.origin,
      state,
      born: `${stats.birthtimeNs}`,
      key,
    };
    // Noted first, so that the key is found again even if the file is renamed after a crash.
    if (!known) await this.#remember({ ...note, pending: true });
    if (!known || known.pending) await publish(key);
    await this.#remember(note);
  }

  async #followRenames(strays: Set<Note>, listing: ReadonlyMap<string, BigIntStats>): Promise<void> {
    const unknown = new Map<string, [string, BigIntStats]>();
    for (const [path, stats] of listing)
      if (!this.#present.has(path)) unknown.set(inodeIn(stateOf(stats)), [path, stats]);
    if (unknown.size === 0) return;
    for (const note of strays) {
      const [path, stats] = unknown.get(inodeIn(note.state)) ?? [];
      if (path === undefined || stats === undefined || this.#present.has(path) || !isOf(note, stats))
        continue;
      // It keeps its old state, so its content is compared before it counts as the same.
      await this.#remember({ ...note, id: idOf(note), origin: note.origin ?? note.path, path });
      strays.delete(note);
    }
  }

  async #forgetAbsent(): Promise<void> {
    for (const [id, since] of this.#absentSince) {
      if (performance.now() - since <= FORGET_AFTER_MS && this.#absentSince.size <= MOST_ABSENT_REMEMBERED)
        return;
      await this.#context.notes.delete(id, this.#context.signal);
      this.#notes.delete(id);
      this.#absentSince.delete(id);
    }
  }

  async #remember(note: Note): Promise<void> {
    await this.#context.notes.put(idOf(note), stamped(note), this.#context.signal);
    this.#notes.set(idOf(note), note);
    this.#present.set(note.path, note);
  }
}

function idOf({ id, path }: Note): string {
  return id ?? path;
}

/** The part of a state that a rename leaves alone. */
function inodeIn(state: string): string {
  return state.slice(0, state.lastIndexOf('/'));
}

/** Whether this is the very inode that was noted, with the same size and modification time. */
function isOf({ state, born }: Note, stats: BigIntStats): boolean {
  const now = stateOf(stats);
  if (state === now) return true;
  if (inodeIn(state) !== inodeIn(now)) return false;
  if (born !== undefined) return born === `${stats.birthtimeNs}`;
  // An inode that was made after the noted one last changed is another.
  return stats.birthtimeNs <= BigInt(state.slice(state.lastIndexOf('/') + 1));
}
