/** Where the files and folders that `try` is given go in, and with which keys. */
import { stat } from 'node:fs/promises';
import { basename, resolve } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { isFileDrop, type PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import type { Keys, OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { type FileUpload, uploadsOf } from '../arguments/input.ts';
import type { Toolbox } from '../toolbox.ts';
import { isSource, isWatcher, outputsOf } from './rehearsal.ts';

interface Entrance extends OutputAddress {
  /** Of a `FolderWatch`. */
  readonly watched?: { readonly path: string; readonly pattern: string };
}

interface Entry {
  readonly to: Entrance;
  readonly path: string;
  readonly keys?: Keys;
}

export interface TrialInput {
  readonly to: OutputAddress;
  readonly uploads: readonly FileUpload[];
}

export const nameOf = ({ task, output }: OutputAddress): string => `${task}/${output}`;

export async function deliveriesOf(
  tools: Toolbox,
  pipeline: PipelineSpec,
  inputs: readonly string[],
  { to: chosen, set }: { readonly to?: string; readonly set?: Keys },
): Promise<TrialInput[]> {
  const { takenFrom, keysOfFile } = await tools.folderWatching();
  const all = outputsOf(pipeline).map((output): Entrance => {
    const { path = '', pattern } =
      pipeline.tasks.find((task) => task.name === output.task && isWatcher(task))?.options ?? {};
    return path ? { ...output, watched: { path: resolve(path), pattern: pattern || '*' } } : output;
  });
  const drops = pipeline.tasks.filter(isFileDrop);
  const usualTasks = (drops.length > 0 ? drops : pipeline.tasks.filter(isSource)).map(({ name }) => name);
  const usual = all.filter((each) =>
    chosen === undefined ? usualTasks.includes(each.task) : [nameOf(each), each.task].includes(chosen),
  );
  const only = usual.length === 1 ? usual : [];
  const unclear = (input: string): Refused =>
    new Refused(
      `say where the files go in with --to, and one of: ${all.map(nameOf).join(', ')}; nothing tells it of ${input}`,
    );
  const watchOneFolder = (some: readonly Entrance[]): boolean =>
    new Set(some.map(({ watched }) => watched?.path)).size === 1;

  function forFile(path: string): Entry[] {
    const entries = usual.map((to) => ({
      to,
      path,
      keys: to.watched && path !== '-' ? keysOfFile(path, to.watched.pattern) : undefined,
    }));
    if (only.length > 0) return entries;
    const matching = entries.filter(({ keys }) => keys !== undefined);
    if (!watchOneFolder(matching.map(({ to }) => to))) throw unclear(path);
    return matching;
  }

  /** Among several watched folders, it stands for the one whose name it has. */
  async function forFolder(folder: string): Promise<Entry[]> {
    const watchers = (chosen === undefined ? all : only).filter(({ watched }) => watched);
    const namesakes = watchers.filter(
      ({ watched }) => basename(watched?.path ?? '') === basename(resolve(folder)),
    );
    const takers = watchers.length === 0 ? only : [watchers, namesakes].find(watchOneFolder);
    if (!takers?.length) throw unclear(folder);
    const patternOf = ({ watched }: Entrance): string => watched?.pattern ?? '**';
    const found = await Promise.all(
      takers.map(async (to) =>
        [...(await takenFrom(folder, patternOf(to)))].map(([path, keys]) => ({ to, path, keys })),
      ),
    );
    if (found.flat().length > 0) return found.flat();
    throw new Refused(`no file in ${folder} matches ${takers.map(patternOf).join(' or ')}`);
  }

  const byInput: Entry[][] = [];
  for (const input of inputs) {
    const stats = input === '-' ? undefined : await stat(input).catch(() => undefined);
    byInput.push(stats?.isDirectory() ? await forFolder(input) : forFile(input));
  }
  const deliveries = all.map(async ({ watched: _, ...to }) => {
    const entries = byInput.flat().filter((entry) => nameOf(entry.to) === nameOf(to));
    const uploads = await uploadsOf(entries.map(({ path }) => path));
    const keysAt = (index: number): Keys => ({ ...entries[index]?.keys, ...set });
    return {
      to,
      uploads: uploads.map((upload, index) => ({ ...upload, ...checkedTraits({ keys: keysAt(index) }) })),
    };
  });
  return Promise.all(deliveries);
}
