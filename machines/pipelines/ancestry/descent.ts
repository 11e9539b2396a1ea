/**
 * How a value comes to name its ancestors. Only those are named that a task further on pairs or gathers by, and
 * only on the way to that task.
 */
import { own } from '../../kit/own.ts';
import type { PipelineSpec, TaskSpec } from '../spec.ts';
import { drivingValues } from '../values/traits.ts';
import type { Descent, Kinship, SnapshotContents } from '../values/value.ts';
import { drivingInputs, type Routes, routesOf, takesOneOfEach } from './routes.ts';

/** A place among an ancestor's descendants for which no value will come. */
export interface Absence {
  readonly descent: Descent;
  /** Its snapshot failed and was given up. Otherwise it gave no value, as a filter does. */
  readonly discarded?: true;
}

/** The ancestor that this input of a task waits for the descendants of, if any. */
function awaitedBy(routes: Routes, task: TaskSpec, input: string): string | undefined {
  if (!drivingInputs(task).some(({ name }) => name === input)) return undefined;
  if (task.grouping?.kind === 'gather') return task.grouping.task;
  return routes.families(task).find(({ inputs }) => inputs.includes(input))?.ancestor;
}

/** A gathered task is named alone, and an output whose branches meet again as `task/output`. */
export function isGathered(ancestor: string): boolean {
  return !ancestor.includes('/');
}

function isOrigin(ancestor: string, output: string): boolean {
  return ancestor === output || output.startsWith(`${ancestor}/`);
}

function passesOn(task: TaskSpec): boolean {
  return takesOneOfEach(task) || task.grouping?.kind === 'gather';
}

function outputsOf({ name, outputs }: TaskSpec): string[] {
  return outputs.map((output) => `${name}/${output.name}`);
}

/** The outputs on the way from an ancestor to this output, both included. */
function between(routes: Routes, ancestor: string, end: string): Set<string> {
  const above = new Set([end]);
  for (const output of above) {
    const task = routes.maker(output);
    if (!isOrigin(ancestor, output) && passesOn(task))
      for (const feeder of routes.feeders(task)) above.add(feeder);
  }
  const onTheWay = new Set([...above].filter((output) => isOrigin(ancestor, output)));
  for (const output of onTheWay) {
    for (const { to } of routes.readers(output)) {
      const reader = routes.tasks.get(to.task);
      for (const next of reader ? outputsOf(reader) : []) if (above.has(next)) onTheWay.add(next);
    }
  }
  return onTheWay;
}

const named = new WeakMap<PipelineSpec, Map<string, Set<string>>>();

/** The ancestors that the values of an output name. */
export function ancestorsNamedBy(pipeline: PipelineSpec, output: string): ReadonlySet<string> {
  let byOutput = named.get(pipeline);
  if (byOutput === undefined) {
    byOutput = new Map();
    const routes = routesOf(pipeline);
    for (const task of pipeline.tasks) {
      for (const { name } of task.inputs) {
        const [ancestor, feeder] = [awaitedBy(routes, task, name), routes.feeder(task, name)];
        if (ancestor === undefined || feeder === undefined) continue;
        for (const each of between(routes, ancestor, feeder))
          byOutput.set(each, (byOutput.get(each) ?? new Set<string>()).add(ancestor));
      }
    }
    named.set(pipeline, byOutput);
  }
  return byOutput.get(output) ?? new Set();
}

/** What a snapshot takes over from its values: the ancestors on which those agree that name them. */
export function commonDescent({ grouping }: TaskSpec, descents: readonly Descent[]): Descent {
  const gathered = grouping?.kind === 'gather' ? grouping.task : undefined;
  const common = new Map<string, Kinship | undefined>();
  for (const descent of descents) {
    // A gather stands where the snapshot stood that it gathers.
    const steps = gathered === undefined ? 0 : (own(descent, gathered)?.path.length ?? 0);
    for (const [ancestor, kinship] of Object.entries(descent)) {
      const path = kinship.path.slice(0, Math.max(0, kinship.path.length - steps));
      const first = common.get(ancestor);
      if (!common.has(ancestor)) common.set(ancestor, { ...kinship, path });
      else if (first?.id !== kinship.id || String(first.path) !== String(path))
        common.set(ancestor, undefined);
    }
  }
  return Object.fromEntries(
    [...common].flatMap(([ancestor, kinship]) =>
      kinship && ancestor !== gathered ? [[ancestor, kinship]] : [],
    ),
  );
}

export function descentOfSnapshot(task: TaskSpec, contents: SnapshotContents): Descent {
  const values = drivingValues(task, contents).flat();
  return commonDescent(
    task,
    values.map(({ descent = {} }) => descent),
  );
}

/** How one value, or the lack of any, came of a snapshot. */
export interface Birth {
  readonly output: string;
  readonly inherited: Descent;
  /** The snapshot, in case it is gathered. */
  readonly snapshot?: Omit<Kinship, 'path'>;
  readonly id?: string;
  /** Which of the snapshot's values on this output it is, and of how many. */
  readonly place?: readonly [index: number, of: number];
}

export function descentOf(pipeline: PipelineSpec, birth: Birth): Descent | undefined {
  const { output, inherited, snapshot, id, place } = birth;
  const step = place && place[1] > 1 ? [place] : [];
  const entries = [...ancestorsNamedBy(pipeline, output)].flatMap((ancestor): [string, Kinship][] => {
    if (ancestor === output) return id === undefined ? [] : [[ancestor, { id, path: [] }]];
    const above = isOrigin(ancestor, output)
      ? snapshot && { ...snapshot, path: [] }
      : own(inherited, ancestor);
    return above ? [[ancestor, { ...above, path: [...above.path, ...step] }]] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** The nearest inputs that would wait for ever for a value of this descent from these outputs. They pass it on. */
export function awaiting(
  pipeline: PipelineSpec,
  outputs: readonly string[],
  descent: Descent,
): { task: string; input: string }[] {
  const routes = routesOf(pipeline);
  const found: { task: string; input: string }[] = [];
  const reached = new Set(outputs);
  for (const output of reached) {
    for (const { to } of routes.readers(output)) {
      const task = routes.tasks.get(to.task);
      // Setting a partner aside would end the run of a server.
      if (task === undefined || task.launchPolicy === 'Restart') continue;
      const ancestor = awaitedBy(routes, task, to.input);
      if (ancestor !== undefined && own(descent, ancestor)) found.push(to);
      else if (passesOn(task) && drivingInputs(task).some(({ name }) => name === to.input))
        for (const next of outputsOf(task)) reached.add(next);
    }
  }
  return found;
}
