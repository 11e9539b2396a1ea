export interface Chunk {
  readonly text: string;
  /** It begins with a header and a whole frame, so a file may begin with it. */
  readonly opens: boolean;
}

/** One reader's bounded queue. A reader that falls behind misses frames, and goes on from a whole one. */
export class Outlet {
  #queue: Chunk[] = [];
  #bytes = 0;
  #behind = false;
  #closed = false;
  #wake = (): void => {};
  #onDrained: (() => void)[] = [];
  #idle = false;
  readonly #limitBytes: number;
  readonly #opening: () => string;

  /** `opening` gives a header and a whole frame of this moment. */
  constructor(limitBytes: number, opening: () => string) {
    this.#limitBytes = limitBytes;
    this.#opening = opening;
    this.reopen();
  }

  offer(text: string): void {
    this.#add({ text, opens: false });
  }

  /** Adds a whole frame after what waits. */
  reopen(): void {
    if (!this.#behind) this.#add({ text: this.#opening(), opens: true });
  }

  /** What waits is still given out. */
  close(): void {
    this.#closed = true;
    this.#stir();
  }

  /** Resolves when the reader has dealt with all that was offered. */
  drained(): Promise<void> {
    return this.#idle ? Promise.resolve() : new Promise((resolve) => this.#onDrained.push(resolve));
  }

  /** All that waits, for a reader that asks from time to time. */
  take(): string {
    const text = this.#queue.map((chunk) => chunk.text).join('');
    const opening = this.#behind ? this.#opening() : '';
    [this.#queue, this.#bytes, this.#behind] = [[], 0, false];
    return text + opening;
  }

  async *chunks(): AsyncGenerator<Chunk> {
    for (;;) {
      const chunk = this.#queue.shift();
      if (chunk) {
        this.#bytes -= chunk.text.length;
        yield chunk;
      } else if (this.#behind) {
        const text = this.#opening();
        this.#behind = false;
        yield { text, opens: true };
      } else {
        this.#idle = true;
        for (const resolve of this.#onDrained.splice(0)) resolve();
        if (this.#closed) return;
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    }
  }

  #add(chunk: Chunk): void {
    this.#behind ||= this.#bytes > this.#limitBytes;
    if (!this.#behind) {
      this.#queue.push(chunk);
      this.#bytes += chunk.text.length;
    }
    this.#stir();
  }

  #stir(): void {
    this.#idle = false;
    this.#wake();
  }
}
