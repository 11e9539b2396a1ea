import { fromCallback } from 'xstate';
import type { containerEffects } from '../../machines/applications/effects.ts';
import type { CronSchedule } from '../../machines/applications/spec.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import { type Clock, clockOf } from '../../machines/kit/tree.ts';
import { aborted, sleep } from '../../machines/kit/waiting.ts';
import type { ApplicationsDeps } from './deps.ts';

/** Timers do not notice a clock that is set or a machine that sleeps, so look at the clock this often. */
const LONGEST_SLEEP_MS = 60_000;

export function tickEffect({ environment, nextTick }: ApplicationsDeps): typeof containerEffects.tick {
  async function untilDue(schedule: CronSchedule, clock: Clock, signal: AbortSignal): Promise<void> {
    for (;;) {
      const tick = await nextTick(schedule, environment.now());
      if (tick === undefined) return aborted(signal);
      await sleep(clock, Math.min(LONGEST_SLEEP_MS, Math.max(1, tick - environment.now())), signal);
      if (environment.now() >= tick) return;
    }
  }

  return fromCallback(({ input, sendBack, system }) => {
    const cancel = new AbortController();
    untilDue(input, clockOf({ system }), cancel.signal).then(
      () => sendBack({ type: 'revive' }),
      (error: unknown) => {
        const message = `the schedule ${input.cron} cannot be followed: ${messageOf(error)}`;
        if (!cancel.signal.aborted) environment.report({ type: 'application.held', level: 'error', message });
      },
    );
    return () => cancel.abort();
  });
}
