import type { DesiredState, DeviceRecord, FleetEntry, Lease } from '../../machines/fleet/records.ts';
import type { Applied, ApplyOptions, Declared } from './desired.ts';
import type { Bytes, Files } from './files.ts';
import type { ManifestFile } from './manifests.ts';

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
  /** `storedAt` is by the server's clock. */
  all(signal?: AbortSignal): AsyncIterable<{ readonly item: T; readonly storedAt: string }>;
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
  readonly desired: Bucket<DesiredState>;
  readonly devices: Bucket<DeviceRecord>;
  readonly leases: Bucket<Lease>;
  readonly objects: Objects;
}

/** A file store that can take in what another one has read out. */
export interface PayloadCache extends Files {
  /** Stores what `read` gave for this URI. Rejects with `Corrupt`, and keeps nothing, if the checksum is wrong. */
  receive(uri: string, bytes: Bytes): Promise<void>;
}

export interface DeviceStatus extends Omit<DeviceRecord, 'format' | 'heartbeatMs'> {
  readonly lastSeen: string;
  /** False once it has missed three reports. */
  readonly online: boolean;
}

export interface FleetStatus {
  readonly fleet: string;
  readonly revision: number;
  readonly declared: readonly Pick<FleetEntry, 'kind' | 'name' | 'revision' | 'stopped'>[];
  readonly devices: readonly DeviceStatus[];
}

interface OfFleet {
  readonly fleet: string;
}

type Call<Request, Result> = (request: OfFleet & Request, signal?: AbortSignal) => Promise<Result>;

/** A change resolves once it is stored. Each device follows when it hears of it. */
export interface FleetControl {
  readonly fleetApply: Call<
    ApplyOptions & { readonly files: readonly ManifestFile[] },
    Applied & { readonly revision: number }
  >;
  readonly fleetDelete: Call<
    { readonly name: string; readonly purge?: boolean },
    { deleted: Declared[]; purged: boolean }
  >;
  readonly fleetStatus: Call<object, FleetStatus>;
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
