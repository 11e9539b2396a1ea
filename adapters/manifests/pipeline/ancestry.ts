/** Checks that a gather can know its parts, and points out the shapes that would mix files, or group none. */
import type { TaskTypeDefinitions } from '../../../actors/ports/task-types.ts';
import {
  drivingInputs,
  type Routes,
  routesOf,
  scatters,
  takesOneOfEach,
} from '../../../machines/pipelines/ancestry/routes.ts';
import type { PipelineSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { hint, quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';

export function checkAncestry(pipeline: PipelineSpec, types: TaskTypeDefinitions, report: Report): void {
  if (report.failed) return;
  const routes = routesOf(pipeline);
  pipeline.tasks.forEach((task, index) => {
    const path = ['spec', 'tasks', index];
    if (report.full) return;
    if (task.grouping?.kind === 'gather') {
      const fault = gatherFault(routes, task, task.grouping.task);
      if (fault !== undefined) report.error([...path, 'gather'], fault);
    } else if (task.grouping === undefined && task.snapshotPolicy === 'AllNew') {
      warnOfCounting(routes, task, path, report);
      warnOfArrival(routes, task, path, report);
    } else if (task.grouping && 'by' in task.grouping) {
      for (const message of lackingKeys(routes, task, task.grouping.by, types))
        report.warn([...path, task.grouping.kind, 'by'], message);
    }
  });
}

/** Every output that this one's values can come from, itself included. */
function above(routes: Routes, output: string): Set<string> {
  const found = new Set([output]);
  for (const each of found) for (const feeder of routes.feeders(routes.maker(each))) found.add(feeder);
  return found;
}

function whyNotOneOfEach({ grouping, snapshotPolicy, launchPolicy, inputs }: TaskSpec): string {
  if (grouping && grouping.kind !== 'join') return `has "${grouping.kind}"`;
  if (snapshotPolicy !== 'AllNew') return `is ${snapshotPolicy}`;
  if (launchPolicy === 'Restart') return 'is Restart';
  return inputs.some(({ mergeInto }) => mergeInto) ? 'merges inputs' : 'takes several values at once';
}

function gatherFault(routes: Routes, gather: TaskSpec, name: string): string | undefined {
  const origin = routes.tasks.get(name);
  if (origin === undefined) return `there is no task ${quote(name)}${hint(name, [...routes.tasks.keys()])}`;
  if (origin === gather) return 'must name a task before this one';
  if (origin.launchPolicy === 'Restart') return `${quote(name)} is Restart, so none of its snapshots ends`;
  const descends = (output: string): boolean =>
    [...above(routes, output)].some((each) => routes.maker(each) === origin);
  const stray = drivingInputs(gather).find((input) => !descends(routes.feeder(gather, input.name) ?? ''));
  if (stray)
    return `the input ${stray.name} does not descend from ${quote(name)}; give it "keep: latest", or join it in another task`;
  const onTheWay = new Set(routes.feeders(gather));
  for (const output of onTheWay) {
    const task = routes.maker(output);
    if (task === origin) continue;
    const lost = (cause: string): string =>
      `the parts of ${quote(name)} cannot be counted, since ${quote(task.name)} ${cause}`;
    if (task === gather) return lost('feeds itself');
    const step: TaskSpec = (task.grouping?.kind === 'gather' && routes.tasks.get(task.grouping.task)) || task;
    const inputs = drivingInputs(step).filter((input) => descends(routes.feeder(step, input.name) ?? ''));
    if (step === origin || inputs.length === 0) return lost('has gathered them already');
    if (!takesOneOfEach(step))
      return lost(step === task ? whyNotOneOfEach(step) : `gathers a task that ${whyNotOneOfEach(step)}`);
    const isPaired = routes
      .families(step)
      .some((family) => inputs.every((input) => family.inputs.includes(input.name)));
    if (inputs.length > 1 && !isPaired)
      return lost('gets them on several inputs that are not paired by their ancestor');
    for (const input of inputs) onTheWay.add(routes.feeder(step, input.name) ?? '');
  }
  return undefined;
}

/** No error, since `push --set` can give a value of any output a key. */
function lackingKeys(
  routes: Routes,
  task: TaskSpec,
  by: readonly string[],
  types: TaskTypeDefinitions,
): string[] {
  const mayGive = (maker: TaskSpec, key: string): boolean => {
    const builtIn = maker.executor ? undefined : types.get(maker.type ?? '');
    return builtIn?.mayGiveKey?.(maker, key) ?? maker.inputs.length === 0;
  };
  return drivingInputs(task).flatMap(({ name }) => {
    const feeder = routes.feeder(task, name);
    if (feeder === undefined) return [];
    const makers = [...above(routes, feeder)].map((output) => routes.maker(output));
    return by
      .filter((key) => !makers.some((maker) => mayGive(maker, key)))
      .map(
        (key) =>
          `no value of the input ${name} gets the key ${quote(key)}, so all would be set aside; capture it in a pattern, as {${key}}`,
      );
  });
}

function warnOfCounting(routes: Routes, task: TaskSpec, path: Path, report: Report): void {
  task.inputs.forEach(({ name, min }, index) => {
    const feeder = min > 1 ? routes.feeder(task, name) : undefined;
    const ancestors = feeder === undefined ? [] : [...routes.ancestors(feeder).keys()];
    const scatter = ancestors.find((output) => scatters(routes.maker(output), output));
    if (scatter === undefined) return;
    const from = routes.maker(scatter).name;
    report.warn(
      [...path, 'inputs', index],
      `takes ${min} parts of ${from} by their number, so one that fails or is missing mixes all later files; for each file's own parts write "gather: ${from}", and for any ${min} "batch: {max: ${min}}"`,
    );
  });
}

function warnOfArrival(routes: Routes, task: TaskSpec, path: Path, report: Report): void {
  const single = drivingInputs(task).filter(
    ({ name, max, mergeInto }) =>
      max === 1 && !mergeInto && task.inputs.every((other) => other.mergeInto !== name),
  );
  if (single.length < 2) return;
  const families = routes.families(task);
  // One input speaks for its family.
  const apart = single.filter(({ name }) => !families.some(({ inputs }) => inputs.indexOf(name) > 0));
  const sources = apart.map(({ name }) => above(routes, routes.feeder(task, name) ?? ''));
  // In a cycle, meeting what came of an earlier value is the point.
  if (sources.some((outputs) => [...outputs].some((output) => routes.maker(output) === task))) return;
  const watched = apart.filter((_, index) =>
    [...(sources[index] ?? [])].some((output) => routes.maker(output).type === 'FolderWatch'),
  );
  const all = sources.flatMap((outputs) => [...outputs]);
  const meetAgain = new Set(all).size < all.length;
  if (watched.length < 2 && !meetAgain) return;
  const names = (meetAgain ? apart : watched).map(({ name }) => name).join(' and ');
  const cause = meetAgain ? 'as their branches are not one to one' : 'whatever their files are called';
  report.warn(
    [...path, 'inputs'],
    `${names} are paired in the order of arrival, ${cause}; to pair by a key, such as one that a pattern like "{sample}_R1.txt" captures, write "join: {by: sample}"`,
  );
}
