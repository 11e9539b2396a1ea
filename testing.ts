import type { OutputChoice } from './actors/ports/control.ts';
import { describeProblem } from './actors/ports/manifests.ts';
import type { ValueTraits } from './actors/ports/task-types.ts';
import { namedFiles } from './adapters/manifests/named-files.ts';
import { parseDuration } from './adapters/shared/units.ts';
import { manifestReader } from './assembly/task-types.ts';
import { Bench, NEVER } from './assembly/testing/bench.ts';
import {
  type Content,
  checkStandIns,
  isContent,
  type StandIns,
  type TestInput,
  testInputOf,
} from './assembly/testing/stand-ins.ts';
import { Refused } from './machines/kit/errors.ts';
import type { PipelineSpec, TaskSpec } from './machines/pipelines/spec.ts';
import { stated } from './machines/pipelines/values/traits.ts';
import type { Keys } from './machines/pipelines/values/value.ts';

export type { Content, Outputs, Run, StandIn, TestInput } from './assembly/testing/stand-ins.ts';

/** A content, with what `troupe push` may say of it. */
export interface TestUpload extends ValueTraits {
  readonly content: Content;
}

export interface TestValue extends TestInput {
  /** The ids of the values that it was made from, by input. */
  readonly inputs: Readonly<Record<string, readonly string[]>>;
}

export interface TestFailure {
  readonly task: string;
  readonly attempts: number;
  readonly reason: string;
  /** Those on which its values agree, if there are any. */
  readonly name?: string;
  readonly keys?: Keys;
}

export interface TestWait {
  readonly task: string;
  readonly reason: string;
}

/**
 * An output is named `task/output`, or `task` if that has one. What changes the pipeline resolves once nothing more
 * can run without new values or the end of a `wait`, `quiet` or `idle`.
 */
export interface TestPipeline {
  /** Publishes these in order, and gives their ids. */
  push(output: string, ...contents: (Content | TestUpload)[]): Promise<string[]>;
  /** The text of each value, oldest first. */
  results(output: string): Promise<string[]>;
  values(output: string): Promise<TestValue[]>;
  /** What is set aside. */
  failed(): Promise<TestFailure[]>;
  /** What the values that have not run yet wait for, in the words of `troupe why`. */
  waiting(): Promise<TestWait[]>;
  /** Closes the open batches, groups and windows. With `setAside`, what waits for a match is set aside. */
  flush(options?: { readonly setAside?: boolean }): Promise<void>;
  /** Lets simulated time pass: milliseconds, or a duration such as `5m`. */
  pass(duration: number | string): Promise<void>;
  /** All that is set aside, or all of one task. Each gives how many that were. */
  retry(task?: string): Promise<number>;
  discard(task?: string): Promise<number>;
}

export interface TestOptions {
  /** One call rejects after this many runs, since a cycle may never come to rest. */
  readonly maxRuns?: number;
}

/**
 * Runs the pipeline of this manifest with the agent's own machines, in memory and on a simulated clock.
 * `standIns` are by task. It opens nothing, so there is nothing to close.
 */
export async function testPipeline(
  manifest: string,
  standIns: StandIns = {},
  { maxRuns = 10_000 }: TestOptions = {},
): Promise<TestPipeline> {
  const spec = await pipelineIn(manifest);
  checkStandIns(spec, standIns);
  const bench = new Bench(spec, standIns, maxRuns);
  const control = await bench.start();
  const pipeline = spec.name;
  const within = (task?: string): string => (task === undefined ? pipeline : `${pipeline}/${task}`);

  function outputAt(path: string): OutputChoice {
    const [task, output, ...rest] = path.split('/');
    if (!task || output === '' || rest.length > 0)
      throw new Refused(`name an output as task/output, not "${path}"`);
    return { pipeline, task, output };
  }

  function change<T>(request: () => Promise<T>, plannedMs?: number): Promise<T> {
    return bench.run(async () => {
      const answer = await request();
      await control.still(pipeline, NEVER);
      return answer;
    }, plannedMs);
  }

  function values(output: string): Promise<TestValue[]> {
    return bench.run(async () => {
      const found: TestValue[] = [];
      for await (const value of control.values(outputAt(output), {}, NEVER)) {
        const { inputs } = value.parents ? await control.value(value.id) : value;
        found.push({ ...(await testInputOf(bench.files, value)), inputs });
      }
      return found;
    });
  }

  return {
    push: (output, ...contents) =>
      change(async () => {
        const ids: string[] = [];
        for (const given of contents) {
          const { content, ...traits } = isContent(given) ? { content: given } : given;
          if (!isContent(content))
            throw new Refused('push takes text, bytes, or an object with one as its "content"');
          ids.push(await control.push(outputAt(output), { ...traits, bytes: [Buffer.from(content)] }, NEVER));
        }
        return ids;
      }),
    values,
    results: async (output) => (await values(output)).map(({ text }) => text),
    failed: () =>
      bench.run(async () => {
        const failures: TestFailure[] = [];
        for await (const { task, attempts, reason, logTail, name, keys } of control.failed(NEVER))
          failures.push({ task, attempts, reason: logTail.at(-1) ?? reason, ...stated({ name, keys }) });
        return failures;
      }),
    waiting: () =>
      bench.run(async () => {
        const waits: TestWait[] = [];
        for (const { name: task, backlog } of (await control.status()).flatMap(({ tasks }) => tasks))
          for (const { state, reason } of backlog > 0 ? await control.why(within(task)) : [])
            if (['waiting', 'collecting', 'blocked'].includes(state)) waits.push({ task, reason });
        return waits;
      }),
    flush: ({ setAside } = {}) =>
      change(async () => {
        await control.drained(pipeline, NEVER, { flush: true });
        if (setAside) await control.flush(pipeline, { setAside }, NEVER);
      }),
    async pass(duration) {
      const ms = typeof duration === 'string' ? parseDuration(duration) : duration;
      if (ms === undefined || !Number.isFinite(ms) || ms < 0)
        throw new Refused(`give milliseconds or a duration such as 5m, not "${duration}"`);
      return change(() => bench.sleep(ms), ms);
    },
    retry: (task) => change(() => control.retryAll(within(task), NEVER)),
    discard: (task) => change(() => control.discardAll(within(task), NEVER)),
  };
}

async function pipelineIn(manifest: string): Promise<PipelineSpec> {
  const bytes = Buffer.from(manifest);
  // No executor runs, so the files that they use are not read.
  const companions = Object.fromEntries(namedFiles(bytes).read.map((from) => [from, { base64: '' }]));
  const file = { file: 'manifest', bytes, folder: '/', companions };
  const { documents, problems } = await manifestReader.readTogether([file], {});
  const errors = problems.filter(({ severity }) => severity === 'error');
  if (errors.length > 0) throw new Refused(errors.map(describeProblem).join('\n'));
  const [spec, ...others] = documents.flatMap(({ spec }) => (spec.kind === 'Pipeline' ? [spec] : []));
  if (spec === undefined || others.length > 0)
    throw new Refused('the manifest must hold exactly one pipeline');
  return { ...spec, tasks: spec.tasks.map(detached) };
}

/** Nothing is launched for real, so a task keeps nothing that it would need of a machine, a runtime or an application. */
function detached({ uses: _, ...task }: TaskSpec): TaskSpec {
  if (task.executor === undefined) return task;
  const { image, pullPolicy, command, args, script, env } = task.executor;
  const executor = { image, pullPolicy, command, args, script, env };
  return { ...task, warm: false, executor: { ...executor, options: {}, kubernetesOnly: [], container: {} } };
}
