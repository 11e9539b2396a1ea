import { type FSWatcher, watch } from 'node:fs';

/** The kernel's watches are shared by all of a user's programs. Folders beyond these are only polled. */
const MOST_WATCHED = 1000;

/** Tells of changes in the folders of the last look. Events only make us quicker, so losing some is no failure. */
export class FolderEvents {
  readonly #listener: () => void;
  readonly #watchers = new Map<string, FSWatcher>();
  #entered = new Set<string>();

  constructor(listener: () => void) {
    this.#listener = listener;
  }

  readonly enter = (folder: string): void => {
    this.#entered.add(folder);
    if (this.#watchers.has(folder) || this.#watchers.size >= MOST_WATCHED) return;
    try {
      this.#watchers.set(folder, watch(folder, this.#listener).on('error', this.#listener));
    } catch {}
  };

  /** Stops watching the folders that have not been entered since the last call. */
  prune(): void {
    for (const [folder, watcher] of this.#watchers) {
      if (this.#entered.has(folder)) continue;
      watcher.close();
      this.#watchers.delete(folder);
    }
    this.#entered = new Set();
  }

  close(): void {
    this.#entered.clear();
    this.prune();
  }
}
