/** What the manual says of joins, groups, gathers and windows, worked out from lineage and without the agent's rules. */
import type { TaskShape } from '../scenario.ts';
import type { User } from '../user.ts';
import type { Texts } from '../workloads.ts';
import type { Violation } from '../world.ts';
import type { Cut } from './policies.ts';

export interface Seen {
  readonly id: string;
  readonly text: string;
  readonly inputs: Cut;
  readonly key?: string;
  readonly time?: string;
}

/** How a snapshot ended, as an outsider sees it. */
export interface Ending {
  readonly inputs: Cut;
  /** By output. */
  readonly made: Texts;
  setAside?: string;
  unmatched?: boolean;
  /** It had no values. */
  isVoid?: boolean;
}

interface View {
  readonly tasks: readonly TaskShape[];
  readonly streams: ReadonlyMap<string, Seen[]>;
  readonly endings: ReadonlyMap<string, Map<number, Ending>>;
  readonly user: User;
  /** How many groups the task's journal has open. */
  readonly groups: number;
}

/** The snapshots that are owed, the values that must be set aside, and the snapshots that must not run unasked. */
interface Owed {
  runs: Cut[];
  refused: Cut[];
  partial?: Cut[];
  mostOpen?: number;
}

const ONE_OF_EACH = ['map', 'auto', 'filter', 'custom', 'split', 'join', 'keyed'];
const idsOf = (values: Seen[]) => values.map(({ id }) => id);
const snapshotOf = ({ id }: Seen) => /-s\d+/.exec(id)?.[0];

/** The nearest task that both inputs descend from through equally many splits. */
function ancestorOf({ from }: TaskShape, tasks: readonly TaskShape[]): string | undefined {
  const [left, right] = from.map((feeder) => {
    const depths = new Map([[feeder, 0]]);
    for (const [name, depth] of depths) {
      const task = tasks.find((each) => each.name === name);
      for (const next of task && ONE_OF_EACH.includes(task.kind) ? task.from : [])
        if (!depths.has(next)) depths.set(next, depth + Number(task?.kind === 'split'));
    }
    return depths;
  });
  return [...left].find(([name, depth]) => right.get(name) === depth)?.[0];
}

export function sortsByItself(shape: TaskShape, tasks: readonly TaskShape[]): boolean {
  if (shape.kind === 'join') return ancestorOf(shape, tasks) !== undefined;
  return ['batch', 'keyed', 'group', 'quiet', 'timed', 'gather'].includes(shape.kind);
}

/** What has come of a value at the end of a chain of tasks. */
function offspring(
  id: string,
  chain: readonly string[],
  view: View,
): { ids: string[]; open?: boolean; discarded?: boolean } {
  const [task, ...rest] = chain;
  if (task === undefined) return { ids: [id] };
  const last = [...(view.endings.get(task) ?? [])]
    .sort(([a], [b]) => a - b)
    .findLast(([, { inputs }]) => inputs.a?.[0] === id)?.[1];
  if (last?.setAside && view.user.discarded.has(last.setAside)) return { ids: [], discarded: true };
  if (last === undefined || last.setAside) return { ids: [], open: true };
  const children = (view.streams.get(task) ?? []).filter(({ inputs }) => inputs.a?.[0] === id);
  const below = children.map((child) => offspring(child.id, rest, view));
  return {
    ids: below.flatMap(({ ids }) => ids),
    open: below.some(({ open }) => open),
    discarded: below.some(({ discarded }) => discarded),
  };
}

/** The tasks from a drop down to this one. */
function chainTo(name: string, { tasks }: View): string[] {
  const task = tasks.find((each) => each.name === name);
  return task ? [...chainTo(task.from[0], { tasks } as View), name] : [];
}

function gathered({ from }: TaskShape, view: View): Owed {
  const wholes = (view.streams.get('drop') ?? []).map(({ id }) =>
    offspring(id, chainTo(from[0], view), view),
  );
  const done = wholes.filter(({ open, ids }) => !open && ids.length > 0);
  const cutOf = ({ ids }) => ({ a: ids });
  return {
    mostOpen: wholes.filter(({ open }) => open).length,
    runs: done.map(cutOf),
    refused: [],
    partial: done.filter(({ discarded }) => discarded).map(cutOf),
  };
}

function pairedByAncestor(shape: TaskShape, view: View): Owed {
  const ancestor = ancestorOf(shape, view.tasks);
  const byId = new Map(
    [...view.streams].flatMap(([task, values]) =>
      values.map((value) => [value.id, { task, value }] as const),
    ),
  );
  const placeOf = (id: string): string | undefined => {
    const { task = '', value } = byId.get(id) ?? {};
    if (task === ancestor) return id;
    if (!value || !ONE_OF_EACH.includes(view.tasks.find(({ name }) => name === task)?.kind ?? ''))
      return undefined;
    const above = new Set(Object.values(value.inputs).flatMap(([parent]) => placeOf(parent) ?? []));
    const siblings = (view.streams.get(task) ?? []).filter((each) => snapshotOf(each) === snapshotOf(value));
    return above.size === 1
      ? `${[...above][0]}${siblings.length > 1 ? ` ${siblings.indexOf(value)}` : ''}`
      : undefined;
  };
  const [a, b] = shape.from.map((feeder) =>
    (view.streams.get(feeder) ?? []).map((value) => ({ ...value, key: placeOf(value.id) ?? '' })),
  );
  const { runs } = joined(a, b);
  // Only the scenarios with keys filter or discard, and their branches are plain chains from one drop.
  const hasAbsences = view.user.discarded.size > 0 || view.tasks.some(({ kind }) => kind === 'filter');
  const refused = (hasAbsences ? (view.streams.get('drop') ?? []) : []).flatMap(({ id }) => {
    const [left, right] = shape.from.map((feeder) => offspring(id, chainTo(feeder, view), view));
    if (left.open || right.open || left.ids.length === right.ids.length) return [];
    return left.ids.length > 0 ? { a: left.ids } : { b: right.ids };
  });
  return { runs, refused };
}

function byKey(values: Seen[]): Seen[][] {
  return [...new Set(values.map(({ key }) => key))].flatMap((key) =>
    key === undefined ? [] : [values.filter((value) => value.key === key)],
  );
}

function keyless(input: string, values: Seen[]): Cut[] {
  return values.filter(({ key }) => key === undefined).map(({ id }) => ({ [input]: [id] }));
}

function joined(a: Seen[], b: Seen[]): Owed {
  const runs = byKey(a).flatMap((lefts) => {
    const rights = b.filter(({ key }) => key === lefts[0].key);
    return lefts.slice(0, rights.length).map(({ id }, index) => ({ a: [id], b: [rights[index].id] }));
  });
  return { runs, refused: [...keyless('a', a), ...keyless('b', b)] };
}

/** Ten seconds long, with five of grace. */
function windowed(values: Seen[]): Owed {
  const owed: Owed = { runs: [], refused: keyless('a', values) };
  let open: { key: string; end: number; isBehind: boolean; values: Seen[] }[] = [];
  const through = new Map<string, number>();
  const timeOf = ({ time = '' }: Seen) => Date.parse(time) / 1000;
  let latest = -Infinity;
  for (const value of values) {
    const { key } = value;
    if (key === undefined) continue;
    const end = Math.floor(timeOf(value) / 10) * 10 + 10;
    if (end <= (through.get(key) ?? -Infinity)) {
      owed.refused.push({ a: [value.id] });
      continue;
    }
    if (!open.some((each) => each.key === key && each.end === end))
      open.push({ key, end, isBehind: end + 5 <= latest, values: [] });
    open.find((each) => each.key === key && each.end === end)?.values.push(value);
    latest = Math.max(latest, timeOf(value));
    through.set(key, Math.max(through.get(key) ?? -Infinity, timeOf(value) - 5));
    for (const due of open.filter(
      (each) => each.end + 5 <= timeOf(value) && (each.key === key || !each.isBehind),
    )) {
      owed.runs.push({ a: idsOf(due.values.toSorted((x, y) => timeOf(x) - timeOf(y))) });
      through.set(due.key, Math.max(through.get(due.key) ?? -Infinity, due.end));
      open = open.filter((each) => each !== due);
    }
  }
  return owed;
}

/** Where a timer cuts is free. So the cuts that were made are owed, if they are the values in their order. */
function cutAnywhere(lanes: Seen[][], made: readonly Cut[], most: number): Cut[] {
  return lanes.flatMap((lane) => {
    const cuts: Cut[] = [];
    for (let left = idsOf(lane); left.length > 0; left = left.slice(cuts.at(-1)?.a.length))
      cuts.push({
        a: left.slice(0, Math.min(most, made.find(({ a }) => a[0] === left[0])?.a.length ?? most)),
      });
    return cuts;
  });
}

function owedBy(shape: TaskShape, made: readonly Cut[], view: View): Owed {
  const [a = [], b = []] = shape.from.map((feeder) => view.streams.get(feeder) ?? []);
  switch (shape.kind) {
    case 'batch':
      return { runs: cutAnywhere([a], made, 3), refused: [] };
    case 'quiet':
      return { runs: cutAnywhere(byKey(a), made, Infinity), refused: keyless('a', a) };
    case 'group': {
      const runs = byKey(a).flatMap((lane) =>
        lane.flatMap(({ id }, index) => (index % 2 === 1 ? { a: [lane[index - 1].id, id] } : [])),
      );
      return { runs, refused: keyless('a', a) };
    }
    case 'keyed':
      return joined(a, b);
    case 'timed':
      return windowed(a);
    case 'gather':
      return gathered(shape, view);
    default:
      return pairedByAncestor(shape, view);
  }
}

const INVARIANTS: Partial<Record<TaskShape['kind'], string>> = {
  batch: 'batches hold every value once, in order',
  keyed: 'a join pairs equal keys, each value once',
  group: "a group holds its size of one key's values",
  quiet: "a key's values are each in one of its groups",
  timed: 'a window closes once, and only late values miss it',
  gather: 'a gather has all the parts of one file, and no others',
  join: 'branches that meet again are paired by their ancestor',
};

/** `firsts` are the task's snapshots, without those that a retry made. */
export function flawInGroups(shape: TaskShape, firsts: readonly Ending[], view: View): Violation | undefined {
  const textOf = (cuts: readonly Cut[]) =>
    cuts
      .map((cut) => JSON.stringify(Object.entries(cut).sort()))
      .sort()
      .join(' ');
  const cutsOf = (holds: (ending: Ending) => unknown) => firsts.filter(holds).map(({ inputs }) => inputs);
  const made = cutsOf(({ unmatched }) => !unmatched);
  const { runs, refused, partial = [], mostOpen = Infinity } = owedBy(shape, made, view);
  if (view.groups > mostOpen)
    return {
      invariant: 'nothing waits for what has all come',
      detail: `${shape.name} has ${view.groups} open`,
    };
  const published = cutsOf(({ setAside }) => !setAside);
  const flaw = [
    ['made', made, runs] as const,
    ['set aside', cutsOf(({ unmatched }) => unmatched), refused] as const,
    ['published in part', published.filter((cut) => textOf(partial).includes(textOf([cut]))), []] as const,
  ].find(([, found, owed]) => textOf(found) !== textOf(owed));
  return (
    flaw && {
      invariant: INVARIANTS[shape.kind] ?? '',
      detail: `${shape.name} ${flaw[0]} ${textOf(flaw[1]) || 'nothing'}, and not ${textOf(flaw[2]) || 'nothing'}`,
    }
  );
}
