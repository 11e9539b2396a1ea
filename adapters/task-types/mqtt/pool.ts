/** The connections of sinks. A task's attempts share one, which is closed once it has been unused for a while. */
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Postponed, Refused } from '../../../machines/kit/errors.ts';
import { onAbort, orAbort } from '../../../machines/kit/waiting.ts';
import { BrokerConnection } from './connection.ts';
import { newClientId } from './session.ts';

const IDLE_MS = 3000;
const REFUSED_WAIT_MS = 5000;

interface Shared {
  readonly opened: Promise<BrokerConnection>;
  readonly unneeded: AbortController;
  users: number;
  idle?: NodeJS.Timeout;
}

export class Pool {
  readonly #shared = new Map<string, Shared>();

  async use(run: WholeStepRun, work: (connection: BrokerConnection) => Promise<void>): Promise<void> {
    const { pipeline, task, options, signal } = run;
    const key = JSON.stringify([pipeline, task, options]);
    const shared = this.#shared.get(key) ?? this.#open(key, options);
    clearTimeout(shared.idle);
    shared.users += 1;
    try {
      await work(await orAbort(shared.opened, signal));
    } finally {
      const close = (): void => shared.unneeded.abort();
      if (--shared.users === 0) {
        if (signal.aborted) close();
        else shared.idle = setTimeout(close, IDLE_MS).unref();
      }
    }
  }

  #open(key: string, options: WholeStepRun['options']): Shared {
    const unneeded = new AbortController();
    const forget = (): void => {
      if (this.#shared.get(key) === shared) this.#shared.delete(key);
    };
    onAbort(unneeded.signal, forget);
    const settings = { clientId: options.clientId || newClientId(), clean: true };
    const opened = BrokerConnection.open(options, settings, unneeded.signal).then(
      (connection) => {
        onAbort(connection.ended, forget);
        onAbort(unneeded.signal, () => connection.close());
        return connection;
      },
      (error: unknown) => {
        forget();
        // No value is at fault, and all that are queued would be set aside in turn.
        throw error instanceof Refused ? new Postponed(error.message, REFUSED_WAIT_MS) : error;
      },
    );
    const shared: Shared = { opened, unneeded, users: 0 };
    this.#shared.set(key, shared);
    return shared;
  }
}
