/** What `try` makes of a pipeline, so that it neither reads nor writes where the real one would. */
import { join, resolve } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { FILE_DROP, type PipelineSpec, type TaskSpec } from '../../../machines/pipelines/spec.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';

/** A task with a service is there for the other tasks, whatever its inputs and outputs. */
const serves = ({ servicePorts }: TaskSpec): boolean => servicePorts.length > 0;

export const isSource = (task: TaskSpec): boolean => task.inputs.length === 0 && !serves(task);

export const isSink = (task: TaskSpec): boolean => task.outputs.length === 0 && !serves(task);

const FOLDER_SINK = 'FolderSink';

export const isWatcher = ({ type, executor }: TaskSpec): boolean => type === 'FolderWatch' && !executor;

/** A sink whose work can be done in a folder instead, under the same names. */
const namesFiles = (task: TaskSpec): boolean =>
  isSink(task) && !task.executor && (task.type === FOLDER_SINK || task.options.fileName !== undefined);

function diverted(task: TaskSpec, out: string): TaskSpec {
  const named = Object.entries(task.options).filter(([name]) => ['fileName', 'onConflict'].includes(name));
  return {
    ...task,
    type: FOLDER_SINK,
    options: { ...Object.fromEntries(named), path: resolve(out, task.name) },
  };
}

export function checkOut({ tasks }: PipelineSpec, out: string): void {
  for (const task of tasks.filter((each) => isWatcher(each) || each.type === FOLDER_SINK)) {
    const own = join(resolve(task.options.path ?? ''), '/');
    if (tasks.some(({ name }) => `${resolve(out, name)}/`.startsWith(own)))
      throw new Refused(
        `--out would write into ${task.options.path}, which is the folder of ${task.name}: name another`,
      );
  }
}

/** With sources that only take what is pushed, and without sinks, but for those that can write into `out`. */
export function rehearsalOf(pipeline: PipelineSpec, out?: string): PipelineSpec {
  const tasks = pipeline.tasks
    .flatMap((task) =>
      out !== undefined && namesFiles(task) ? diverted(task, out) : isSink(task) ? [] : task,
    )
    .map((task) => (isSource(task) ? { ...task, type: FILE_DROP, executor: undefined, routes: [] } : task));
  const links = pipeline.links.filter(({ to }) => tasks.some(({ name }) => name === to.task));
  return { ...pipeline, tasks, links };
}

export function outputsOf({ name: pipeline, tasks }: PipelineSpec): OutputAddress[] {
  return tasks.flatMap(({ name: task, outputs }) =>
    outputs.map(({ name: output }) => ({ pipeline, task, output })),
  );
}

/** The outputs that feed no link, or a sink that the rehearsal lacks. */
export function resultsOf(pipeline: PipelineSpec, rehearsal: PipelineSpec): OutputAddress[] {
  const lacks = (task: string): boolean => !rehearsal.tasks.some(({ name }) => name === task);
  return outputsOf(pipeline).filter(({ task, output }) => {
    const links = pipeline.links.filter(({ from }) => from.task === task && from.output === output);
    return links.length === 0 || links.some(({ to }) => lacks(to.task));
  });
}
