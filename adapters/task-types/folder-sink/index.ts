import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** Writes values into a folder. */
export const folderSink: TaskTypeDefinition = {
  reads: true,
  writes: false,
  options: { path: { isRequired: true } },
  load: async ({ sync }) => (await import('./run.ts')).folderSink(sync),
};
