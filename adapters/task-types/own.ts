import type { Files } from '../../actors/ports/files.ts';
import type { InputValue, OwnTaskType, PayloadContent } from '../../actors/ports/own-task-types.ts';
import type { SourceContext, StepContext, TaskType, TaskTypes } from '../../actors/ports/task-types.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { Payload, ValueRef } from '../../machines/pipelines/values/value.ts';
import { payloadOf } from './context.ts';

/** The built-in types and an embedder's. Refuses one that has a built-in's name, or not a type's shape. */
export function withOwnTypes(
  builtIn: TaskTypes,
  taken: readonly string[],
  own: Readonly<Record<string, OwnTaskType>> = {},
): TaskTypes {
  const all = new Map(builtIn);
  for (const [name, type] of Object.entries(own)) {
    if (taken.includes(name)) throw new Refused(`the task type ${name} is built in; give yours another name`);
    if (!['step', 'source'].includes(type?.kind) || typeof type.run !== 'function')
      throw new Refused(`the task type ${name} needs a "kind" of "step" or "source", and a function "run"`);
    all.set(name, async () => adapted(type));
  }
  return all;
}

function adapted(type: OwnTaskType): TaskType {
  if (type.kind === 'source') {
    return {
      kind: 'source',
      run: (context) =>
        type.run({
          ...common(context),
          async publish(content, { name, key } = {}) {
            await context.room();
            return context.publish(await stored(context, content, name), key);
          },
        }),
    };
  }
  return {
    kind: 'step',
    async run(context) {
      const readable = ({ id, size, name, uri }: ValueRef): InputValue => ({
        id,
        size,
        name,
        read: () => context.files.read(uri, context.signal),
      });
      const inputs = Object.entries(context.inputs).map(
        ([name, values]) => [name, values.map(readable)] as const,
      );
      // Values keep the order of the calls, and one that was not awaited is not lost.
      let emitted = Promise.resolve();
      await type.run({
        ...common(context),
        snapshotId: context.snapshotId,
        inputs: Object.fromEntries(inputs),
        emit(content, { name } = {}) {
          emitted = emitted.then(async () => context.emit([await stored(context, content, name)]));
          emitted.catch(() => {});
          return emitted;
        },
      });
      await emitted;
    },
  };
}

function common({ pipeline, task, signal }: StepContext | SourceContext): {
  pipeline: string;
  task: string;
  options: Record<string, string>;
  signal: AbortSignal;
} {
  return { pipeline, task: task.name, options: { ...task.options }, signal };
}

async function stored(
  { files, signal }: { files: Files; signal: AbortSignal },
  content: PayloadContent,
  name: string | undefined,
): Promise<Payload> {
  const binary = 'application/octet-stream';
  let payload: Payload;
  if (typeof content === 'string') payload = await files.putSmall(Buffer.from(content), 'text/plain');
  else if (content instanceof Uint8Array) payload = await files.putSmall(content, binary);
  else payload = await payloadOf(files, content, binary, { signal });
  return name === undefined ? payload : { ...payload, name };
}
