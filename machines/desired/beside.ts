/** A file that a manifest names under `from`, or why it cannot be had. */
export type Companion = { readonly base64: string; readonly executable?: true } | { readonly error: string };

/** Compose's own flags. */
export interface ComposeChoice {
  readonly projectName?: string;
  readonly profiles?: readonly string[];
  readonly envFiles?: readonly string[];
}

/** With the companions, all that it takes to read a Compose project again elsewhere. */
export interface ComposeSetting extends ComposeChoice {
  /** Absolute paths. The first is the manifest itself. */
  readonly files: readonly string[];
  /** Its folder was named and not the file, so an override file counts. */
  readonly discovered?: boolean;
  /** It goes to other machines, so small files that it mounts go with it. */
  readonly travels?: boolean;
  /** Those of the caller's variables that it uses. */
  readonly variables: Readonly<Record<string, string>>;
}

/** Only a manifest from a disk has these. */
export interface Beside {
  /** Where `./` starts: an absolute path. */
  readonly folder?: string;
  /** By `from` as it is written. They travel with the manifest, since the agent may not see its folder. */
  readonly companions?: Readonly<Record<string, Companion>>;
  /** The paths that it mounts, none of which is a manifest. */
  readonly mounted?: readonly string[];
  readonly project?: ComposeSetting;
}
