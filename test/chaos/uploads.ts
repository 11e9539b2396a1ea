import { setTimeout as sleep } from 'node:timers/promises';
import { timeOf, traitsOf } from './subject.ts';

export interface Accepted {
  readonly id: string;
  readonly body: string;
}

/** Sends numbered uploads to one FileDrop in order, repeating each under its key until it is answered. */
export class Uploader {
  readonly accepted: Accepted[] = [];
  /** Uploads that took more than one request. */
  repeated = 0;
  sent = 0;
  #queue: Promise<void> = Promise.resolve();
  readonly #url: () => string;
  readonly #bodyOf: (number: number) => string;
  readonly #signal: AbortSignal;

  constructor(url: () => string, bodyOf: (number: number) => string, signal: AbortSignal) {
    this.#url = url;
    this.#bodyOf = bodyOf;
    this.#signal = signal;
  }

  sendAnother(): void {
    const number = ++this.sent;
    this.#queue = this.#queue.then(() => this.#send(number));
    this.#queue.catch(() => {});
  }

  finished(): Promise<void> {
    return this.#queue;
  }

  async #send(number: number): Promise<void> {
    const body = this.#bodyOf(number);
    const request = {
      method: 'POST',
      body,
      headers: { 'Idempotency-Key': `upload ${number}`, 'Troupe-Time': timeOf(number) },
    };
    for (let attempt = 1; ; attempt++) {
      const answer = await fetch(`${this.#url()}?${traitsOf(number)}`, { ...request, signal: this.#signal })
        .then(async (response) => ({ status: response.status, text: await response.text() }))
        .catch(() => undefined);
      if (answer?.status === 200) {
        this.accepted.push({ id: JSON.parse(answer.text)['annotatedvalue-id'], body });
        return;
      }
      // Any other answer would tell a real client to give up.
      if (answer && answer.status !== 503) throw new Error(`An upload got ${answer.status}: ${answer.text}`);
      if (attempt === 1) this.repeated++;
      await sleep(100, undefined, { signal: this.#signal });
    }
  }
}
