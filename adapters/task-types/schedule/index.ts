import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { flawOfCron, flawOfTimezone } from '../../shared/cron.ts';

/** Publishes a tick at each time of a cron pattern. */
export const schedule: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: { cron: { isRequired: true, check: flawOfCron }, timezone: { check: flawOfTimezone } },
  load: async () => (await import('./run.ts')).schedule,
};
