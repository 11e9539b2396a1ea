/** What a `Forward` task and the agent that it delivers to say to each other. docs/forward.md has the rules. */
import type { Payload } from '../../machines/pipelines/values/value.ts';
import type { Bytes } from './files.ts';

export const FORWARD_VERSION = 1;
/** What nginx lets through unless it is told otherwise. */
export const LARGEST_PARCEL_BYTES = 2 ** 20;
export const MOST_PARCEL_VALUES = 256;

export interface ParcelValue extends Payload {
  /** Of its payload, or of a folder's archive: all or a piece. None if the URI holds them. */
  readonly bytes: Uint8Array;
  /** Where a piece starts. */
  readonly offset?: number;
  /** The payload goes on after this piece. */
  readonly more?: boolean;
}

/** One request: some of a snapshot's values. With none, it only asks how far that snapshot has come. */
export interface Parcel {
  /** Names the sending task in one life of its pipeline. */
  readonly sender: string;
  readonly snapshot: number;
  /** A hash of the snapshot's values, which a retry keeps although it has another number. */
  readonly fingerprint: string;
  /** How many values the snapshot has. */
  readonly total: number;
  /** How many of them come before these. */
  readonly first: number;
  readonly values: readonly ParcelValue[];
  /** Set by the receiver, for a sender that has no token for this very output. */
  readonly isForDrop?: true;
}

export interface ParcelAnswer {
  /** How many of the snapshot's values are stored. */
  readonly have: number;
  /** How many bytes of the next one are. */
  readonly offset: number;
  /** Why the next one cannot be taken. */
  readonly refused?: string;
  /** It failed its checksum, and may do better a second time. */
  readonly damaged?: boolean;
}

/** Hands a request's body to the hub, over an enrolled device's own connection. */
export type HubUplink = (to: string, body: Uint8Array, signal: AbortSignal) => Promise<ParcelAnswer>;

/** A slot holds one unfinished payload: a piece of another `item` replaces it. */
export interface PartialKey {
  readonly slot: string;
  readonly item: string;
}

/** Payloads that arrive in pieces, kept across restarts. A full or failing disk rejects with `Unavailable`. */
export interface Partials {
  /** How many bytes are there. */
  held(key: PartialKey): Promise<number>;
  append(key: PartialKey, bytes: Uint8Array): Promise<void>;
  read(key: PartialKey): AsyncIterable<Uint8Array>;
  drop(key: PartialKey): Promise<void>;
  /** Removes those of other slots that have not grown for a while, to free the disk. */
  makeRoom(key: PartialKey): Promise<void>;
  /** Puts a whole payload into the file store. Rejects with `Corrupt` if it is not what the URI names. */
  store(uri: string, bytes: Bytes): Promise<void>;
}
