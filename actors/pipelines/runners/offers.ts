import { Refused } from '../../../machines/kit/errors.ts';
import type { Attempt } from '../../../machines/pipelines/runners/attempt.ts';
import type { OfferEvent } from '../../../machines/pipelines/runners/offer.machine.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import type { RunRecord } from '../../../machines/pipelines/values/value.ts';
import { ResultBuilder, type ResultDeps, timestamp } from '../snapshot/result-builder.ts';

/** A snapshot in the hands of an executor. */
export interface Taken {
  readonly attempt: Attempt;
  readonly builder: ResultBuilder;
  readonly since: string;
}

interface Offer {
  readonly attempt: Attempt;
  readonly tell: (event: OfferEvent) => void;
  taken?: Taken & { readonly by: string };
}

/** Where a `Custom` executor's calls meet the actor of the snapshot on offer. Executors go by their run's tag. */
export class Offers {
  /** How the present executor was launched, for lineage. */
  launch: RunRecord = { command: [] };
  #offer: Offer | undefined;
  readonly #waiting = new Set<() => void>();
  readonly #deps: ResultDeps;

  constructor(deps: ResultDeps) {
    this.#deps = deps;
  }

  /** Gives the function that takes the offer back. */
  offer(attempt: Attempt, tell: Offer['tell']): () => void {
    const offer: Offer = { attempt, tell };
    this.#offer = offer;
    for (const wake of this.#waiting) wake();
    return () => {
      offer.taken?.builder.close();
      if (this.#offer === offer) this.#offer = undefined;
    };
  }

  /** An executor that asks again without an `Ack` gets the same snapshot, and starts it over. */
  async take(by: string, signal: AbortSignal): Promise<Attempt | undefined> {
    while (!signal.aborted) {
      const offer = this.#offer;
      if (offer !== undefined && (offer.taken?.by ?? by) === by) {
        offer.taken?.builder.close();
        offer.taken = {
          by,
          attempt: offer.attempt,
          builder: new ResultBuilder(this.#deps),
          since: timestamp(this.#deps),
        };
        offer.tell({ type: 'offer.taken' });
        return offer.attempt;
      }
      await this.#nextOffer(signal);
    }
    return undefined;
  }

  heldBy(by: string): Taken | undefined {
    return this.#offer?.taken?.by === by ? this.#offer.taken : undefined;
  }

  async ack(by: string, seal: (attempt: Attempt, result: Result) => Promise<Result>): Promise<void> {
    const offer = this.#offer;
    const taken = this.heldBy(by);
    if (offer === undefined || taken === undefined) return;
    const built = await taken.builder.finish({
      ...this.launch,
      startedAt: taken.since,
      finishedAt: timestamp(this.#deps),
    });
    try {
      const result = await seal(taken.attempt, built);
      if (this.heldBy(by) === taken) offer.tell({ type: 'offer.acked', result });
    } catch (error) {
      if (error instanceof Refused) this.leave(by, error.message);
      throw error;
    }
  }

  /** The executor can make no more calls. */
  leave(by: string, reason?: string): void {
    if (this.heldBy(by) !== undefined) this.#offer?.tell({ type: 'offer.abandoned', reason });
  }

  #nextOffer(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiting.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      this.#waiting.add(wake);
      signal.addEventListener('abort', wake);
    });
  }
}
