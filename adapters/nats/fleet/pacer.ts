import { orAbort } from '../../../machines/kit/waiting.ts';

const MOST_IN_FLIGHT = 32;
/** Leases and pings queue behind what is in flight, so that must be over well within their deadlines. */
const QUICK_MS = 250;
const SLOW_MS = 1000;

/** Keeps as many chunks in flight, over all uploads, as the link clears in a moment. */
export class Pacer {
  #window = 1;
  #inFlight = 0;
  readonly #waiting = new Set<() => void>();

  /** Resolves once `send` has been called, with its promise. */
  async next<T>(send: () => Promise<T>, signal?: AbortSignal): Promise<{ readonly sent: Promise<T> }> {
    while (this.#inFlight >= this.#window)
      await orAbort(new Promise<void>((wake) => this.#waiting.add(wake)), signal);
    const began = performance.now();
    this.#inFlight += 1;
    const sent = send();
    const land = (tookMs: number): void => {
      this.#inFlight -= 1;
      if (tookMs > SLOW_MS) this.#window = Math.max(1, Math.floor(this.#window / 2));
      else if (tookMs < QUICK_MS) this.#window = Math.min(MOST_IN_FLIGHT, this.#window + 1);
      for (const wake of this.#waiting) wake();
      this.#waiting.clear();
    };
    sent.then(
      () => land(performance.now() - began),
      () => land(Infinity),
    );
    return { sent };
  }
}
