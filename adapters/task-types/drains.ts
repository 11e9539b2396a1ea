import type { WholeSourceRun } from '../../actors/ports/task-types.ts';

/** One request that a source publish all that it holds. */
export interface Drain<Goal> {
  /** For the source to note what it held when it first saw the request. */
  goal?: Goal;
  finish(): void;
  fail(error: Error): void;
}

/** The requests that a source's loop has yet to answer. */
export class Drains<Goal> {
  readonly #open = new Set<Drain<Goal>>();

  constructor({ onDrain }: Pick<WholeSourceRun, 'onDrain'>, wake: () => void) {
    onDrain(
      () =>
        new Promise((resolve, reject) => {
          const drain: Drain<Goal> = {
            finish: () => this.#open.delete(drain) && resolve(),
            fail: (error) => this.#open.delete(drain) && reject(error),
          };
          this.#open.add(drain);
          wake();
        }),
    );
  }

  /** Only a look that begins after this call may answer them. */
  waiting(): Drain<Goal>[] {
    return [...this.#open];
  }
}
