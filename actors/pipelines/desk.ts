import type { Attempt, OfferEvent } from '../../machines/pipeline/snapshot.ts';
import type { RunRecord, TaskAddress } from '../../machines/pipeline/value.ts';
import { ResultBuilder } from './result-builder.ts';
import { pathOf, type Stage, timestamp } from './stage.ts';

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
export class Desk {
  /** How the present executor was launched, for lineage. */
  launch: RunRecord = { command: [] };
  #offer: Offer | undefined;
  readonly #waiting = new Set<() => void>();
  readonly #stage: Stage;

  constructor(stage: Stage) {
    this.#stage = stage;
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
          builder: new ResultBuilder(this.#stage),
          since: timestamp(this.#stage),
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

  async ack(by: string): Promise<void> {
    const offer = this.#offer;
    const taken = this.heldBy(by);
    if (offer === undefined || taken === undefined) return;
    const result = await taken.builder.finish({
      ...this.launch,
      startedAt: taken.since,
      finishedAt: timestamp(this.#stage),
    });
    if (this.heldBy(by) === taken) offer.tell({ type: 'offer.acked', result });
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

export function deskOf(stage: Stage, address: TaskAddress): Desk {
  const desk = stage.desks.get(pathOf(address)) ?? new Desk(stage);
  stage.desks.set(pathOf(address), desk);
  return desk;
}
