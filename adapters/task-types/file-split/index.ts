import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** Splits a file into lines. */
export const fileSplit: TaskTypeDefinition = {
  reads: true,
  writes: true,
  isPure: true,
  options: {},
  load: async () => (await import('./run.ts')).fileSplit,
};
