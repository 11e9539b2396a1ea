/** What the short form of a manifest leaves out. */
import type { TaskTypeDefinitions } from '../../../actors/ports/task-types.ts';
import { hint, quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { WrittenTask } from './schema.ts';

/** A built-in type publishes its own values, on the output `out` unless another is named. */
export function withDefaults(task: WrittenTask, types: TaskTypeDefinitions): WrittenTask {
  if (task.executor || !types.get(task.type ?? '')?.writes) return task;
  const outputs = task.outputs.length > 0 ? task.outputs : [{ name: 'out' }];
  const concurrency = task.concurrency ?? types.get(task.type ?? '')?.concurrency;
  return { ...task, concurrency, outputs: outputs.map((output) => ({ ready: 'Auto', ...output })) };
}

interface PlacedLink {
  readonly name: string;
  /** Absent if its fault has been reported. */
  readonly sourceRef: string | undefined;
  readonly destinationRef: string;
  readonly path: Path;
  readonly sourcePath: Path;
  readonly destinationPath: Path;
}

/** The links that inputs make with `from`. */
export function linksOfInputs(tasks: readonly WrittenTask[], report: Report): PlacedLink[] {
  const byName = new Map(tasks.map((task) => [task.name, task]));

  function sourceOf(from: string, path: Path): string | undefined {
    if (from.includes('/')) return from;
    if (report.full) return undefined;
    const outputs = byName.get(from)?.outputs.map(({ name }) => `${from}/${name}`);
    if (!outputs)
      return report.error(path, `there is no task ${quote(from)}${hint(from, [...byName.keys()])}`);
    if (outputs.length === 1) return outputs[0];
    const lack = outputs.length === 0 ? 'no output' : `several outputs; write ${outputs.join(' or ')}`;
    return report.error(path, `task ${quote(from)} has ${lack}`);
  }

  return tasks.flatMap((task, taskIndex) =>
    task.inputs.flatMap(({ name, from }, index) => {
      if (from === undefined) return [];
      const path = ['spec', 'tasks', taskIndex, 'inputs', index, 'from'];
      const ends = { sourceRef: sourceOf(from, path), destinationRef: `${task.name}/${name}` };
      return { name: `${task.name}.${name}`, ...ends, path, sourcePath: path, destinationPath: path };
    }),
  );
}
