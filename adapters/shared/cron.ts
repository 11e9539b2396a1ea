import { Cron } from 'croner';
import type { CronSchedule } from '../../machines/applications/spec.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import { hint } from './suggest.ts';

export function flawOfCron(pattern: string): string | undefined {
  try {
    return new Cron(pattern).nextRun() ? undefined : 'this schedule never comes due';
  } catch (error) {
    return `must be a cron pattern such as "*/5 * * * *": ${messageOf(error).replace(/^CronPattern: /, '')}`;
  }
}

export function flawOfTimezone(timeZone: string): string | undefined {
  try {
    Intl.DateTimeFormat('en', { timeZone });
    return undefined;
  } catch {
    return `unknown time zone${hint(timeZone, Intl.supportedValuesOf('timeZone'))}`;
  }
}

/** Gives the schedule's first time after another, if it has one. */
export function ticker({ cron: pattern, timezone }: CronSchedule): (after: number) => number | undefined {
  const cron = new Cron(pattern, { timezone });
  return (after) => {
    // In the hour that repeats when summer time ends, the next tick by the wall clock can lie in the past.
    for (let from = after; ; from += 60_000) {
      const tick = cron.nextRun(new Date(from))?.getTime();
      if (tick === undefined || tick > after) return tick;
    }
  };
}
