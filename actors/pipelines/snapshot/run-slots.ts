interface Request {
  readonly task: string;
  readonly grant: () => void;
  isGranted: boolean;
}

/**
 * Bounds the agent's parallel runs. Every task may always have one, so none can be starved; further ones
 * share the slots, and a free slot goes to the task that has the fewest runs.
 */
export class RunSlots {
  readonly #limit: number;
  readonly #runs = new Map<string, number>();
  readonly #waiting = new Set<Request>();
  #total = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Calls `grant` when the run may begin, and gives the function that leaves the slot or the queue. */
  request(task: string, grant: () => void): () => void {
    const request: Request = { task, grant, isGranted: false };
    this.#waiting.add(request);
    this.#grantWaiting();
    return () => {
      this.#waiting.delete(request);
      if (!request.isGranted) return;
      request.isGranted = false;
      this.#count(task, -1);
      this.#grantWaiting();
    };
  }

  #runsOf({ task }: Request): number {
    return this.#runs.get(task) ?? 0;
  }

  #count(task: string, change: number): void {
    const runs = (this.#runs.get(task) ?? 0) + change;
    if (runs > 0) this.#runs.set(task, runs);
    else this.#runs.delete(task);
    this.#total += change;
  }

  #grantWaiting(): void {
    while (this.#waiting.size > 0) {
      const next = [...this.#waiting].reduce((a, b) => (this.#runsOf(b) < this.#runsOf(a) ? b : a));
      if (this.#runsOf(next) > 0 && this.#total >= this.#limit) return;
      this.#waiting.delete(next);
      next.isGranted = true;
      this.#count(next.task, 1);
      next.grant();
    }
  }
}
