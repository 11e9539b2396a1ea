/** What a task type is given, built on the few calls that reach a task's streams. */
import type { Inputs, Payload } from '../../../machines/pipelines/values/value.ts';
import { payloadOf } from '../../ports/files.ts';
import type { PayloadContent, TaskType, WholeSourceRun, WholeStepRun } from '../../ports/task-types.ts';

export interface StepParts extends Omit<WholeStepRun, 'task' | 'options' | 'inputs' | 'emit'> {
  readonly inputs: Inputs;
  readonly add: (payloads: readonly Payload[]) => Promise<void>;
}

export interface SourceParts extends Omit<WholeSourceRun, 'task' | 'options' | 'publish'> {
  readonly add: (payload: Payload, key?: string) => Promise<string>;
}

const BINARY = 'application/octet-stream';

function store({ files, signal }: StepParts | SourceParts, content: PayloadContent): Promise<Payload> {
  if (typeof content === 'string') return files.putSmall(new TextEncoder().encode(content), 'text/plain');
  return content instanceof Uint8Array
    ? files.putSmall(content, BINARY)
    : payloadOf(files, content, BINARY, { signal });
}

const named = (payload: Payload, name?: string): Payload =>
  name === undefined ? payload : { ...payload, name };

export async function runAsStep(
  type: Extract<TaskType<WholeStepRun>, { kind: 'step' }>,
  parts: StepParts,
): Promise<void> {
  const { add, ...given } = parts;
  const { spec, files, signal } = parts;
  const inputs = Object.entries(parts.inputs).map(
    ([name, values]) =>
      [name, values.map((value) => ({ ...value, read: () => files.read(value.uri, signal) }))] as const,
  );
  // Values keep the order of the calls, and one that was not awaited is not lost.
  let emitted = Promise.resolve();
  await type.run({
    ...given,
    task: spec.name,
    options: { ...spec.options },
    inputs: Object.fromEntries(inputs),
    emit(content, { name } = {}) {
      emitted = emitted.then(async () =>
        add(Array.isArray(content) ? content : [named(await store(parts, content as PayloadContent), name)]),
      );
      emitted.catch(() => {});
      return emitted;
    },
  });
  await emitted;
}

export function sourceRun(parts: SourceParts): WholeSourceRun {
  const { add, ...given } = parts;
  return {
    ...given,
    task: parts.spec.name,
    options: { ...parts.spec.options },
    async publish(content, { name, key } = {}) {
      if (typeof content === 'object' && 'uri' in content) return add(named(content, name), key);
      await parts.room();
      return add(named(await store(parts, content), name), key);
    },
  };
}
