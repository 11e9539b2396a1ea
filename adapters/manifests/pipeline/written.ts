import type { WrittenTask } from './schema.ts';

// What is not written has Go's zero value, so that reading it is no error.
const INPUT = {
  requiredSequenceLength: null,
  minSequenceLength: null,
  maxSequenceLength: null,
  slide: null,
  mergeInto: '',
};
const OUTPUT = { ready: '', options: {} };
const EXECUTOR = { name: '', command: [], args: [], workingDir: '', env: [], imagePullPolicy: '' };

function withoutPrivate({ auth: _, files: __, ...rest }: NonNullable<WrittenTask['executor']>): object {
  return rest;
}

/** Koalja's fields of the task, under the names of its Go structs. */
export function asTemplatesSeeIt(written: WrittenTask): Record<string, unknown> {
  const { name, type = '', executor, snapshotPolicy = '', launchPolicy = '', service } = written;
  return capitalise({
    name,
    type,
    snapshotPolicy,
    launchPolicy,
    inputs: written.inputs.map((input) => ({ ...INPUT, ...input })),
    outputs: written.outputs.map((output) => ({ ...OUTPUT, ...output })),
    executor: executor ? { ...EXECUTOR, ...withoutPrivate(executor) } : null,
    service: service ? { ports: service.ports.map((port) => ({ localPort: 0, ...port })) } : null,
  }) as Record<string, unknown>;
}

/** Maps whose keys are the user's own. */
const FREE_MAPS = new Set(['options', 'limits', 'requests']);

function capitalise(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(capitalise);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key.charAt(0).toUpperCase() + key.slice(1),
      FREE_MAPS.has(key) ? item : capitalise(item),
    ]),
  );
}
