import type { Privilege } from '../../machines/fleet/privileges.ts';
import type { FleetStamp } from '../../machines/pipelines/spec.ts';
import type { ManifestFile } from './manifests.ts';
import type { Secret } from './state.ts';

/** A fleet keeps files as they were applied, and wants one document of each. */
export interface FleetPart {
  readonly key: string;
  readonly fleet: FleetStamp;
  /** The hub has placed it here, so its `scheduling` has no more to say. */
  readonly isPlaced?: true | undefined;
  readonly refused?: readonly Privilege[];
}

/** One manifest file of a source: its bytes, why they cannot be had, or word that it is not there. */
export type SourceFile =
  | (ManifestFile & { readonly unchangedForMs?: number; readonly part?: FleetPart })
  | { readonly file: string; readonly error: string }
  | { readonly file: string; readonly absent: true };

export interface SourceContents {
  readonly files: readonly SourceFile[];
  /** Whether a file that is not listed has been removed. */
  readonly exhaustive: boolean;
  /** For one that is not listed all the same: why what it declared stays, if it does. */
  readonly keeps?: (file: string) => string | undefined;
  /** Tells the folder that was read from another at the same path, such as the mount point under it. */
  readonly folder?: string;
  /** All of the source's secrets. Absent means no news, and so does a name without a secret. */
  readonly secrets?: ReadonlyMap<string, Secret | undefined>;
  /** What is wrong with the source apart from its files. */
  readonly errors?: readonly string[];
  /** Called once these contents are stored and declared. */
  readonly taken?: () => void;
}

/** Somewhere that manifests come from, such as a folder or an HTTP API. */
export interface Source {
  /** An absolute path, or a URL without credentials. It is how the store knows the source. */
  readonly name: string;
  /** Its files may be read while half written, and it is near enough to be read before anything starts. */
  readonly local: boolean;
  /** Between two fetches when nothing tells of a change. */
  readonly pollMs: number;
  /** A rejection means no news. */
  fetch(signal: AbortSignal): Promise<SourceContents>;
  /** Whether a file of this name would be one of the source's. */
  covers(file: string): boolean;
  /** Calls `stirred` when something may have changed, until the returned function is called. */
  watch?(stirred: () => void): () => void;
}
