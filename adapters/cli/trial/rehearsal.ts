/** What `try` makes of a pipeline, so that it neither reads nor writes where the real one would. */
import { FILE_DROP, type PipelineSpec, type TaskSpec } from '../../../machines/pipelines/spec.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';

/** A task with a service is there for the other tasks, whatever its inputs and outputs. */
const serves = ({ servicePorts }: TaskSpec): boolean => servicePorts.length > 0;

export const isSource = (task: TaskSpec): boolean => task.inputs.length === 0 && !serves(task);

export const isSink = (task: TaskSpec): boolean => task.outputs.length === 0 && !serves(task);

/** Without its sinks, and with sources that only take what is pushed. */
export function rehearsalOf(pipeline: PipelineSpec): PipelineSpec {
  const tasks = pipeline.tasks
    .filter((task) => !isSink(task))
    .map((task) => (isSource(task) ? { ...task, type: FILE_DROP, executor: undefined, routes: [] } : task));
  const links = pipeline.links.filter(({ to }) => tasks.some(({ name }) => name === to.task));
  return { ...pipeline, tasks, links };
}

export function outputsOf({ name: pipeline, tasks }: PipelineSpec): OutputAddress[] {
  return tasks.flatMap(({ name: task, outputs }) =>
    outputs.map(({ name: output }) => ({ pipeline, task, output })),
  );
}

/** The outputs that feed no link, or a sink. */
export function resultsOf(pipeline: PipelineSpec): OutputAddress[] {
  const sinks = pipeline.tasks.filter(isSink).map(({ name }) => name);
  return outputsOf(pipeline).filter(({ task, output }) => {
    const links = pipeline.links.filter(({ from }) => from.task === task && from.output === output);
    return links.length === 0 || links.some(({ to }) => sinks.includes(to.task));
  });
}
