import type { BuiltInType } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { ticker } from '../../shared/cron.ts';
import { Alarm } from '../alarm.ts';
import { requiredOption, stamped, unstamped, warn } from '../context.ts';
import { afterLook, keyOf, type Progress, type Timekeeping } from './ticks.ts';

const LAST_TICK = 'last-tick';
/** Timers do not notice a clock that is set or a machine that sleeps, so look at the clock this often. */
const LONGEST_SLEEP_MS = 10_000;

export const schedule: BuiltInType = {
  kind: 'source',
  async run(context) {
    const { options, notes, environment, publish, signal } = context;
    const tickAfter = ticksOf(requiredOption(context, 'cron'), options.timezone || undefined);
    const alarm = new Alarm(signal);
    const { at = 0, era = 0 } = unstamped<Progress>(await notes.get(LAST_TICK, signal));
    let time: Timekeeping = { progress: { at, era }, seen: at };
    while (!signal.aborted) {
      const { progress, seen, due, jump } = afterLook(time, environment.now());
      if (jump !== undefined) {
        await notes.put(LAST_TICK, stamped(progress), signal);
        warn(context, 'source.clock', jump);
      }
      // Ticks that were missed are not made up.
      const tick = due ?? tickAfter(Math.max(progress.at, seen));
      if (seen < tick) {
        time = { progress, seen, due: tick };
        await alarm.sleep(Math.min(LONGEST_SLEEP_MS, tick - seen));
        continue;
      }
      const text = new Date(tick).toISOString();
      await publish(text, { time: text, key: keyOf(progress, tick) });
      time = { progress: { ...progress, at: tick }, seen };
      await notes.put(LAST_TICK, stamped(time.progress), signal);
    }
  },
};

function ticksOf(pattern: string, timezone: string | undefined): (after: number) => number {
  try {
    new Intl.DateTimeFormat('en', { timeZone: timezone }).format();
  } catch {
    throw new Refused(`the option "timezone" must name a zone such as Europe/Oslo, not "${timezone}"`);
  }
  let next: ReturnType<typeof ticker>;
  try {
    next = ticker({ cron: pattern, timezone });
  } catch (error) {
    throw new Refused(`the option "cron" is not a cron pattern: ${messageOf(error)}`);
  }
  return (after) => {
    const tick = next(after);
    if (tick === undefined) throw new Refused(`the option "cron" names no time in the future: ${pattern}`);
    return tick;
  };
}
