export interface TaskAddress {
  readonly pipeline: string;
  readonly task: string;
}

export interface OutputAddress extends TaskAddress {
  readonly output: string;
}

export type Keys = Readonly<Record<string, string>>;

/** In ISO 8601. The start is inside, and the end is not. */
export interface TimeWindow {
  readonly start: string;
  readonly end: string;
}

/** What a value says of itself. It is users' text: never shell text, a path or a header as it stands. */
export interface Traits {
  readonly name?: string;
  readonly keys?: Keys;
  /** Its event time, in ISO 8601 and UTC. Without one, the time at which it was stored counts. */
  readonly time?: string;
  /** The window that it was made from. */
  readonly window?: TimeWindow;
}

/** A reference to bytes: a small `data:` URI, or a `koalja-file:` URI into the file store. */
export interface Payload extends Traits {
  readonly uri: string;
  /** In bytes; for a folder, the sum of its files. */
  readonly size: number;
}

/** Where a value stands among all that descends from one ancestor. */
export interface Kinship {
  /** Of the ancestor: a snapshot that is gathered, or a value whose branches meet again. */
  readonly id: string;
  /** The name that the ancestor's results inherit. */
  readonly name?: string;
  /** For each step on the way that gave several values: which of them this comes from, and of how many. */
  readonly path: readonly (readonly [index: number, of: number])[];
}

/** By the task that is gathered, or the `task/output` whose branches meet again. Only such ancestors are named. */
export type Descent = Readonly<Record<string, Kinship>>;

/** A part of a long list, as a JSON array in the file store. */
export interface Page {
  readonly uri: string;
  readonly count: number;
}

/** As much of a value as a slot or a run needs. */
export interface ValueRef extends Payload {
  readonly id: string;
  readonly task: string;
  readonly output: string;
  readonly createdAt: string;
  readonly descent?: Descent;
}

/** The values of a snapshot by input, oldest first. */
export type Inputs = Readonly<Record<string, readonly ValueRef[]>>;

/** What a run is made from. */
export interface SnapshotContents {
  readonly inputs: Inputs;
  readonly window?: TimeWindow;
}

/** The same as it is stored. The values that would make it too large are in `more`, as `[input, value]`. */
export interface PackedContents extends SnapshotContents {
  readonly more?: readonly Page[];
}

/** The ids of a value's parents by input. */
export type Parents = Readonly<Record<string, readonly string[]>>;

/** How a value was made. */
export interface RunRecord {
  readonly image?: string;
  readonly imageId?: string;
  readonly command: readonly string[];
  readonly startedAt?: string;
  readonly finishedAt?: string;
  /** The run was an earlier one over the same contents, whose result was reused. */
  readonly cached?: true;
  /** A hash of all in the task's spec that decides its results. */
  readonly version?: string;
}

export interface Value extends ValueRef, OutputAddress {
  /** Empty where `parents` has them. */
  readonly inputs: Parents;
  /** Many parents, which the results of one run share, wait in the file store as `[input, id]`. */
  readonly parents?: readonly Page[];
  readonly run?: RunRecord;
}

/** Where a value comes from. Within each kind, origins only ever rise along an output. */
export type Origin =
  /** A power cut can make an unflushed inbox give a position again, so the id also counts the `cuts` before it. */
  | { readonly kind: 'inbox'; readonly position: number; readonly cuts?: number }
  | { readonly kind: 'snapshot'; readonly snapshot: number; readonly index: number };

/** `key` names one output in one life of its pipeline, so an id says where to look for its value. */
export function valueId(key: string, origin: Origin): string {
  if (origin.kind === 'inbox') return `${key}-i${origin.position}${origin.cuts ? `c${origin.cuts}` : ''}`;
  return origin.index === 0 ? `${key}-s${origin.snapshot}` : `${key}-s${origin.snapshot}n${origin.index}`;
}

export function parseValueId(id: string): { key: string; origin: Origin } | undefined {
  const [, key, position, snapshot, index] =
    /^([0-9a-z]+)-(?:i(\d+)(?:c\d+)?|s(\d+)(?:n(\d+))?)$/.exec(id) ?? [];
  if (key === undefined) return undefined;
  if (position !== undefined) return { key, origin: { kind: 'inbox', position: Number(position) } };
  return { key, origin: { kind: 'snapshot', snapshot: Number(snapshot), index: Number(index ?? 0) } };
}

export function refOf(value: ValueRef): ValueRef {
  const { id, task, output, createdAt, uri, size, name, keys, time, window, descent } = value;
  return {
    id,
    task,
    output,
    createdAt,
    uri,
    size,
    ...(name !== undefined && { name }),
    ...(keys && { keys }),
    ...(time !== undefined && { time }),
    ...(window && { window }),
    ...(descent && { descent }),
  };
}

export function parentsOf(inputs: Inputs): Parents {
  return Object.fromEntries(
    Object.entries(inputs).map(([name, values]) => [name, values.map(({ id }) => id)]),
  );
}

/** A snapshot that used up its retries, or values that could not become one. */
export interface SetAside extends TaskAddress, PackedContents {
  readonly id: string;
  readonly attempts: number;
  readonly reason: string;
  readonly exitCode?: number;
  readonly logTail: readonly string[];
  /** Its values made no snapshot, so a retry gives them to the task's policy again. */
  readonly unmatched?: true;
  /** It lacks values that will not come, so it is retried only by its id. */
  readonly partial?: true;
  readonly failedAt: string;
}
