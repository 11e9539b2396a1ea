import { orAbort } from './waiting.ts';

/** Runs the work that shares a key one piece at a time, in the order of asking. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  async take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const turn = this.#last.get(key)?.then(work, work) ?? work();
    this.#last.set(key, turn);
    try {
      return await turn;
    } finally {
      if (this.#last.get(key) === turn) this.#last.delete(key);
    }
  }

  /** For work with no key. The signal ends the wait, and work that has not begun by then is left out. */
  next<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const unlessAborted = (): Promise<T> => {
      signal?.throwIfAborted();
      return work();
    };
    return orAbort(this.take('', unlessAborted), signal);
  }
}
