import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** Takes uploads. Nothing runs: the HTTP server feeds it. */
export const fileDrop: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: {},
};
