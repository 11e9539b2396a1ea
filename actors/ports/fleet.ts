import type { Lease, Signed, SignedState, UnsignedState } from '../../machines/fleet/records.ts';
import type { DeviceRecord } from '../../machines/fleet/reports.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { Bytes, Files } from './files.ts';

/** What a key holds. The revision of a key that holds nothing is 0. */
export interface Revisioned<T> {
  readonly revision: number;
  readonly item: T | undefined;
}

/** JSON documents by any text as key, each up to 32 MiB. Calls reject with `Unavailable` during an outage. */
export interface Bucket<T> {
  get(key: string, signal?: AbortSignal): Promise<Revisioned<T>>;
  /** Stores it only if the key still has this revision, and answers whether it did. */
  swap(key: string, revision: number, item: T, signal?: AbortSignal): Promise<boolean>;
  put(key: string, item: T, signal?: AbortSignal): Promise<void>;
  delete(key: string, signal?: AbortSignal): Promise<void>;
  /** In the order of writing, from after a revision on. `storedAt` is by the server's clock. */
  all(
    signal?: AbortSignal,
    after?: number,
  ): AsyncIterable<{ readonly item: T; readonly revision: number; readonly storedAt: string }>;
  /** Calls `listener` whenever the key may have changed, which includes after every outage. */
  watch(key: string, listener: () => void): () => void;
}

/** Streams of bytes by name. An object is whole or absent, and one name always stands for the same bytes. */
export interface Objects {
  /**
   * Stores it, or if it is there only marks it as stored just now. Rides out a short outage, for which it may ask
   * for the bytes again.
   */
  put(name: string, bytes: () => Bytes, signal?: AbortSignal): Promise<void>;
  /** Fails with `Corrupt` if it is absent, incomplete or altered. */
  read(name: string, signal?: AbortSignal): AsyncIterable<Uint8Array>;
  /**
   * Removes the objects that `needed` does not name, apart from those last stored less than `graceMs`
   * before the sweep began or during it. Removes nothing if `needed` fails.
   */
  sweep(
    needed: AsyncIterable<string>,
    graceMs: number,
    signal?: AbortSignal,
  ): Promise<{ removed: number; freedBytes: number }>;
}

/** What the agents of one fleet share, beside the links of its pipelines. */
export interface FleetStore {
  readonly name: string;
  readonly desired: Bucket<SignedState | UnsignedState>;
  /** What the desired state names. It shares that one's keys. */
  readonly files: Bucket<string>;
  readonly devices: Bucket<DeviceRecord>;
  readonly leases: Bucket<Lease>;
  readonly objects: Objects;
  /** One device's end, or without a name the operators'. */
  line(device?: string): FleetLine;
}

/** A file store that can take in what another one has read out. */
export interface PayloadCache extends Files {
  /** Stores what `read` gave for this URI. Rejects with `Corrupt`, and keeps nothing, if the checksum is wrong. */
  receive(uri: string, bytes: Bytes): Promise<void>;
}

/** The other end is not connected, or has not answered in time. Our own connection seems sound. */
export class NoAnswer extends Unavailable {}

export interface LineRequest {
  readonly verb: string;
  readonly bytes?: Uint8Array;
  readonly [field: string]: unknown;
}

/**
 * Requests between the devices of a fleet and those who operate it, as JSON of up to 1 MiB. `device` names the one
 * that a request is for or from. An answer rejects as the function that made it did.
 */
export interface FleetLine {
  ask<Answer>(device: string, request: LineRequest, withinMs: number, signal?: AbortSignal): Promise<Answer>;
  isConnected(): boolean;
  /** Answers until the returned function is called. */
  serve(answer: (device: string, request: LineRequest) => Promise<unknown>): () => void;
  /** Says that there is something new to ask for. It may be lost. */
  nudge(device: string): void;
  /** Calls `listener` at each nudge, and whenever one may have been lost. */
  onNudge(listener: (isReconnected: boolean) => void): () => void;
}

/** How a device tells a command of its fleet's from any other. */
export interface DeviceGuard {
  /** Of the desired state that it has. */
  revision(): number;
  /** Gives what was signed, or throws. */
  verify<Body extends { readonly fleet: string }>(signed: Signed): Body;
}

/** How an operator reaches one device with commands. */
export interface DeviceChannel {
  ask<Answer>(request: LineRequest, withinMs: number, signal?: AbortSignal): Promise<Answer>;
  /** Of the desired state now. */
  revision(signal?: AbortSignal): Promise<number>;
  sign(body: { readonly fleet: string }): Signed;
}

/** Totals over the life of a task's data. */
export interface TaskStatistics {
  readonly inputs: readonly {
    readonly name: string;
    readonly received: number;
    readonly inProgress: number;
    readonly processed: number;
  }[];
  readonly outputs: readonly { readonly name: string; readonly published: number }[];
  readonly waiting: number;
  readonly inProgress: number;
  readonly succeeded: number;
  readonly failed: number;
}

/** Koalja's pipeline agent, as one task's agent sees it. A call to a service that was not named does nothing. */
export interface TaskRegistry {
  register(signal: AbortSignal): Promise<void>;
  publish(statistics: TaskStatistics, signal: AbortSignal): Promise<void>;
}
