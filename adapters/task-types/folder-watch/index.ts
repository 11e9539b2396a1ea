import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { parseDuration } from '../../shared/units.ts';
import { captures, patternFault } from './captures.ts';

const duration: OptionCheck = (value) =>
  parseDuration(value) === undefined ? 'must be a duration with its unit, such as 2s' : undefined;

/** Publishes the files that appear in a folder. */
export const folderWatch: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: { path: { isRequired: true }, pattern: { check: patternFault }, settle: { check: duration } },
  mayGiveKey: ({ options }, key) => captures(options.pattern ?? '', key),
  load: async () => (await import('./run.ts')).folderWatch(),
};
