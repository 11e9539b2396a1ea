import { fromBase64 } from '../../machines/kit/base64.ts';
import { checked, type DesiredState } from '../../machines/fleet/records.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { FleetStore, Revisioned } from '../ports/fleet.ts';
import type { Source, SourceFile } from '../ports/source.ts';

const KEY = 'state';

/** A fleet's desired state, and the newest version of it that this agent has read. */
export class Desired {
  readonly store: FleetStore;
  #known?: DesiredState;
  #declared?: DesiredState;
  readonly #listeners = new Set<() => void>();

  constructor(store: FleetStore) {
    this.store = store;
  }

  get known(): DesiredState | undefined {
    return this.#known;
  }

  /** The newest that the agent's sources have taken in. */
  get declared(): DesiredState | undefined {
    return this.#declared;
  }

  async read(signal?: AbortSignal): Promise<Revisioned<DesiredState>> {
    const before = this.#known;
    const slot = await this.store.desired.get(KEY, signal);
    const state = checked(slot.item, `The desired state of the fleet ${this.store.name}`);
    const isBehind = (other?: DesiredState): boolean =>
      state !== undefined && other?.origin === state.origin && state.revision < other.revision;
    if (isBehind(before)) {
      throw new Unavailable(
        `NATS gave revision ${state?.revision} of the fleet's desired state, after ${before?.revision}. ` +
          'If it was restored from a backup, restart this agent',
      );
    }
    // A read that began later may have been answered first.
    if (state !== undefined && !isBehind(this.#known)) {
      this.#known = state;
      for (const listener of this.#listeners) listener();
    }
    return slot;
  }

  swap(revision: number, state: DesiredState, signal?: AbortSignal): Promise<boolean> {
    return this.store.desired.swap(KEY, revision, state, signal);
  }

  /** Calls `listener` after every read. */
  follow(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** The desired state as a source, with one file for each name. */
  source(pollMs: number): Source {
    const { name: fleet, desired } = this.store;
    const name = `fleet:${fleet}`;
    return {
      name,
      local: false,
      pollMs,
      covers: (file) => file.startsWith(`${name}/`),
      watch: (stirred) => desired.watch(KEY, stirred),
      fetch: async (signal) => {
        const { item } = await this.read(signal);
        // An empty bucket may be one that was lost, so it deletes nothing.
        if (item === undefined) return { files: [], exhaustive: false };
        const bytes = new Map(Object.entries(item.files).map(([digest, text]) => [digest, fromBase64(text)]));
        const files = item.entries.map(
          ({ key, file, revision }): SourceFile => ({
            file: `${name}/${key}`,
            ...item.beside?.[file],
            bytes: bytes.get(file) ?? new Uint8Array(),
            part: { key, fleet: { name: fleet, revision } },
          }),
        );
        return { files, exhaustive: true, taken: () => (this.#declared = item) };
      },
    };
  }
}
