/** A file that a manifest names under `from`, or why it cannot be had. */
export type Companion = { readonly base64: string; readonly executable?: true } | { readonly error: string };

/** Only a manifest from a disk has these. */
export interface Beside {
  /** Where `./` starts: an absolute path. */
  readonly folder?: string;
  /** By `from` as it is written. They travel with the manifest, since the agent may not see its folder. */
  readonly companions?: Readonly<Record<string, Companion>>;
}
