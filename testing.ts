import { createHash } from 'node:crypto';
import { type AnyActorRef, createActor } from 'xstate';
import { createPipelines } from './actors/pipelines/index.ts';
import type { PipelineControl } from './actors/ports/control.ts';
import { describeProblem } from './actors/ports/manifests.ts';
import type { BuiltInType, TaskTypes } from './actors/ports/task-types.ts';
import { SimulatedClock, settle } from './adapters/memory/clock.ts';
import { FakeExecutorServices } from './adapters/memory/executor-services.ts';
import { fakeFiles } from './adapters/memory/files.ts';
import { FakeNats, fakeLinks } from './adapters/memory/links.ts';
import { fakeRecords } from './adapters/memory/records.ts';
import { fakeRuntime } from './adapters/memory/runtime.ts';
import { actAsExecutor, type Contents, mountedFolders, readAll } from './adapters/memory/stand-in.ts';
import { Turns } from './machines/kit/turns.ts';
import { manifestReader, TASK_TYPES, taskTypesFor } from './assembly/task-types.ts';
import { messageOf, Refused } from './machines/kit/errors.ts';
import { own } from './machines/kit/own.ts';
import type { PipelineSpec, TaskSpec } from './machines/pipelines/spec.ts';
import type { OutputAddress } from './machines/pipelines/values/value.ts';
import { LABEL } from './machines/workloads/workload.ts';

export type Content = string | Uint8Array;

/** One attempt at one snapshot. */
export interface Run {
  /** Each input's values as text, oldest first. */
  readonly inputs: Readonly<Record<string, readonly string[]>>;
  /** The same as bytes. */
  readonly bytes: Readonly<Record<string, readonly Uint8Array[]>>;
  /** The executor's `command` and `args`, with their templates filled in. */
  readonly command: readonly string[];
}

/** By output. Only one that is `ready: Auto` takes a list. */
export type Outputs = Readonly<Record<string, Content | readonly Content[]>>;

/** Does a task's work in place of its executor. A throw fails the attempt. */
export type StandIn = (run: Run) => Outputs | void | Promise<Outputs | void>;

export interface TestValue {
  readonly id: string;
  readonly text: string;
  readonly bytes: Uint8Array;
  /** The ids of the values that it was made from, by input. */
  readonly inputs: Readonly<Record<string, readonly string[]>>;
}

export interface TestFailure {
  readonly task: string;
  readonly attempts: number;
  readonly reason: string;
}

/** An output is named `task/output`. */
export interface TestPipeline {
  /** Publishes these in order, and resolves with their ids when nothing more can run. */
  push(output: string, ...contents: Content[]): Promise<string[]>;
  /** The text of each value, oldest first. */
  results(output: string): Promise<string[]>;
  values(output: string): Promise<TestValue[]>;
  /** The snapshots that used up their retries. */
  failed(): Promise<TestFailure[]>;
}

export interface TestOptions {
  /** One `push` rejects after this many runs, since a cycle may never come to rest. */
  readonly maxRuns?: number;
}

const LONGEST_MS = 24 * 60 * 60_000;
const NEVER = new AbortController().signal;

const textOf = (bytes: Uint8Array): string => Buffer.from(bytes).toString();
const digest = (algorithm: string) => (text: string) => createHash(algorithm).update(text).digest('hex');

/**
 * Runs the pipeline of this manifest with the agent's own machines, in memory and on a simulated clock.
 * `standIns` are by task. It opens nothing, so there is nothing to close.
 */
export async function testPipeline(
  manifest: string,
  standIns: Readonly<Record<string, StandIn>> = {},
  { maxRuns = 10_000 }: TestOptions = {},
): Promise<TestPipeline> {
  const spec = await pipelineIn(manifest);
  checkStandIns(spec, standIns);
  const bench = new Bench(spec, standIns, maxRuns);
  const control = await bench.start();

  function addressOf(path: string): OutputAddress {
    const [task, output, ...rest] = path.split('/');
    if (!task || !output || rest.length > 0)
      throw new Refused(`name an output as task/output, not "${path}"`);
    return { pipeline: spec.name, task, output };
  }

  async function values(output: string): Promise<TestValue[]> {
    const found: TestValue[] = [];
    for await (const { id, inputs, uri } of control.values(addressOf(output), {}, NEVER)) {
      const bytes = await readAll(bench.files.read(uri));
      found.push({ id, text: textOf(bytes), bytes, inputs });
    }
    return found;
  }

  return {
    push: (output, ...contents) =>
      bench.run(async () => {
        const ids: string[] = [];
        for (const content of contents)
          ids.push(await control.push(addressOf(output), { bytes: [Buffer.from(content)] }, NEVER));
        await control.drained(spec.name, NEVER);
        return ids;
      }),
    values: (output) => bench.run(() => values(output)),
    results: (output) => bench.run(async () => (await values(output)).map(({ text }) => text)),
    failed: () =>
      bench.run(async () => {
        const failures: TestFailure[] = [];
        for await (const { task, attempts, reason, logTail } of control.failed(NEVER))
          failures.push({ task, attempts, reason: logTail.at(-1) ?? reason });
        return failures;
      }),
  };
}

async function pipelineIn(manifest: string): Promise<PipelineSpec> {
  const file = { file: 'manifest', bytes: Buffer.from(manifest) };
  const { documents, problems } = await manifestReader.readTogether([file], {});
  const errors = problems.filter(({ severity }) => severity === 'error');
  if (errors.length > 0) throw new Refused(errors.map(describeProblem).join('\n'));
  const [spec, ...others] = documents.flatMap(({ spec }) => (spec.kind === 'Pipeline' ? [spec] : []));
  if (spec === undefined || others.length > 0)
    throw new Refused('the manifest must hold exactly one pipeline');
  // Nothing is launched for real, so no field is beyond the runtime.
  const anywhere = (task: TaskSpec): TaskSpec =>
    task.executor ? { ...task, executor: { ...task.executor, kubernetesOnly: [] } } : task;
  return { ...spec, tasks: spec.tasks.map(anywhere) };
}

function checkStandIns({ tasks }: PipelineSpec, standIns: Readonly<Record<string, StandIn>>): void {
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

function contentsOf({ name, outputs }: TaskSpec, returned: Outputs): Contents {
  if (typeof returned !== 'object' || Array.isArray(returned))
    throw new Refused(`the stand-in of ${name} must return an object whose keys are its outputs`);
  return Object.fromEntries(
    Object.entries(returned).map(([output, given]) => {
      const ready = outputs.find((each) => each.name === output)?.ready;
      const list = [given].flat();
      const refuse = (what: string): Refused => new Refused(`the stand-in of ${name} returned ${what}`);
      if (ready === undefined) throw refuse(`"${output}", which is none of its outputs`);
      if (ready !== 'Auto' && Array.isArray(given))
        throw refuse(`a list for ${output}, which is not ready: Auto`);
      if (list.some((each) => typeof each !== 'string' && !(each instanceof Uint8Array)))
        throw refuse(`something for ${output} that is neither text nor bytes`);
      return [output, list.map((each) => Buffer.from(each))];
    }),
  );
}

/** The pipelines branch on in-memory ports. */
class Bench {
  readonly #clock = new SimulatedClock();
  readonly #epoch = Date.now();
  readonly #now = (): number => this.#epoch + this.#clock.elapsed;
  readonly files = fakeFiles({ now: this.#now });
  readonly #spec: PipelineSpec;
  readonly #standIns: Readonly<Record<string, StandIn>>;
  readonly #turns = new Turns();
  /** Work that takes real time. The clock stands still for it. */
  readonly #busy = new Set<Promise<unknown>>();
  readonly #maxRuns: number;
  #runs = 0;
  /** A fault of the test itself, which no retry would mend. */
  #mistake: Error | undefined;

  constructor(spec: PipelineSpec, standIns: Readonly<Record<string, StandIn>>, maxRuns: number) {
    this.#spec = spec;
    this.#maxRuns = maxRuns;
    this.#standIns = standIns;
  }

  async start(): Promise<PipelineControl> {
    const now = this.#now;
    const services = new FakeExecutorServices();
    const runtime = fakeRuntime({ now });
    runtime.onStart(async (workload) => {
      const task = this.#spec.tasks.find(({ name }) => name === workload.labels[LABEL.task]);
      if (task === undefined || task.inputs.length === 0) return;
      const { entrypoint = [], args = [], env } = workload.spec;
      const work = (inputs: Contents): Promise<Contents> =>
        this.#standIn(task, inputs, [...entrypoint, ...args]);
      const place = { disk: this.files.disk, folders: mountedFolders(workload), env, services };
      try {
        await actAsExecutor({ ...place, task, work, alive: () => workload.alive });
        workload.exit(0);
      } catch (error) {
        workload.log(messageOf(error));
        workload.exit(1);
      }
    });
    const branch = createPipelines({
      runtime,
      services,
      files: this.files,
      links: fakeLinks(new FakeNats({ now })),
      owners: fakeRecords(),
      secrets: { get: async (name) => ({ value: Buffer.from(name) }) },
      taskTypes: await this.#taskTypes(),
      sha1: digest('sha1'),
      environment: {
        agentName: 'test',
        bootId: 'test',
        now,
        random: () => 0,
        sha256: digest('sha256'),
        report: () => {},
      },
    });
    const control = branch.control(() => actor);
    const actor: AnyActorRef = createActor(branch.logic, { clock: this.#clock });
    actor.start();
    actor.send({ type: 'pipeline.declared', spec: this.#spec });
    await this.run(() => control.settled(this.#spec.name, NEVER));
    return control;
  }

  /** Lets simulated time pass until the request is answered. */
  run<T>(request: () => Promise<T>): Promise<T> {
    return this.#turns.take('request', async () => {
      const deadline = this.#clock.elapsed + LONGEST_MS;
      this.#runs = 0;
      let isOver = false;
      const answer = request().finally(() => (isOver = true));
      answer.catch(() => {});
      for (await settle(); !isOver && !this.#mistake; await settle()) {
        if (this.#busy.size > 0) await Promise.allSettled(this.#busy);
        else if (this.#clock.elapsed < deadline) this.#clock.advance();
        else this.#mistake = new Refused('the pipeline did not come to rest within a simulated day');
      }
      if (this.#mistake) throw this.#mistake;
      return answer;
    });
  }

  async #waitFor<T>(work: () => T | Promise<T>): Promise<T> {
    if (++this.#runs > this.#maxRuns) {
      this.#mistake = new Refused(`the pipeline did not come to rest within ${this.#maxRuns} runs`);
      return new Promise(() => {});
    }
    const working = Promise.resolve().then(work);
    this.#busy.add(working);
    return working.finally(() => this.#busy.delete(working));
  }

  async #standIn(task: TaskSpec, bytes: Contents, command: string[]): Promise<Contents> {
    const inputs = Object.fromEntries(Object.entries(bytes).map(([name, each]) => [name, each.map(textOf)]));
    const returned = await this.#waitFor(() => own(this.#standIns, task.name)?.({ inputs, bytes, command }));
    try {
      return contentsOf(task, returned ?? {});
    } catch (error) {
      this.#mistake = error as Error;
      throw error;
    }
  }

  /** Sources stay idle, since a test pushes their values itself. */
  async #taskTypes(): Promise<TaskTypes> {
    const types = new Map<string, () => Promise<BuiltInType>>();
    for (const { type = '', executor, inputs } of this.#spec.tasks) {
      if (executor !== undefined) continue;
      const real = TASK_TYPES.get(type)?.isPure ? await taskTypesFor().get(type)?.() : undefined;
      const idle: BuiltInType = { kind: 'source', run: () => new Promise(() => {}) };
      const step: BuiltInType = {
        kind: 'step',
        run: async (context) => {
          const { spec: task, files, emit } = context;
          if (real?.kind === 'step' && !own(this.#standIns, task.name))
            return this.#waitFor(() => real.run(context));
          const read = Object.entries(context.inputs).map(async ([name, values]) => {
            return [name, await Promise.all(values.map(({ uri }) => readAll(files.read(uri))))] as const;
          });
          const made = await this.#standIn(task, Object.fromEntries(await Promise.all(read)), []);
          await emit(
            await Promise.all(
              Object.values(made)
                .flat()
                .map((bytes) => files.put([bytes])),
            ),
          );
        },
      };
      types.set(type, async () => (inputs.length === 0 ? idle : step));
    }
    return types;
  }
}
