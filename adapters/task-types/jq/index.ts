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
  // jq has a thread of its own, so one snapshot can be read while another is queried.
  concurrency: 4,
  options: {
    query: { ...expression, isRequired: true },
    slurp: flag,
    raw: flag,
    lines: flag,
    header: {},
    keys: expression,
    time: expression,
  },
  mayGiveKey: ({ options }) => options.keys !== undefined,
  load: async () => (await import('./run.ts')).jq,
};
