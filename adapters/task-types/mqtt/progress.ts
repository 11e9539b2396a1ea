/** How far a source has come, for `why`, for events and for whoever waits until it has taken what the broker holds. */
import type { WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { dated } from '../../../machines/kit/outage.ts';
import type { Omission } from '../../../machines/pipelines/task/diagnosis.ts';
import { Alarm } from '../alarm.ts';
import { warn } from '../context.ts';
import { Drains } from '../drains.ts';

/** After this long without a message, the broker is taken to hold no more. */
export const QUIET_MS = 1000;
/** MQTT does not say where a queue ends and a steady flow begins. What is left stays with the broker. */
const LONGEST_DRAIN_MS = 10_000;

export class SourceProgress {
  /** Wakes the subscription. */
  readonly alarm: Alarm;
  readonly #run: WholeSourceRun;
  /** Each with the time at which it was first seen. */
  readonly #drains: Drains<number>;
  readonly #warned = new Set<string>();
  #subscribedAt = 0;
  #outage: { readonly reason: string; readonly since: string; readonly times: number } | undefined;

  constructor(run: WholeSourceRun) {
    this.#run = run;
    this.alarm = new Alarm(run.signal);
    this.#drains = new Drains(run, this.alarm.ring);
  }

  get isAwaited(): boolean {
    return this.#drains.waiting().length > 0;
  }

  outage(): Omission[] {
    return this.#outage ? [{ state: 'blocked', reason: dated(this.#outage.reason, this.#outage.since) }] : [];
  }

  subscribed(): void {
    this.#subscribedAt = performance.now();
    this.#outage = undefined;
  }

  /** All that has come is stored or in hand, and the last of it came then. */
  reached(lastAt: number): void {
    const now = performance.now();
    for (const drain of this.#drains.waiting()) {
      const from = Math.max((drain.goal ??= now), this.#subscribedAt);
      if (now - Math.max(from, lastAt) >= QUIET_MS || now - from >= LONGEST_DRAIN_MS) drain.finish();
    }
  }

  /** Gives the failures in a row. The first may be only a connection's end, after which the next one works. */
  failed(cause: Error): number {
    const { since = new Date(this.#run.environment.now()).toISOString(), times = 0 } = this.#outage ?? {};
    this.#outage = { reason: cause.message, since, times: times + 1 };
    if (times === 1) warn(this.#run, 'source.waiting', cause.message);
    if (times > 0) for (const drain of this.#drains.waiting()) drain.fail(cause);
    return times + 1;
  }

  /** For what may be so of every message. */
  warnOnce(type: string, message: string): void {
    if (!this.#warned.has(type)) warn(this.#run, type, message);
    this.#warned.add(type);
  }
}
