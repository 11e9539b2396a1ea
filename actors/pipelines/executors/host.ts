/** What a run on the host gets in place of mounts. */
import { bytesIn, onHost, textIn, volumesIn } from '../../../machines/pipelines/executors/mounts.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { workspaceName } from '../runners/naming.ts';
import type { Stage } from '../stage.ts';

/** Gives the function that fits the paths in a manifest's text to the runtime. */
export function placing(stage: Stage, order: RunOrder): (text: string) => string {
  const { executor } = order.plan.spec;
  if (stage.runtime.isolated || executor === undefined) return (text) => text;
  return onHost(executor, stage.files.workspace(workspaceName(stage, order)));
}

export async function furnishHost(stage: Stage, order: RunOrder): Promise<void> {
  const { executor } = order.plan.spec;
  if (stage.runtime.isolated || executor === undefined) return;
  const place = placing(stage, order);
  const files = (executor.files ?? []).map((file) => {
    const text = textIn(file);
    const contents = text === undefined ? bytesIn(file) : new TextEncoder().encode(place(text));
    return { path: file.path, contents, executable: file.executable };
  });
  const volumes = volumesIn(executor).map(({ source, target, mode = '' }) => ({
    source,
    target,
    readOnly: mode.split(',').includes('ro'),
  }));
  if (files.length + volumes.length > 0)
    await stage.files.workspace(workspaceName(stage, order)).furnish({ files, volumes });
}
