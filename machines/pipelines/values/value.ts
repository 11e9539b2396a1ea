export interface TaskAddress {
  readonly pipeline: string;
  readonly task: string;
}

export interface OutputAddress extends TaskAddress {
  readonly output: string;
}

/** A reference to bytes: a small `data:` URI, or a `koalja-file:` URI into the file store. */
export interface Payload {
  readonly uri: string;
  /** In bytes; for a folder, the sum of its files. */
  readonly size: number;
  /** The file name that it came with. Never part of a path or a command. */
  readonly name?: string;
}

/** As much of a value as a slot or a run needs. */
export interface ValueRef extends Payload {
  readonly id: string;
  readonly task: string;
  readonly output: string;
  readonly createdAt: string;
}

/** The values of a snapshot by input, oldest first. */
export type Inputs = Readonly<Record<string, readonly ValueRef[]>>;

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
}

export interface Value extends ValueRef, OutputAddress {
  readonly inputs: Parents;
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

export function refOf({ id, task, output, createdAt, uri, size, name }: ValueRef): ValueRef {
  return { id, task, output, createdAt, uri, size, ...(name === undefined ? {} : { name }) };
}

export function parentsOf(inputs: Inputs): Parents {
  return Object.fromEntries(
    Object.entries(inputs).map(([name, values]) => [name, values.map(({ id }) => id)]),
  );
}

/** A snapshot that used up its retries. */
export interface SetAside extends TaskAddress {
  readonly id: string;
  readonly attempts: number;
  readonly reason: string;
  readonly exitCode?: number;
  readonly logTail: readonly string[];
  readonly inputs: Inputs;
  readonly failedAt: string;
}
