import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import type { Records } from '../../ports/state.ts';

export interface Enrolment {
  readonly name: string;
  /** Its key in NATS. */
  readonly user: string;
  readonly sealingKey: string;
  /** They decide what it is given, so the device itself may state them only once. */
  readonly labels?: Labels | undefined;
  readonly revoked?: true;
}

/** Every device that a hub has ever let in, stored by its key in NATS. */
export class Enrolments {
  /** By name, those that are not revoked. */
  readonly devices = new Map<string, Enrolment>();
  readonly revoked = new Set<string>();
  readonly #records: Records<Enrolment>;
  readonly #turns = new Turns();
  #isLoaded = false;

  constructor(records: Records<Enrolment>) {
    this.#records = records;
  }

  load(): Promise<void> {
    return this.#turns.next(async () => {
      for (const enrolment of this.#isLoaded ? [] : (await this.#records.all()).values())
        this.#note(enrolment);
      this.#isLoaded = true;
    });
  }

  get(name: string): Enrolment {
    const enrolment = this.devices.get(name);
    if (enrolment === undefined) throw new NotFound(`no device is enrolled as "${name}"`);
    return enrolment;
  }

  add(enrolment: Enrolment): Promise<void> {
    return this.#turns.next(() => {
      if (this.devices.has(enrolment.name))
        throw new Refused(`${enrolment.name} is enrolled already. To give it a new file, revoke it first`);
      return this.#store(enrolment);
    });
  }

  amend(name: string, changes: (before: Enrolment) => Pick<Enrolment, 'labels' | 'revoked'>): Promise<void> {
    return this.#turns.next(() => this.#store({ ...this.get(name), ...changes(this.get(name)) }));
  }

  async #store(enrolment: Enrolment): Promise<void> {
    await this.#records.put(enrolment.user, enrolment);
    this.#note(enrolment);
  }

  #note(enrolment: Enrolment): void {
    const { name, user, revoked } = enrolment;
    if (!revoked) return void this.devices.set(name, enrolment);
    this.revoked.add(user);
    if (this.devices.get(name)?.user === user) this.devices.delete(name);
  }
}
