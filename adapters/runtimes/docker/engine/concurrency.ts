import { onAbort } from '../../../../machines/kit/waiting.ts';

interface Waiter {
  admit(): void;
  refuse(error: unknown): void;
}

/** Lets a bounded number of jobs run at once, first come first served. */
export class ConcurrencyLimit {
  readonly #waiting = new Set<Waiter>();
  #free: number;

  constructor(width: number) {
    this.#free = width;
  }

  async run<T>(signal: AbortSignal, job: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    if (this.#free > 0) this.#free--;
    else await this.#queue(signal);
    try {
      return await job();
    } finally {
      const [next] = this.#waiting;
      if (next) next.admit();
      else this.#free++;
    }
  }

  refuseWaiting(error: Error): void {
    for (const waiter of this.#waiting) waiter.refuse(error);
  }

  #queue(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(waiter);
        forget();
      };
      const waiter: Waiter = {
        admit() {
          leave();
          resolve();
        },
        refuse(error) {
          leave();
          reject(error);
        },
      };
      this.#waiting.add(waiter);
      const forget = onAbort(signal, () => waiter.refuse(signal.reason));
    });
  }
}
