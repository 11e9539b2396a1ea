/** The keys of a fleet. Each pair is derived from a secret, and only public halves are called keys. */
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Records } from './state.ts';

export interface Signer {
  readonly key: string;
  sign(text: string): string;
}

export interface FleetCipher {
  /** Text that nobody can guess. */
  random(): string;
  signer(secret: string): Signer;
  /** False also for a key or a signature that is malformed. */
  verifies(key: string, text: string, signature: string): boolean;
  sealingKey(secret: string): string;
  /** Only the holder of the secret behind `key` can unseal it, under the same label. Equal arguments give equal text. */
  seal(ownSecret: string, key: string, label: string, bytes: Uint8Array): string;
  unseal(secret: string, label: string, sealed: string): Uint8Array;
}

/** The key that this state folder obeys, and the newest state that it knows that key to have signed. */
export interface SeenState {
  readonly key: string;
  readonly serial: number;
}

/** What one state folder holds of one fleet's keys. */
export interface Keyring {
  readonly cipher: FleetCipher;
  /** Where the secret is or would be, for messages. */
  readonly place: string;
  secret(): Promise<string | undefined>;
  /** Makes one, unless somebody was quicker. */
  create(): Promise<string>;
  /** By fleet. */
  readonly seen: Records<SeenState>;
}

/** How a device reaches the NATS of its hub. */
export interface DeviceAccess {
  readonly urls: readonly string[];
  readonly jwt: string;
  readonly tls?: { readonly ca?: string; readonly name?: string };
}

/** What `fleet enrol` writes: all that a device needs, and nothing that is another's. */
export interface Invitation extends DeviceAccess {
  readonly format: number;
  readonly fleet: string;
  readonly device: string;
  readonly labels?: Labels;
  /** The fleet's public key. */
  readonly key: string;
  readonly secret: string;
}

export const INVITATION_FORMAT = 1;

/** The users that NATS knows for a fleet's devices. */
export interface DeviceAccounts {
  /** `addresses` replace those at which the server thinks that it is reached. */
  admit(
    device: string,
    secret: string,
    addresses: readonly string[],
    signal?: AbortSignal,
  ): Promise<{ user: string; access: DeviceAccess }>;
  /** Resolves once the server shuts out exactly these. */
  revoke(users: readonly string[], signal?: AbortSignal): Promise<void>;
}
