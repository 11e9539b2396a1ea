import type { TaskFault, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import type { TaskSpec } from '../../../machines/pipelines/spec.ts';
import { OPTION_CHECKS } from './options.ts';

const TWICE = 'would have Forward deliver a value more than once';

function faultsOf(task: TaskSpec): TaskFault[] {
  const { concurrency, timeoutMs, snapshotPolicy, grouping, inputs, options } = task;
  const slides = grouping?.kind === 'window' && grouping.slideMs < grouping.sizeMs;
  const faults: (TaskFault | false)[] = [
    (options.url === undefined) !== (options.token === undefined) && {
      path: ['options'],
      message: 'needs both "url" and "token", or neither to deliver to the hub of a fleet',
    },
    concurrency > 1 && {
      path: ['concurrency'],
      message: 'must be 1, since Forward keeps the order; "batch" makes it faster',
    },
    timeoutMs !== undefined && {
      path: ['timeout'],
      message: 'does not go with Forward, whose transfers may take as long as the link needs',
    },
    snapshotPolicy !== 'AllNew' && {
      path: ['snapshotPolicy'],
      message: 'must be AllNew, since Forward delivers each value once',
    },
    slides && { path: ['window', 'slide'], message: TWICE },
    ...inputs.map(({ keep }, index) => !!keep && { path: ['inputs', index, 'keep'], message: TWICE }),
  ];
  return faults.filter((fault) => fault !== false);
}

/** Delivers values to an output of another agent. */
export const forward: TaskTypeDefinition = {
  reads: true,
  writes: false,
  sendsOut: true,
  options: {
    to: { isRequired: true, check: OPTION_CHECKS.to },
    url: { check: OPTION_CHECKS.url },
    token: { check: OPTION_CHECKS.token },
  },
  faultsOf,
  needsHub: ({ options }) => options.url === undefined,
  load: async ({ hub }) => (await import('./run.ts')).forward({ hub }),
};
