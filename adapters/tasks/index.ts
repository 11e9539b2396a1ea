import type { TaskType, TaskTypes } from '../../actors/ports/task-types.ts';

/** FileDrop is not here: the HTTP server feeds it. `sync` says whether a sink flushes what it writes. */
export function builtInTaskTypes({ sync = true }: { readonly sync?: boolean } = {}): TaskTypes {
  let sink: TaskType | undefined;
  return new Map<string, () => Promise<TaskType>>([
    ['FileSplit', async () => (await import('./file-split.ts')).fileSplit],
    ['JSONQuery', async () => (await import('./json-query.ts')).jsonQuery],
    ['REST', async () => (await import('./rest.ts')).rest],
    ['FolderSink', async () => (sink ??= (await import('./folder-sink.ts')).folderSink(sync))],
    ['FolderWatch', async () => (await import('./folder-watch.ts')).folderWatch],
    ['Schedule', async () => (await import('./schedule.ts')).schedule],
    ['NATS', async () => (await import('./nats.ts')).nats],
  ]);
}
