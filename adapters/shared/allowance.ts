/** Lets work begin, in the order of asking, while what it takes, such as bytes, stays within a total. */
export class Allowance {
  readonly #total: number;
  readonly #waiting = new Set<{ readonly amount: number; readonly begin: () => void }>();
  #taken = 0;

  constructor(total: number) {
    this.#total = total;
  }

  /** Work that needs more than the total runs alone. */
  async take<T>(amount: number, work: () => Promise<T>): Promise<T> {
    await new Promise<void>((begin) => {
      this.#waiting.add({ amount, begin });
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#taken -= amount;
      this.#admit();
    }
  }

  #admit(): void {
    for (const next of this.#waiting) {
      if (this.#taken > 0 && this.#taken + next.amount > this.#total) return;
      this.#taken += next.amount;
      this.#waiting.delete(next);
      next.begin();
    }
  }
}
