import { Cron } from 'croner';
import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import { hint } from '../../shared/suggest.ts';

const cron: OptionCheck = (value) => {
  try {
    return new Cron(value).nextRun() ? undefined : 'this schedule never comes due';
  } catch (error) {
    return `must be a cron pattern such as "*/5 * * * *": ${messageOf(error).replace(/^CronPattern: /, '')}`;
  }
};

const timezone: OptionCheck = (timeZone) => {
  try {
    Intl.DateTimeFormat('en', { timeZone });
    return undefined;
  } catch {
    return `unknown time zone${hint(timeZone, Intl.supportedValuesOf('timeZone'))}`;
  }
};

/** Publishes a tick at each time of a cron pattern. */
export const schedule: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: { cron: { isRequired: true, check: cron }, timezone: { check: timezone } },
  load: async () => (await import('./run.ts')).schedule,
};
