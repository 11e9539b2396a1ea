import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/wait.ts';
import type { Fault } from './faults.ts';
import { pickByWeight, seeded } from './random.ts';

export interface Storm {
  readonly seed: number;
  readonly kills: number;
  readonly faults: readonly Fault[];
  /** Gives the pipeline more to do, without waiting for it. */
  feed(): void;
  /** A number that rises as the pipeline works, or nothing if it has no work. Throws while that cannot be known. */
  progress(): Promise<number | undefined>;
}

export interface Kill {
  readonly fault: string;
  readonly at: number;
}

/** The share of kills that follow the last at once, and so hit a recovery. */
const HASTY = 0.35;
const AIM_MS = 5000;
const STALL_MS = 180_000;

/** Waits a little for a target, such as a running executor. */
async function hits(fault: Fault, draw: number): Promise<boolean> {
  for (const giveUpAt = Date.now() + AIM_MS; Date.now() < giveUpAt; await sleep(100))
    if (await fault.strike(draw)) return true;
  return false;
}

/** The seed fixes the kinds and the pauses. What a kill interrupts is up to the machine. */
export async function storm({ seed, kills, faults, ...subject }: Storm): Promise<Kill[]> {
  const random = seeded(seed);
  const done: Kill[] = [];
  const recoveries = new Map<Fault, Promise<void>>();
  const recovered = () => Promise.all(recoveries.values());

  // Without this, kills would come faster than restarts, and hit nothing but start-up.
  async function untilWorking(): Promise<void> {
    await recovered();
    let first: number | undefined;
    const moves = async () => {
      const now = await subject.progress();
      first ??= now;
      return now === undefined || now !== first;
    };
    await until(moves, { what: 'the pipeline to move on', timeoutMs: STALL_MS, intervalMs: 150 });
  }

  for (let turn = 0; done.length < kills; turn++) {
    // Even a short storm has every kind.
    const drawn = pickByWeight(faults, random());
    const fault = faults[turn] ?? drawn;
    const [hasty, pauseMs, draw] = [random() < HASTY, random() ** 2 * 1000, random()];
    if (!hasty) await untilWorking();
    await (fault.exclusive ? recovered() : recoveries.get(fault));
    subject.feed();
    await sleep(pauseMs);
    if (!(await hits(fault, draw))) continue;
    done.push({ fault: fault.name, at: Date.now() });
    recoveries.set(fault, fault.recover?.() ?? Promise.resolve());
    recoveries.get(fault)?.catch(() => {});
    if (fault.exclusive) await recovered();
    if (done.length % 25 === 0) console.log(`${done.length} of ${kills} kills`);
  }
  await recovered();
  return done;
}
