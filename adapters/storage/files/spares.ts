import { readdirSync, renameSync } from 'node:fs';
import type { StoreLayout } from './layout.ts';
import type { Staged } from './small-files.ts';

const MOST = 32;

/** The emptied workspaces of host runs. Renaming one costs far less than removing its folders and making them again. */
export class Spares {
  readonly #layout: StoreLayout;
  readonly #kept: { readonly path: string; readonly folders: readonly string[] }[] = [];

  constructor(layout: StoreLayout) {
    this.#layout = layout;
  }

  /** Takes a workspace that has nothing but `inputs` and `outputs`, if there is room for it. */
  keep(root: string, { folders }: Staged): boolean {
    if (this.#kept.length >= MOST || readdirSync(root).length !== 2) return false;
    const path = this.#layout.temporaryPath();
    renameSync(root, path);
    this.#kept.push({ path, folders: [...folders].map((folder) => folder.slice(root.length)) });
    return true;
  }

  /** Moves one to `root`, and tells what its inputs should still hold. */
  take(root: string): Staged | undefined {
    const spare = this.#kept.pop();
    if (spare === undefined) return undefined;
    renameSync(spare.path, root);
    return { folders: new Set(spare.folders.map((folder) => root + folder)), files: [] };
  }
}
