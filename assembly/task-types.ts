import type { AgentOptions } from '../actors/ports/agent.ts';
import type { HubUplink } from '../actors/ports/forward.ts';
import type { BuiltInType, TaskTypeDefinitions, TaskTypes } from '../actors/ports/task-types.ts';
import { manifestReaderFor } from '../adapters/manifests/index.ts';
import { fileDrop } from '../adapters/task-types/file-drop/index.ts';
import { fileSplit } from '../adapters/task-types/file-split/index.ts';
import { folderSink } from '../adapters/task-types/folder-sink/index.ts';
import { folderWatch } from '../adapters/task-types/folder-watch/index.ts';
import { forward } from '../adapters/task-types/forward/index.ts';
import { jq } from '../adapters/task-types/jq/index.ts';
import { jsonQuery } from '../adapters/task-types/json-query/index.ts';
import { mqtt, mqttSink } from '../adapters/task-types/mqtt/index.ts';
import { nats } from '../adapters/task-types/nats/index.ts';
import { rest } from '../adapters/task-types/rest/index.ts';
import { s3Sink } from '../adapters/task-types/s3-sink/index.ts';
import { schedule } from '../adapters/task-types/schedule/index.ts';
import { Refused } from '../machines/kit/errors.ts';
import type { PipelineSpec } from '../machines/pipelines/spec.ts';

/** By the name that a task gives as its `type`. */
export const TASK_TYPES: TaskTypeDefinitions = new Map([
  ['FileDrop', fileDrop],
  ['FileSplit', fileSplit],
  ['JSONQuery', jsonQuery],
  ['JQ', jq],
  ['REST', rest],
  ['FolderWatch', folderWatch],
  ['FolderSink', folderSink],
  ['S3Sink', s3Sink],
  ['Schedule', schedule],
  ['NATS', nats],
  ['MQTT', mqtt],
  ['MQTTSink', mqttSink],
  ['Forward', forward],
]);

export const manifestReader = manifestReaderFor(TASK_TYPES);

/** For an agent that has joined no hub, a sentence for each task that needs one. */
export function hubObjections({ tasks }: PipelineSpec): string[] {
  return tasks
    .filter((task) => TASK_TYPES.get(task.type ?? '')?.needsHub?.(task))
    .map(
      ({ name }) =>
        `${name} has no "url", so it delivers to a hub, and this agent was started without --join`,
    );
}

/** The types that run something, for one agent. Refuses an embedder's that has a built-in's name, or not a type's shape. */
export function taskTypesFor(
  { sync = true, taskTypes = {} }: Pick<AgentOptions, 'sync' | 'taskTypes'> = {},
  hub?: HubUplink,
): TaskTypes {
  const types = new Map<string, () => Promise<BuiltInType>>();
  for (const [name, { load, options, sendsOut, isPure }] of TASK_TYPES) {
    let loaded: Promise<BuiltInType> | undefined;
    if (!load) continue;
    const once = (): Promise<BuiltInType> =>
      (loaded ??= load({ sync, hub }).then((type) => ({ ...type, options })));
    types.set(name, Object.assign(once, { sendsOut, isPure }));
  }
  for (const [name, type] of Object.entries(taskTypes)) {
    if (TASK_TYPES.has(name)) throw new Refused(`the task type ${name} is built in; give yours another name`);
    if (!['step', 'source'].includes(type?.kind) || typeof type.run !== 'function')
      throw new Refused(`the task type ${name} needs a "kind" of "step" or "source", and a function "run"`);
    types.set(name, async () => type);
  }
  return types;
}
