import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** Selects part of a JSON document. */
export const jsonQuery: TaskTypeDefinition = {
  reads: true,
  writes: true,
  isPure: true,
  options: { query: { isRequired: true } },
  load: async () => (await import('./run.ts')).jsonQuery,
};
