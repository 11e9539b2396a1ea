import { Turns } from '../../machines/kit/turns.ts';
import type { Keyring, SeenState } from '../ports/fleet-keys.ts';
import { Untrusted } from './signatures.ts';

/** The key that one state folder obeys in one fleet, and how far it has seen that key sign. */
export class Trust {
  readonly #fleet: string;
  readonly #records: Keyring['seen'];
  readonly #given: string | undefined;
  readonly #turns = new Turns();
  #seen?: { readonly state: SeenState | undefined };

  /** Without a key, it obeys the first that it sees. */
  constructor(fleet: string, { seen }: Pick<Keyring, 'seen'>, key?: string) {
    this.#fleet = fleet;
    this.#records = seen;
    this.#given = key;
  }

  /** As far as it has been read. */
  get key(): string | undefined {
    return this.#seen?.state?.key;
  }

  async seen(): Promise<SeenState | undefined> {
    if (this.#seen === undefined) {
      const stored = await this.#records.get(this.#fleet);
      const key = this.#given;
      this.#seen ??= { state: key === undefined || key === stored?.key ? stored : { key, serial: 0 } };
    }
    return this.#seen.state;
  }

  /** Await it before acting on that state, so that no restart lets an older one in. `anew` changes the key. */
  note(next: SeenState, anew = false): Promise<void> {
    return this.#turns.next(async () => {
      const seen = await this.seen();
      if (seen && seen.key !== next.key && !anew) throw otherKey(next.key, seen.key);
      if (seen?.key === next.key && seen.serial >= next.serial) return;
      await this.#records.put(this.#fleet, next);
      this.#seen = { state: next };
    });
  }
}

export function otherKey(found: string, obeyed: string): Untrusted {
  return new Untrusted(
    `the desired state is signed by the key ${found.slice(0, 64)}, and the fleet's is ${obeyed}`,
  );
}

/** `seen` is from before the state was asked for, since a later request may have been answered first. */
export function checkSerial(serial: number, seen: SeenState | undefined): void {
  if (seen === undefined || serial >= seen.serial) return;
  const [found, known] = [serial, seen.serial].map((ms) => new Date(ms).toISOString());
  throw new Untrusted(
    `the desired state is that of ${found}, after one of ${known}: it was restored from a backup, or replayed. The next "troupe apply --fleet" makes it count`,
  );
}
