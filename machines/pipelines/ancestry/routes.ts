/** Which inputs descend from one ancestor, as far as the manifest tells. An output is named `task/output`. */
import { certain } from '../../kit/invariant.ts';
import { FILE_SPLIT, type InputSpec, type LinkSpec, type PipelineSpec, type TaskSpec } from '../spec.ts';

/** Inputs of one task whose values are paired by the value of `ancestor` that they come from. */
export interface Family {
  readonly ancestor: string;
  readonly inputs: readonly string[];
}

/** The tasks and links of a pipeline, for walking. */
export class Routes {
  readonly tasks: ReadonlyMap<string, TaskSpec>;
  readonly #into = new Map<string, LinkSpec>();
  readonly #from = new Map<string, LinkSpec[]>();
  readonly #families = new Map<TaskSpec, Family[]>();

  constructor({ tasks, links }: Pick<PipelineSpec, 'tasks' | 'links'>) {
    this.tasks = new Map(tasks.map((task) => [task.name, task]));
    for (const link of links) {
      this.#into.set(`${link.to.task}/${link.to.input}`, link);
      const readers = this.#from.get(sourceOf(link)) ?? [];
      this.#from.set(sourceOf(link), readers);
      readers.push(link);
    }
  }

  readers(output: string): readonly LinkSpec[] {
    return this.#from.get(output) ?? [];
  }

  feeder(task: TaskSpec, input: string): string | undefined {
    const link = this.#into.get(`${task.name}/${input}`);
    return link && sourceOf(link);
  }

  /** The outputs whose values make this task's snapshots. */
  feeders(task: TaskSpec): string[] {
    return drivingInputs(task).flatMap(({ name }) => this.feeder(task, name) ?? []);
  }

  maker(output: string): TaskSpec {
    return certain(this.tasks.get(output.slice(0, output.indexOf('/'))));
  }

  /**
   * The outputs of which each value of this one has exactly one ancestor, itself included and the nearest first.
   * Each comes with the number of steps in between that scatter. A gather undoes its scatter.
   */
  ancestors(output: string): Map<string, number> {
    const found = new Map([[output, 0]]);
    for (const [each, depth] of found) {
      const task = this.maker(each);
      const scattering = task.grouping?.kind === 'gather' ? this.tasks.get(task.grouping.task) : undefined;
      const step = scattering ?? task;
      if (!takesOneOfEach(step)) continue;
      const further = depth + (!scattering && scatters(task, each) ? 1 : 0);
      for (const feeder of this.feeders(step)) if (!found.has(feeder)) found.set(feeder, further);
    }
    return found;
  }

  /** Each input is in at most one, with the nearest ancestor that the most of them share. */
  families(task: TaskSpec): readonly Family[] {
    const known = this.#families.get(task) ?? this.#findFamilies(task);
    this.#families.set(task, known);
    return known;
  }

  #findFamilies(task: TaskSpec): Family[] {
    const single = drivingInputs(task).filter((input) => isSingle(task, input));
    if (task.grouping || task.snapshotPolicy !== 'AllNew' || single.length < 2) return [];
    const candidates = new Map<string, { ancestor: string; inputs: string[] }>();
    for (const { name } of single) {
      const feeder = this.feeder(task, name);
      for (const [ancestor, depth] of feeder === undefined ? [] : this.ancestors(feeder)) {
        const candidate = candidates.get(`${ancestor} ${depth}`) ?? { ancestor, inputs: [] };
        candidates.set(`${ancestor} ${depth}`, candidate);
        // In a cycle, a value meets what came of an earlier one.
        if (this.maker(ancestor) !== task) candidate.inputs.push(name);
        else return [];
      }
    }
    const families: Family[] = [];
    const taken = new Set<string>();
    for (const { ancestor, inputs } of [...candidates.values()].toSorted(
      (a, b) => b.inputs.length - a.inputs.length,
    )) {
      const free = inputs.filter((input) => !taken.has(input));
      if (free.length < 2) continue;
      families.push({ ancestor, inputs: free });
      for (const input of free) taken.add(input);
    }
    return families;
  }
}

export function sourceOf({ from }: Pick<LinkSpec, 'from'>): string {
  return `${from.task}/${from.output}`;
}

export function drivingInputs({ inputs }: Pick<TaskSpec, 'inputs'>): InputSpec[] {
  return inputs.filter(
    ({ name, mergeInto = name }) => !inputs.some((slot) => slot.name === mergeInto && slot.keep),
  );
}

function isSingle({ inputs }: TaskSpec, { name, max, mergeInto }: InputSpec): boolean {
  return max === 1 && mergeInto === undefined && inputs.every((other) => other.mergeInto !== name);
}

/** Each of its values is in exactly one snapshot, as the only one of its input, and that snapshot has results. */
export function takesOneOfEach(task: TaskSpec): boolean {
  return (
    task.snapshotPolicy === 'AllNew' &&
    task.launchPolicy !== 'Restart' &&
    (task.grouping?.kind ?? 'join') === 'join' &&
    drivingInputs(task).every((input) => isSingle(task, input))
  );
}

export function scatters({ name, type, executor, outputs }: TaskSpec, output: string): boolean {
  if (type === FILE_SPLIT && executor === undefined) return true;
  return outputs.some((each) => `${name}/${each.name}` === output && each.each !== undefined);
}

const known = new WeakMap<object, Routes>();

export function routesOf(pipeline: Pick<PipelineSpec, 'tasks' | 'links'>): Routes {
  const routes = known.get(pipeline) ?? new Routes(pipeline);
  known.set(pipeline, routes);
  return routes;
}
