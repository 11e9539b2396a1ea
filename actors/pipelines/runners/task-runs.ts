/** What a task type is given, built on the few calls that reach a task's streams. */
import type { Produced } from '../../../machines/pipelines/task/ledger.ts';
import { checkedTraits, timeOf } from '../../../machines/pipelines/values/traits.ts';
import type { Inputs, Payload, Traits } from '../../../machines/pipelines/values/value.ts';
import { payloadOf } from '../../ports/files.ts';
import type { PayloadContent, TaskType, WholeSourceRun, WholeStepRun } from '../../ports/task-types.ts';

export interface StepParts extends Omit<WholeStepRun, 'task' | 'options' | 'inputs' | 'emit'> {
  readonly inputs: Inputs;
  readonly add: (payloads: readonly Omit<Produced, 'output'>[]) => Promise<void>;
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

function described(payload: Payload, traits: Traits): Payload {
  return { ...payload, ...checkedTraits(traits) };
}

export async function runAsStep(
  type: Extract<TaskType<WholeStepRun>, { kind: 'step' }>,
  parts: StepParts,
): Promise<void> {
  const { add, ...given } = parts;
  const { spec, files, signal } = parts;
  const inputs = Object.entries(parts.inputs).map(
    ([name, values]) =>
      [
        name,
        values.map((value) => ({
          keys: {},
          ...value,
          time: timeOf(value),
          read: () => files.read(value.uri, signal),
        })),
      ] as const,
  );
  // Values keep the order of the calls, and one that was not awaited is not lost.
  let emitted = Promise.resolve();
  await type.run({
    ...given,
    task: spec.name,
    options: { ...spec.options },
    inputs: Object.fromEntries(inputs),
    emit(content, { parent, ...traits } = {}) {
      emitted = emitted.then(async () => {
        const payloads = Array.isArray(content)
          ? (content as readonly Payload[])
          : [await store(parts, content as PayloadContent)];
        return add(payloads.map((payload) => ({ ...described(payload, traits), ...(parent && { parent }) })));
      });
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
    async publish(content, { key, ...traits } = {}) {
      if (typeof content === 'object' && 'uri' in content) return add(described(content, traits), key);
      await parts.room();
      return add(described(await store(parts, content), traits), key);
    },
  };
}
