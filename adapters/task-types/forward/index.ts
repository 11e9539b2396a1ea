import type { TaskFault, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import type { TaskSpec } from '../../../machines/pipelines/spec.ts';
import { secretsNamedIn } from '../../../machines/template/secrets.ts';
import { OPTION_CHECKS } from './options.ts';

const TWICE = 'would have Forward deliver a value more than once';

/** Not as a `check`, which would set every value aside for a bad secret. The run waits for that to be mended. */
function optionFault({ options }: TaskSpec, name: 'to' | 'url'): TaskFault | false {
  const text = options[name];
  const message = text && secretsNamedIn(text).length === 0 && OPTION_CHECKS[name](text);
  return !!message && { path: ['options', name], message };
}

function faultsOf(task: TaskSpec): TaskFault[] {
  const { concurrency, timeoutMs, snapshotPolicy, grouping, inputs } = task;
  const slides = grouping?.kind === 'window' && grouping.slideMs < grouping.sizeMs;
  const faults: (TaskFault | false)[] = [
    optionFault(task, 'to'),
    optionFault(task, 'url'),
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
  options: {
    to: { isRequired: true },
    url: { isRequired: true },
    token: { isRequired: true },
  },
  faultsOf,
  load: async () => (await import('./run.ts')).forward(),
};
