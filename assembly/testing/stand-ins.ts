/** The functions that do tasks' work in a test: what they are given, and what they may return. */
import type { Files } from '../../actors/ports/files.ts';
import { type Made, readAll } from '../../adapters/memory/stand-in.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { own } from '../../machines/kit/own.ts';
import type { OutputSpec, PipelineSpec, TaskSpec } from '../../machines/pipelines/spec.ts';
import { timeOf, traitsOf } from '../../machines/pipelines/values/traits.ts';
import type { Keys, SnapshotContents, TimeWindow, ValueRef } from '../../machines/pipelines/values/value.ts';
import { TASK_TYPES } from '../task-types.ts';

export type Content = string | Uint8Array;

export interface TestInput {
  readonly id: string;
  readonly text: string;
  readonly bytes: Uint8Array;
  readonly name?: string;
  readonly keys: Keys;
  /** Its event time, or else when it was stored. */
  readonly time: string;
  readonly window?: TimeWindow;
}

/** One attempt at one snapshot. Its name, keys and time are those that its results inherit. */
export interface Run extends Pick<TestInput, 'name' | 'keys' | 'window'> {
  readonly time?: string;
  /** Each input's values as text, oldest first. */
  readonly inputs: Readonly<Record<string, readonly string[]>>;
  /** The same as bytes. */
  readonly bytes: Readonly<Record<string, readonly Uint8Array[]>>;
  /** The same with their names, keys and times. */
  readonly values: Readonly<Record<string, readonly TestInput[]>>;
  /** The executor's `command` and `args`, with their templates filled in. Empty for a `script`. */
  readonly command: readonly string[];
}

/** By output. One that is `ready: Auto` also takes a list, and one with `each` takes contents by file name. */
export type Outputs = Readonly<
  Record<string, Content | readonly Content[] | Readonly<Record<string, Content>>>
>;

/** Does a task's work in place of its executor. A throw fails the attempt. */
export type StandIn = (run: Run) => Outputs | void | Promise<Outputs | void>;

export type StandIns = Readonly<Record<string, StandIn>>;

export const isContent = (given: unknown): given is Content =>
  typeof given === 'string' || given instanceof Uint8Array;

export async function testInputOf(files: Files, value: ValueRef): Promise<TestInput> {
  const { id, uri, name, keys, window } = value;
  const bytes = await readAll(files.read(uri));
  return {
    id,
    text: Buffer.from(bytes).toString(),
    bytes,
    ...(name !== undefined && { name }),
    keys: { ...keys },
    time: timeOf(value),
    ...(window && { window }),
  };
}

export async function runOf(
  files: Files,
  task: TaskSpec,
  snapshot: SnapshotContents,
  command: readonly string[],
): Promise<Run> {
  const byInput: [string, TestInput[]][] = [];
  for (const [input, refs] of Object.entries(snapshot.inputs))
    byInput.push([input, await Promise.all(refs.map((ref) => testInputOf(files, ref)))]);
  const each = <T>(read: (value: TestInput) => T): Record<string, T[]> =>
    Object.fromEntries(byInput.map(([input, values]) => [input, values.map(read)]));
  return {
    keys: {},
    ...traitsOf(task, snapshot),
    inputs: each(({ text }) => text),
    bytes: each(({ bytes }) => bytes),
    values: Object.fromEntries(byInput),
    command,
  };
}

export function checkStandIns({ tasks }: PipelineSpec, standIns: StandIns): void {
  const consumers = tasks.filter(({ inputs }) => inputs.length > 0);
  const stray = Object.keys(standIns).find((name) => !consumers.some((task) => task.name === name));
  if (stray !== undefined) {
    const names = consumers.map(({ name }) => name).join(', ');
    throw new Refused(`the stand-in "${stray}" fits no task; the tasks with inputs are: ${names}`);
  }
  for (const { name, executor, type = '', outputs } of consumers) {
    const runsAsItIs = executor === undefined && (TASK_TYPES.get(type)?.isPure || outputs.length === 0);
    if (!runsAsItIs && own(standIns, name) === undefined)
      throw new Refused(`the task ${name} needs a stand-in`);
  }
}

export function madeOf({ name: task, outputs }: TaskSpec, returned: Outputs): Made {
  if (typeof returned !== 'object' || Array.isArray(returned))
    throw new Refused(`the stand-in of ${task} must return an object whose keys are its outputs`);
  const refuse = (what: string): Refused => new Refused(`the stand-in of ${task} returned ${what}`);

  function forOutput({ name, ready, each }: OutputSpec, given: Outputs[string]): Made[string] {
    const bytesOf = (content: unknown): Uint8Array => {
      if (isContent(content)) return Buffer.from(content);
      throw refuse(`something for ${name} that is neither text nor bytes`);
    };
    if (each === undefined) {
      if (ready !== 'Auto' && Array.isArray(given))
        throw refuse(`a list for ${name}, which is not ready: Auto`);
      return [given].flat().map(bytesOf);
    }
    if (typeof given !== 'object' || isContent(given) || Array.isArray(given))
      throw refuse(`no object for ${name}, which has "each" and takes contents by file name`);
    return new Map(Object.entries(given).map(([file, content]) => [file, bytesOf(content)]));
  }

  return Object.fromEntries(
    Object.entries(returned).map(([name, given]) => {
      const output = outputs.find((each) => each.name === name);
      if (output === undefined) throw refuse(`"${name}", which is none of its outputs`);
      return [name, forOutput(output, given)];
    }),
  );
}
