import { payloadOf } from '../../../actors/ports/files.ts';
import type { BuiltInType, ValueTraits, WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Hopeless, messageOf } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { traitsOf } from '../../../machines/pipelines/values/traits.ts';
import type { Inputs, ValueRef } from '../../../machines/pipelines/values/value.ts';
import { requiredOption } from '../context.ts';
import { documentsOf, LARGEST_MIB, subjectOf } from './documents.ts';
import { answerTo, GROUP_CHARS, type JqWork } from './groups.ts';
import { jobOf, programOf } from './program.ts';
import { sharedTraits, traitsIn } from './traits.ts';

const LIMIT_MS = 10_000;
const LONGEST_REASON = 500;
const MOST_AT_ONCE = 1000;

interface Row extends ValueTraits {
  readonly text: string;
  readonly parent?: string;
}

interface Given {
  readonly input: string;
  readonly value: ValueRef;
}

interface Querying {
  readonly context: WholeStepRun;
  readonly work: JqWork;
  readonly values: readonly Given[];
  /** By input with `keep: latest`: its document. */
  readonly kept: ReadonlyMap<string, string>;
}

/** Large snapshots of a task are in memory one at a time, whatever its concurrency. */
const large = new Turns();

export const jq: BuiltInType = {
  kind: 'step',
  run(context) {
    const { pipeline, task, inputs } = context;
    const bytes = Object.values(inputs)
      .flat()
      .reduce((sum, { size }) => sum + size, 0);
    return bytes > GROUP_CHARS ? large.take(`${pipeline}/${task}`, () => query(context)) : query(context);
  },
};

function isOn({ options }: WholeStepRun, name: string): boolean {
  return options[name]?.toLowerCase() === 'true';
}

async function query(context: WholeStepRun): Promise<void> {
  const querying = await prepared(context);
  const rows = isOn(context, 'slurp') ? slurped(querying) : oneByOne(querying);
  if (isOn(context, 'lines') || context.options.header) return emitAsLines(rows, context);
  for await (const { text, ...traits } of rows) await context.emit(text, traits);
}

async function prepared(context: WholeStepRun): Promise<Querying> {
  const { spec, options, inputs, signal } = context;
  signal.throwIfAborted();
  const values: Given[] = [];
  const kept = new Map<string, string>();
  for (const { name: input, keep } of spec.inputs) {
    for (const value of own(inputs, input) ?? []) {
      if (!keep) values.push({ input, value });
      else kept.set(input, asOne(await documentsOf(value, context)));
    }
  }
  const { keys, time } = options;
  const work = {
    program: programOf({ query: requiredOption(context, 'query'), keys, time, isRaw: isOn(context, 'raw') }),
    // Within the attempt's own time, so that the runaway fails alone.
    limitMs: spec.timeoutMs === undefined ? LIMIT_MS : spec.timeoutMs / 2,
    signal,
  };
  return { context, work, values, kept };
}

function asOne(documents: readonly string[]): string {
  return documents.length === 1 ? documents.join() : `[${documents.join()}]`;
}

async function rowsOf(
  { context: { spec, window, conceal }, work, kept }: Querying,
  inputs: Inputs,
  documents: readonly string[],
  subject: string,
): Promise<Row[]> {
  const answer = await answerTo(jobOf(traitsOf(spec, { inputs, window }), kept, documents), work);
  const failure = (cause: string): Error =>
    new Hopeless(`the query fails on ${subject}: ${conceal(cause).slice(0, LONGEST_REASON)}`);
  if ('error' in answer) throw failure(answer.error);
  try {
    return answer.map((output) => ({ text: output.text, ...traitsIn(output) }));
  } catch (error) {
    throw failure(messageOf(error));
  }
}

/** Gives nothing for a value that is set aside. */
function settingAside({ setAside }: WholeStepRun, { id }: ValueRef): (error: unknown) => never[] {
  return (error) => {
    if (!(error instanceof Hopeless)) throw error;
    setAside(id, error.message);
    return [];
  };
}

function* inChunks(values: readonly Given[]): Generator<Given[]> {
  let chunk: Given[] = [];
  let bytes = 0;
  for (const given of values) {
    chunk.push(given);
    bytes += given.value.size;
    if (bytes < GROUP_CHARS && chunk.length < MOST_AT_ONCE) continue;
    yield chunk;
    [chunk, bytes] = [[], 0];
  }
  yield chunk;
}

async function* oneByOne(querying: Querying): AsyncGenerator<Row> {
  const { context, values } = querying;
  const rowsFor = async ({ input, value }: Given, documents: string[]): Promise<Row[]> => {
    if (documents.length === 0) return [];
    const rows = await rowsOf(querying, { ...context.inputs, [input]: [value] }, documents, subjectOf(value));
    return rows.map((row) => ({ parent: value.id, ...row }));
  };
  for (const chunk of inChunks(values)) {
    // All are read first, so that they reach jq together.
    const read: [Given, string[]][] = [];
    for (const given of chunk)
      read.push([given, await documentsOf(given.value, context).catch(settingAside(context, given.value))]);
    const rows = read.map(([given, documents]) =>
      rowsFor(given, documents).catch(settingAside(context, given.value)),
    );
    yield* (await Promise.all(rows)).flat();
  }
}

async function* slurped(querying: Querying): AsyncGenerator<Row> {
  const { context, values } = querying;
  const most = LARGEST_MIB * 2 ** 20;
  // A value that is too large by itself is never read.
  if (values.reduce((sum, { value: { size } }) => sum + (size > most ? 0 : size), 0) > most)
    throw new Hopeless(
      `the snapshot's values are together larger than JQ's limit of ${LARGEST_MIB} MiB for "slurp"`,
    );
  const texts: string[] = [];
  const used = new Map<string, ValueRef[]>();
  for (const { input, value } of values) {
    const documents = await documentsOf(value, context).catch(settingAside(context, value));
    if (documents.length === 0) continue;
    texts.push(documents.join());
    if (used.get(input)?.push(value) === undefined) used.set(input, [value]);
  }
  if (texts.length > 0)
    yield* await rowsOf(querying, Object.fromEntries(used), [`[${texts.join()}]`], 'the snapshot');
}

/** One value of all the rows, which is stored as they come. Without a row there is none. */
async function emitAsLines(rows: AsyncGenerator<Row>, context: WholeStepRun): Promise<void> {
  const { files, options, signal } = context;
  const first = await rows.next();
  if (first.done) return;
  let traits = sharedTraits(first.value, first.value);
  let text = `${options.header ? `${options.header.replace(/\n$/, '')}\n` : ''}${first.value.text}\n`;
  async function* content(): AsyncGenerator<Uint8Array> {
    for await (const row of rows) {
      traits = sharedTraits(traits, row);
      text += `${row.text}\n`;
      if (text.length < GROUP_CHARS) continue;
      yield Buffer.from(text);
      text = '';
    }
    yield Buffer.from(text);
  }
  const payload = await payloadOf(files, content(), 'text/plain', { signal });
  await context.emit([payload], traits);
}
