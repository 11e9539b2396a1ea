import { createHash } from 'node:crypto';
import { type AnyActorRef, createActor } from 'xstate';
import { createPipelines } from '../../actors/pipelines/index.ts';
import { RUN_LABEL } from '../../actors/pipelines/runners/naming.ts';
import { pipelineOf, type SupervisorRef, taskOf } from '../../actors/pipelines/tree.ts';
import type { PipelineControl } from '../../actors/ports/control.ts';
import type { OfferedSnapshot } from '../../actors/ports/executor-services.ts';
import type { BuiltInType, TaskTypes } from '../../actors/ports/task-types.ts';
import { SimulatedClock, settle } from '../../adapters/memory/clock.ts';
import { FakeExecutorServices } from '../../adapters/memory/executor-services.ts';
import { fakeFiles } from '../../adapters/memory/files.ts';
import { FakeNats, fakeLinks } from '../../adapters/memory/links.ts';
import { fakeRecords } from '../../adapters/memory/records.ts';
import { fakeRuntime } from '../../adapters/memory/runtime.ts';
import { actAsExecutor, type Made, mountedFolders } from '../../adapters/memory/stand-in.ts';
import { matcherOf } from '../../adapters/shared/payload-rules.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { certain } from '../../machines/kit/invariant.ts';
import { own } from '../../machines/kit/own.ts';
import { Turns } from '../../machines/kit/turns.ts';
import type { PipelineSpec, TaskSpec } from '../../machines/pipelines/spec.ts';
import { attemptTag, type OpenSnapshot } from '../../machines/pipelines/task/ledger.ts';
import { LABEL } from '../../machines/workloads/workload.ts';
import { TASK_TYPES, taskTypesFor } from '../task-types.ts';
import { madeOf, runOf, type StandIns } from './stand-ins.ts';

const LONGEST_MS = 24 * 60 * 60_000;
/** Longer than any wait between two attempts. */
const LONGEST_LULL_MS = 30 * 60_000;
export const NEVER: AbortSignal = new AbortController().signal;

const digest = (algorithm: string) => (text: string) => createHash(algorithm).update(text).digest('hex');
const hasId =
  (id: string) =>
  ({ number }: OpenSnapshot): boolean =>
    id.endsWith(`-${number}`);

/** The pipelines branch on in-memory ports. */
export class Bench {
  readonly #clock = new SimulatedClock();
  readonly #epoch = Date.now();
  readonly #now = (): number => this.#epoch + this.#clock.elapsed;
  readonly files = fakeFiles({ now: this.#now });
  readonly #spec: PipelineSpec;
  readonly #standIns: StandIns;
  readonly #turns = new Turns();
  /** Work that takes real time. The clock stands still for it. */
  readonly #busy = new Set<Promise<unknown>>();
  readonly #maxRuns: number;
  #runs = 0;
  #lastRunAt = 0;
  #root: AnyActorRef | undefined;
  /** A fault of the test itself, which no retry would mend. */
  #mistake: Error | undefined;

  constructor(spec: PipelineSpec, standIns: StandIns, maxRuns: number) {
    this.#spec = spec;
    this.#maxRuns = maxRuns;
    this.#standIns = standIns;
  }

  async start(): Promise<PipelineControl> {
    // The clock would run away while the library loads.
    await matcherOf('*');
    const now = this.#now;
    const services = new FakeExecutorServices();
    const runtime = fakeRuntime({ now });
    runtime.onStart(async (workload) => {
      const task = this.#spec.tasks.find(({ name }) => name === workload.labels[LABEL.task]);
      if (task === undefined || task.inputs.length === 0) return;
      const { entrypoint = [], args = [], env } = workload.spec;
      const command = task.executor?.script === undefined ? [...entrypoint, ...args] : [];
      const isOwn = (open: OpenSnapshot): boolean => attemptTag(open) === workload.labels[RUN_LABEL.tag];
      const work = (_: unknown, offered?: OfferedSnapshot): Promise<Made> =>
        this.#standIn(task, offered ? hasId(offered.id) : isOwn, command);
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
    this.#root = actor;
    actor.start();
    actor.send({ type: 'pipeline.declared', spec: this.#spec });
    await this.run(() => control.settled(this.#spec.name, NEVER));
    return control;
  }

  /** Lets simulated time pass until the request is answered. It may take `plannedMs` longer than others. */
  run<T>(request: () => Promise<T>, plannedMs = 0): Promise<T> {
    return this.#turns.take('request', async () => {
      const planned = this.#clock.elapsed + plannedMs;
      const deadline = (): number =>
        Math.min(planned + LONGEST_MS, Math.max(planned, this.#lastRunAt) + LONGEST_LULL_MS);
      this.#runs = 0;
      let isOver = false;
      const answer = request().finally(() => (isOver = true));
      answer.catch(() => {});
      for (await settle(); !isOver && !this.#mistake; await settle()) {
        if (this.#busy.size > 0) await Promise.allSettled(this.#busy);
        else if (this.#clock.elapsed < deadline()) this.#clock.advance();
        else this.#mistake = new Refused('the pipeline did not come to rest, however much time passed');
      }
      if (this.#mistake) throw this.#mistake;
      return answer;
    });
  }

  sleep(ms: number): Promise<void> {
    return this.#clock.sleep(ms);
  }

  async #waitFor<T>(work: () => T | Promise<T>): Promise<T> {
    if (++this.#runs > this.#maxRuns) {
      this.#mistake = new Refused(`the pipeline did not come to rest within ${this.#maxRuns} runs`);
      return new Promise(() => {});
    }
    this.#lastRunAt = this.#clock.elapsed;
    const working = Promise.resolve().then(work);
    this.#busy.add(working);
    return working.finally(() => this.#busy.delete(working));
  }

  async #standIn(task: TaskSpec, isOwn: (open: OpenSnapshot) => boolean, command: string[]): Promise<Made> {
    const pipeline = pipelineOf(this.#root as SupervisorRef, this.#spec.name);
    const snapshot = certain(taskOf(pipeline, task.name)?.context.ledger.open.find(isOwn));
    const run = await runOf(this.files, task, snapshot, command);
    const returned = await this.#waitFor(() => own(this.#standIns, task.name)?.(run));
    try {
      return madeOf(task, returned ?? {});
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
        options: TASK_TYPES.get(type)?.options,
        run: async (context) => {
          const { spec: task, snapshotId, files, emit } = context;
          if (real?.kind === 'step' && !own(this.#standIns, task.name))
            return this.#waitFor(() => real.run(context));
          const made = Object.values(await this.#standIn(task, hasId(snapshotId), []));
          await emit(
            await Promise.all(made.flatMap((each) => [...each.values()]).map((bytes) => files.put([bytes]))),
          );
        },
      };
      types.set(type, async () => (inputs.length === 0 ? idle : step));
    }
    return types;
  }
}
