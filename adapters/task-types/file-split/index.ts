import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { oneOf } from '../option-checks.ts';

const count: OptionCheck = (value) =>
  /^[1-9]\d{0,14}$/.test(value) ? undefined : 'must be a whole number from 1 up, such as 25000';

/** Splits a file into lines, records, or parts of several. */
export const fileSplit: TaskTypeDefinition = {
  reads: true,
  writes: true,
  isPure: true,
  options: {
    lines: { check: count },
    header: { check: oneOf('true', 'false') },
    format: { check: oneOf('lines', 'csv') },
  },
  load: async () => (await import('./run.ts')).fileSplit,
};
