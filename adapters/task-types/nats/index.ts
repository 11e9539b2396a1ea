import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

const subject: OptionCheck = (value) =>
  /^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$/.test(value)
    ? undefined
    : 'must be a NATS subject, such as sensors.*.raw';

/** Publishes the messages of a NATS subject. */
export const nats: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: { subject: { isRequired: true, check: subject } },
  load: async () => (await import('./run.ts')).nats,
};
