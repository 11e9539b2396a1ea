import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { oneOf } from '../option-checks.ts';

const staysInside: OptionCheck = (template) =>
  /^\/|(^|\/)\.{1,2}(\/|$)|\/$/.test(template.replace(/\{\{.*?\}\}/gs, 'x'))
    ? 'must name a file below "path", with no "/" at either end, and no "." or ".." as a part'
    : undefined;

/** Writes values into a folder. */
export const folderSink: TaskTypeDefinition = {
  reads: true,
  writes: false,
  options: {
    path: { isRequired: true },
    fileName: { isTemplate: true, check: staysInside },
    onConflict: { check: oneOf('keep', 'replace') },
  },
  load: async ({ sync }) => (await import('./run.ts')).folderSink(sync),
};
