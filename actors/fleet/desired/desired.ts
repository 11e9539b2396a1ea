import { isUnderWay } from '../../../machines/fleet/assignment.ts';
import { packManifest } from '../../../machines/fleet/files.ts';
import {
  checked,
  type DesiredState,
  emptyState,
  SIGNED_FORMAT,
  type SignedState,
  type UnsignedState,
  withOrders,
} from '../../../machines/fleet/records.ts';
import type { FleetStore, Revisioned } from '../../ports/fleet.ts';
import type { Keyring } from '../../ports/fleet-keys.ts';
import { commonSecret, Untrusted, verified } from '../signatures.ts';
import { checkSerial, otherKey, Trust } from '../trust.ts';
import { FleetFiles } from './files.ts';

const KEY = 'state';
export const fileKey = (name: string): string => `file/${name}`;

export interface ReadState extends Revisioned<DesiredState> {
  /** As it is stored, unless nobody has signed it yet. */
  readonly signed?: SignedState;
}

export interface DesiredOptions {
  readonly store: FleetStore;
  readonly keyring: Keyring;
  readonly sha256: (text: string) => string;
  readonly trustedKey?: string | undefined;
  /** For a command, which keeps no key that it merely sees. */
  readonly isPassing?: boolean;
}

/** The files that devices may need, and the lists of earlier versions. */
export function filesNamedIn({ entries, rollouts, histories }: DesiredState): string[] {
  const candidates = rollouts.filter(isUnderWay).map(({ candidate }) => candidate);
  return [...[...entries, ...candidates].map(({ file }) => file), ...Object.values(histories)];
}

/** A fleet's desired state, and the newest version of it that this agent has read. */
export class Desired {
  readonly store: FleetStore;
  readonly keyring: Keyring;
  readonly trust: Trust;
  readonly files: FleetFiles;
  readonly #isPassing: boolean;
  #known?: DesiredState;
  #verified?: { readonly signed: SignedState; readonly state: DesiredState };
  #commonKey?: string;
  readonly #listeners = new Set<() => void>();

  constructor({ store, keyring, sha256, trustedKey, isPassing = false }: DesiredOptions) {
    this.store = store;
    this.keyring = keyring;
    this.trust = new Trust(store.name, keyring, trustedKey);
    this.files = new FleetFiles(
      async (name, signal) => (await store.files.get(fileKey(name), signal)).item,
      sha256,
    );
    this.#isPassing = isPassing;
  }

  get known(): DesiredState | undefined {
    return this.#known;
  }

  /** The public half of `commonSecret`. */
  get commonKey(): string {
    return (this.#commonKey ??= this.keyring.cipher.signer(commonSecret(this.store.name)).key);
  }

  /** Rejects with `Untrusted` for anything but the newest that the fleet's key is known to have signed. */
  async read(signal?: AbortSignal): Promise<ReadState> {
    const seen = await this.trust.seen();
    const { revision, item: stored } = await this.readUnchecked(signal);
    if (stored === undefined) return { revision, item: undefined };
    if ('files' in stored) {
      if (seen) throw new Untrusted('the desired state is not signed, although the fleet has a key');
      return { revision, item: this.#adopt(this.#converted(stored)) };
    }
    if (seen && stored.key !== seen.key) throw otherKey(String(stored.key), seen.key);
    const state = this.opened(stored);
    checkSerial(state.serial, seen);
    if (!this.#isPassing) await this.trust.note({ key: stored.key, serial: state.serial });
    return {
      revision,
      signed: stored,
      item: this.#adopt(stored.orders ? withOrders(state, stored.orders) : state),
    };
  }

  async readUnchecked(signal?: AbortSignal): Promise<Revisioned<SignedState | UnsignedState>> {
    const { revision, item } = await this.store.desired.get(KEY, signal);
    const stored = item === undefined ? undefined : (Object(item) as SignedState | UnsignedState);
    return {
      revision,
      item: checked(stored, `The desired state of the fleet ${this.store.name}`, SIGNED_FORMAT),
    };
  }

  /** What it says, if its own key has signed it. */
  opened(signed: SignedState): DesiredState {
    const last = this.#verified;
    if (last && last.signed.text === signed.text && last.signed.key === signed.key) return last.state;
    const state = verified<DesiredState>(
      this.keyring.cipher,
      { key: signed.key, fleet: this.store.name },
      'desired state',
      signed,
    );
    this.#verified = { signed, state };
    return state;
  }

  async swap(revision: number, signed: SignedState, signal?: AbortSignal): Promise<boolean> {
    if (!(await this.store.desired.swap(KEY, revision, signed, signal))) return false;
    this.#adopt(withOrders(this.opened(signed), signed.orders));
    return true;
  }

  watch(stirred: () => void): () => void {
    return this.store.desired.watch(KEY, stirred);
  }

  /** Calls `listener` after every read. */
  follow(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #converted({ revision, entries, files, beside }: UnsignedState): DesiredState {
    for (const [digest, base64] of Object.entries(files))
      this.files.learn(packManifest(base64, beside?.[digest]));
    return { ...emptyState(this.store.name), revision, entries };
  }

  #adopt(state: DesiredState): DesiredState {
    const { serial = 0, revision = 0 } = this.#known ?? {};
    // A read that began later may have been answered first.
    if (state.serial < serial || (state.serial === serial && serial > 0 && state.revision < revision))
      return state;
    if (state.serial > serial) this.files.keepOnly(filesNamedIn(state));
    this.#known = state;
    for (const listener of this.#listeners) listener();
    return state;
  }
}
