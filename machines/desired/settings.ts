import type { Backoff } from '../kit/backoff.ts';

export interface SourcesSettings {
  /** A burst of file events is read once. */
  readonly debounceMs: number;
  /** A file counts once it has read the same this far apart. */
  readonly settleMs: number;
  /** The same for a file that is gone, since editors and `git checkout` remove a file to replace it. */
  readonly removalMs: number;
  /** How long the start waits for the watched paths before it declares what is stored. */
  readonly catchUpMs: number;
  /** The longest wait for a source, the disk or a pipeline's answer. */
  readonly effectMs: number;
  /** Between asking whether a held change to a pipeline would still drop data. */
  readonly vetAgainMs: number;
  readonly retry: Backoff;
}

export const defaultSourcesSettings: SourcesSettings = {
  debounceMs: 50,
  settleMs: 400,
  removalMs: 1500,
  catchUpMs: 5000,
  effectMs: 60_000,
  vetAgainMs: 30_000,
  retry: { firstMs: 1000, longestMs: 60_000 },
};
