import type { Written } from '../../machines/desired/catalog.ts';
import type { Comparison } from '../../machines/desired/differences.ts';
import type { Explanation } from './control.ts';
import type { Manifest, ManifestFile, Problem } from './manifests.ts';
import type { Secret, SecretType } from './state.ts';

export interface Declared {
  readonly kind: Manifest['kind'];
  readonly name: string;
}

export interface ApplyOptions {
  /** Says what would change, and changes nothing. */
  readonly dryRun?: boolean;
  /** Allows a change to a pipeline that drops values. */
  readonly dropData?: boolean;
  /** Makes each warning an error. */
  readonly strict?: boolean;
  /** Says for each change what differs. */
  readonly diff?: boolean;
}

export interface Applied {
  /** False if any problem is an error. Nothing was changed then, and `changes` is empty. */
  readonly ok: boolean;
  readonly changes: readonly (Declared &
    Partial<Comparison> & { readonly change: 'created' | 'changed' | 'unchanged' })[];
  readonly problems: readonly Problem[];
}

export interface SourceError {
  readonly file: string;
  /** Begins with the line and the field, where there are any. */
  readonly message: string;
}

/**
 * What the commands may ask of the desired state. A change resolves once it is stored and its events are sent
 * to the agent. Bad requests reject with `Refused` or `NotFound`, a full disk with `Unavailable`.
 */
export interface DesiredControl {
  /** Resolves when the store is declared and every watched path has been read once. */
  loaded(signal: AbortSignal): Promise<void>;
  /** All or nothing. Give each `file` as an absolute path, so that a watched file is known as such. */
  apply(files: readonly ManifestFile[], options?: ApplyOptions): Promise<Applied>;
  /** Gives what was withdrawn; `NotFound` if nothing has this name. */
  delete(name: string): Promise<Declared[]>;
  /**
   * Withdraws everything. Secrets stay. `final` is for an agent about to exit: its sources are read no more,
   * and the next agent declares what they hold although they have not changed.
   */
  down(options?: { readonly final?: boolean }): Promise<Declared[]>;
  declared(): Declared[];
  errors(): SourceError[];
  manifests(): Written[];
  /** What is wrong in the file that declares this name, or each name. */
  why(name?: string): Explanation[];
  /** By application, a sentence for each named volume that another writes to as well. */
  sharedVolumes(): ReadonlyMap<string, readonly string[]>;

  setSecret(name: string, secret: Secret): Promise<void>;
  removeSecret(name: string, force?: boolean): Promise<void>;
  secrets(): Promise<{ readonly name: string; readonly type?: SecretType }[]>;
}
