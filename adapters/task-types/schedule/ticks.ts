/** How a schedule follows a clock that can be set. */

/** A clock that goes back by no more than this is waited for. */
const DRIFT_MS = 5000;
/** A clock that moves by more than this was wrong, so what it said no longer counts. */
const CORRECTION_MS = 2 * 60 * 60_000;

/** What a schedule stores. */
export interface Progress {
  /** No tick up to this time is due. */
  readonly at: number;
  /** Counts the corrections that undid ticks. A time is published once in each era. */
  readonly era: number;
}

export interface Timekeeping {
  readonly progress: Progress;
  /** What the clock showed at the last look. */
  readonly seen: number;
  /** The tick that is waited for, while it still holds. */
  readonly due?: number;
}

/** Takes in a reading of the clock. `jump` tells the user of one that changes the schedule. */
export function afterLook(
  { progress, seen, due }: Timekeeping,
  now: number,
): Timekeeping & { readonly jump?: string } {
  const { at, era } = progress;
  const before = Math.max(seen, at);
  const moved = (): string => `from ${new Date(before).toISOString()} to ${new Date(now).toISOString()}`;
  if (before - now > DRIFT_MS) {
    const wasWrong = at - now > CORRECTION_MS;
    return {
      progress: { at: Math.min(at, now), era: wasWrong ? era + 1 : era },
      seen: now,
      jump: `the clock was set back ${moved()}; the schedule goes on by it${wasWrong ? '' : ', and repeats no tick'}`,
    };
  }
  if (due !== undefined && now - due > CORRECTION_MS) {
    return { progress, seen: now, jump: `the clock jumped ${moved()}; the ticks in between are left out` };
  }
  return { progress, seen: now, due };
}

/** The idempotency key of a tick, which keeps a clock that was set back a little from repeating it. */
export function keyOf({ era }: Progress, tick: number): string {
  return era === 0 ? `tick-${tick}` : `tick-${tick}-${era}`;
}
