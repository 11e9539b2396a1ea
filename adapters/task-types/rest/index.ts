import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** Makes an HTTP request for each snapshot. */
export const rest: TaskTypeDefinition = {
  reads: true,
  writes: true,
  options: {
    url: { isRequired: true, isTemplate: true },
    method: { isRequired: true, isTemplate: true },
    body: { isTemplate: true },
    headers: { isTemplate: true },
  },
  load: async () => (await import('./run.ts')).rest,
};
