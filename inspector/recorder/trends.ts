import type { AgentEvent } from '../../machines/kit/events.ts';
import type { Minute } from '../format.ts';

const MINUTE_MS = 60_000;
const MINUTES = 60;

interface Sums {
  published: number;
  runs: number;
  runMs: number;
}

const thisMinute = (): number => Math.floor(Date.now() / MINUTE_MS);

/** What each task has done in each of the last sixty minutes, by `PIPELINE/TASK`. */
export class Trends {
  readonly #minutes = new Map<string, Map<number, Sums>>();
  readonly #since = thisMinute();

  hear({ type, pipeline, task, durationMs }: AgentEvent): void {
    if (type !== 'snapshot.succeeded' || durationMs === undefined) return;
    const sums = this.#sumsOf(`${pipeline}/${task}`);
    sums.runs += 1;
    sums.runMs += Math.max(0, durationMs);
  }

  countPublished(path: string, count: number): void {
    if (count > 0) this.#sumsOf(path).published += count;
  }

  forget(path: string): void {
    this.#minutes.delete(path);
  }

  /** Oldest first, and none from before the agent's start. */
  of(path: string): Minute[] {
    const minutes: Minute[] = [];
    const last = thisMinute();
    for (let minute = Math.max(Math.min(this.#since, last), last - MINUTES + 1); minute <= last; minute++) {
      const { published = 0, runs = 0, runMs = 0 } = this.#minutes.get(path)?.get(minute) ?? {};
      minutes.push({
        time: minute * MINUTE_MS,
        published,
        ...(runs > 0 && { runMs: Math.round(runMs / runs) }),
      });
    }
    return minutes;
  }

  #sumsOf(path: string): Sums {
    const minute = thisMinute();
    const minutes = this.#minutes.get(path) ?? new Map<number, Sums>();
    let sums = minutes.get(minute);
    if (sums === undefined) {
      for (const other of minutes.keys()) if (Math.abs(minute - other) >= MINUTES) minutes.delete(other);
      sums = { published: 0, runs: 0, runMs: 0 };
      this.#minutes.set(path, minutes.set(minute, sums));
    }
    return sums;
  }
}
