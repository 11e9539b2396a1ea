/** A sleep that `ring` or an abort cuts short. A ring while nobody sleeps ends the next sleep at once. */
export class Alarm {
  readonly #signal: AbortSignal;
  #rung = false;
  #wake: (() => void) | undefined;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  readonly ring = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  async sleep(ms: number): Promise<void> {
    if (!this.#rung && !this.#signal.aborted) {
      const timer = setTimeout(this.ring, ms);
      this.#signal.addEventListener('abort', this.ring);
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.#signal.removeEventListener('abort', this.ring);
      clearTimeout(timer);
    }
    this.#rung = false;
  }
}
