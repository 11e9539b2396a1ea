import { payloadOf } from '../../../actors/ports/files.ts';
import type { BuiltInType, ValueTraits, WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Hopeless, messageOf } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { own } from '../../../machines/kit/own.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { stated, traitsOf } from '../../../machines/pipelines/values/traits.ts';
import type { Inputs, Payload, ValueRef } from '../../../machines/pipelines/values/value.ts';
import { requiredOption } from '../context.ts';
import { documentsIn, readableBytes, LARGEST_MIB, subjectOf } from './documents.ts';
import { answersTo, GROUP_CHARS, type JqWork } from './groups.ts';
import { bareJobOf, type JqAnswer, jobOf, programOf, usesVariables } from './program.ts';
import { sharedTraits, traitsIn } from './traits.ts';

const LIMIT_MS = 10_000;
const LONGEST_REASON = 500;
const MOST_AT_ONCE = 1000;

interface Row extends ValueTraits {
  readonly text: string;
  readonly parent?: string | undefined;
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
  readonly usesVariables: boolean;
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
  if (isOn(context, 'lines') || context.options.header) return emitAsLines(each(rows), context);
  for await (const some of rows) {
    const payloads: (Payload & { parent?: string | undefined })[] = [];
    for (const { text, parent, keys, time } of some) {
      const { uri, size } = await context.files.putSmall(Buffer.from(text), 'text/plain');
      payloads.push({ uri, size, parent, ...stated({ keys, time }) });
    }
    await context.emit(payloads);
  }
}

async function* each(rows: AsyncIterable<Row[]>): AsyncGenerator<Row> {
  for await (const some of rows) yield* some;
}

async function prepared(context: WholeStepRun): Promise<Querying> {
  const { spec, options, inputs, signal } = context;
  signal.throwIfAborted();
  const values: Given[] = [];
  const kept = new Map<string, string>();
  for (const { name: input, keep } of spec.inputs) {
    for (const value of own(inputs, input) ?? []) {
      if (!keep) values.push({ input, value });
      else kept.set(input, asOne(documentsIn(value, await readableBytes(value, context))));
    }
  }
  const { keys, time } = options;
  const expressions = { query: requiredOption(context, 'query'), keys, time, isRaw: isOn(context, 'raw') };
  const work = {
    program: programOf(expressions),
    // Within the attempt's own time, so that the runaway fails alone.
    limitMs: spec.timeoutMs === undefined ? LIMIT_MS : spec.timeoutMs / 2,
    signal,
  };
  return { context, work, values, kept, usesVariables: usesVariables(expressions) };
}

function asOne(documents: readonly string[]): string {
  return documents.length === 1 ? documents.join() : `[${documents.join()}]`;
}

function jobFor(
  { context: { spec, window }, kept, usesVariables }: Querying,
  inputs: () => Inputs,
  documents: readonly string[],
): string {
  return usesVariables
    ? jobOf(traitsOf(spec, { inputs: inputs(), window }), kept, documents)
    : bareJobOf(documents);
}

function rowsIn({ conceal }: WholeStepRun, answer: JqAnswer, parent?: ValueRef): Row[] {
  const failure = (cause: string): Error => {
    const subject = parent ? subjectOf(parent) : 'the snapshot';
    return new Hopeless(`the query fails on ${subject}: ${conceal(cause).slice(0, LONGEST_REASON)}`);
  };
  if ('error' in answer) throw failure(answer.error);
  try {
    return answer.map((output) => ({ text: output.text, parent: parent?.id, ...traitsIn(output) }));
  } catch (error) {
    throw failure(messageOf(error));
  }
}

/** Gives nothing for a value that is set aside. */
function unlessAside<T>({ setAside }: WholeStepRun, { id }: ValueRef, work: () => T[]): T[] {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Hopeless)) throw error;
    setAside(id, error.message);
    return [];
  }
}

/** Each of these values that has documents, with those. */
async function read(context: WholeStepRun, chunk: readonly Given[]): Promise<(readonly [Given, string[]])[]> {
  const found: (readonly [Given, string[]])[] = [];
  for (const given of chunk) {
    const { value } = given;
    const bytes = readableBytes(value, context);
    const content = bytes instanceof Promise ? await bytes : bytes;
    const documents = unlessAside(context, value, () => documentsIn(value, content));
    if (documents.length > 0) found.push([given, documents]);
  }
  return found;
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

async function* oneByOne(querying: Querying): AsyncGenerator<Row[]> {
  const { context, values, work } = querying;
  for (const chunk of inChunks(values)) {
    const found = await read(context, chunk);
    const jobs = found.map(([{ input, value }, documents]) =>
      jobFor(querying, () => ({ ...context.inputs, [input]: [value] }), documents),
    );
    const answers = await answersTo(jobs, work);
    yield found.flatMap(([{ value }], index) =>
      unlessAside(context, value, () => rowsIn(context, certain(answers[index]), value)),
    );
  }
}

async function* slurped(querying: Querying): AsyncGenerator<Row[]> {
  const { context, values } = querying;
  const most = LARGEST_MIB * 2 ** 20;
  // A value that is too large by itself is never read.
  if (values.reduce((sum, { value: { size } }) => sum + (size > most ? 0 : size), 0) > most)
    throw new Hopeless(
      `the snapshot's values are together larger than JQ's limit of ${LARGEST_MIB} MiB for "slurp"`,
    );
  const texts: string[] = [];
  const used = new Map<string, ValueRef[]>();
  for (const [{ input, value }, documents] of await read(context, values)) {
    texts.push(documents.join());
    if (used.get(input)?.push(value) === undefined) used.set(input, [value]);
  }
  if (texts.length === 0) return;
  const job = jobFor(querying, () => Object.fromEntries(used), [`[${texts.join()}]`]);
  const [answer] = await answersTo([job], querying.work);
  yield rowsIn(context, certain(answer));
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
