import type { OptionDefinition, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

const flag: OptionDefinition = {
  check: (value) => (/^(true|false)$/i.test(value) ? undefined : 'must be true or false'),
};
const expression: OptionDefinition = {
  checkLater: async (value) => (await import('./check.ts')).faultIn(value),
};

/** Filters, reshapes and aggregates JSON. */
export const jq: TaskTypeDefinition = {
  reads: true,
  writes: true,
  isPure: true,
  // jq compiles its query at each call, so snapshots that run at once share one.
  concurrency: 32,
  options: {
    query: { ...expression, isRequired: true },
    slurp: flag,
    raw: flag,
    lines: flag,
    header: {},
    keys: expression,
    time: expression,
  },
  load: async () => (await import('./run.ts')).jq,
};
