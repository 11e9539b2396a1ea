import type { TaskType, TaskTypeDefinitions, TaskTypes } from '../actors/ports/task-types.ts';
import { manifestReaderFor } from '../adapters/manifests/index.ts';
import { fileDrop } from '../adapters/task-types/file-drop/index.ts';
import { fileSplit } from '../adapters/task-types/file-split/index.ts';
import { folderSink } from '../adapters/task-types/folder-sink/index.ts';
import { folderWatch } from '../adapters/task-types/folder-watch/index.ts';
import { jsonQuery } from '../adapters/task-types/json-query/index.ts';
import { nats } from '../adapters/task-types/nats/index.ts';
import { rest } from '../adapters/task-types/rest/index.ts';
import { schedule } from '../adapters/task-types/schedule/index.ts';

/** By the name that a task gives as its `type`. */
export const TASK_TYPES: TaskTypeDefinitions = new Map([
  ['FileDrop', fileDrop],
  ['FileSplit', fileSplit],
  ['JSONQuery', jsonQuery],
  ['REST', rest],
  ['FolderWatch', folderWatch],
  ['FolderSink', folderSink],
  ['Schedule', schedule],
  ['NATS', nats],
]);

export const manifestReader = manifestReaderFor(TASK_TYPES);

/** The types that run something, for one agent. */
export function builtInTaskTypes({ sync = true }: { readonly sync?: boolean } = {}): TaskTypes {
  const types = new Map<string, () => Promise<TaskType>>();
  for (const [name, { load }] of TASK_TYPES) {
    let loaded: Promise<TaskType> | undefined;
    if (load) types.set(name, () => (loaded ??= load({ sync })));
  }
  return types;
}
