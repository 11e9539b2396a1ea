/** What a source remembers of its session at the broker. It is among the task's notes, so it moves with the task. */
import { randomBytes } from 'node:crypto';
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { stamped, unstamped } from '../context.ts';

const NOTE = 'mqtt session';

export interface SessionFacts {
  /** Random, since names are the same on every device that runs the same manifest. */
  readonly clientId: string;
  /** The broker and client id of the last subscription. */
  readonly subscribedAs?: string;
  /** The topics that were subscribed to, newest first. */
  readonly topics: readonly string[];
  /** The retained messages of the newest have all been taken. */
  readonly hasRetained?: boolean;
  /** Rises with each new subscription. */
  readonly subscriptions: number;
  /** Within one round, a packet id is given only once. */
  readonly round: number;
  /** The broker gives an id again as soon as it is free, so ids tell nothing. */
  readonly reusesIds?: boolean;
  /** When the session was last found to be lost. */
  readonly lostAt?: string;
}

export class BrokerSession {
  #facts: SessionFacts;
  #saved: SessionFacts | undefined;
  readonly #run: WholeSourceRun;

  static async load(run: WholeSourceRun): Promise<BrokerSession> {
    const session = new BrokerSession(run, unstamped(await run.notes.get(NOTE, run.signal)));
    await session.save();
    return session;
  }

  private constructor(run: WholeSourceRun, noted: Partial<SessionFacts>) {
    this.#run = run;
    this.#facts = { clientId: newClientId(), topics: [], subscriptions: 0, round: 0, ...noted };
    if (noted.clientId) this.#saved = this.#facts;
  }

  get facts(): SessionFacts {
    return this.#facts;
  }

  change(changes: Partial<SessionFacts>): void {
    this.#facts = { ...this.#facts, ...changes };
  }

  async save(): Promise<void> {
    const facts = this.#facts;
    if (facts === this.#saved) return;
    await this.#run.notes.put(NOTE, stamped(facts), this.#run.signal);
    this.#saved = facts;
  }
}

/** Every broker must take up to 23 letters and digits. */
export function newClientId(): string {
  return `troupe${randomBytes(8).toString('hex')}`;
}
