import { Refused } from '../../../machines/kit/errors.ts';
import type { Clock } from '../../../machines/kit/tree.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { Attempt, RunnerInput, RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { timedOut, timeoutDelay } from '../../../machines/pipelines/snapshot/failures.ts';
import type { Omission } from '../../../machines/pipelines/task/diagnosis.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import { snapshotData } from '../../../machines/pipelines/template-data.ts';
import type { BuiltInType } from '../../ports/task-types.ts';
import { orAbort, poll, sleep, within } from '../../../machines/kit/waiting.ts';
import { sparing, whileStoring } from '../retention/references.ts';
import { ResultBuilder, timestamp } from '../snapshot/result-builder.ts';
import { type LiveSource, pathOf, type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { ValuesAside } from '../task/aside.ts';
import { lowDisk, roomForUploads } from '../task/backpressure.ts';
import { addKeyedToInbox, addToInbox } from '../task/inbox-values.ts';
import { filesForStep } from './disk-effects.ts';
import { OptionSecrets, SECRET_LOOK_MS } from './option-secrets.ts';
import { namesForAgent, resolveService } from './services.ts';
import { runAsStep, type SourceParts, sourceRun } from './task-runs.ts';

export async function taskTypeOf<Kind extends BuiltInType['kind']>(
  { taskTypes }: Stage,
  { spec }: TaskPlan,
  kind: Kind,
): Promise<Extract<BuiltInType, { kind: Kind }>> {
  const type = await taskTypes.get(spec.type ?? '')?.();
  if (type === undefined) throw new Refused(`the task ${spec.name} has the unknown type ${spec.type}`);
  if (type.kind !== kind) {
    throw new Refused(
      `the task ${spec.name} of type ${spec.type} ${kind === 'step' ? 'takes no inputs' : 'needs an input'}`,
    );
  }
  return type as Extract<BuiltInType, { kind: Kind }>;
}

function firstOutput({ spec }: TaskPlan): string {
  const output = spec.outputs[0];
  if (output === undefined) throw new Refused(`the task ${spec.name} has no output to publish to`);
  return output.name;
}

export function runStep(
  stage: Stage,
  { order }: RunnerInput,
  signal: AbortSignal,
  clock: Clock,
): Promise<Result> {
  const ms = order.plan.spec.timeoutMs;
  const run = (until: AbortSignal): Promise<Result> =>
    whileStoring(stage, () => compute(stage, order, until));
  if (ms === undefined) return run(signal);
  const error = (): Error => new Refused(timedOut(ms).reason);
  return within(clock, { ms: timeoutDelay(ms), error, signal }, run);
}

export async function compute(stage: Stage, attempt: Attempt, signal: AbortSignal): Promise<Result> {
  const { plan, snapshot } = attempt;
  const type = await taskTypeOf(stage, plan, 'step');
  const id = snapshotId(taskStoreOf(stage, plan), snapshot.number);
  const startedAt = timestamp(stage);
  const builder = new ResultBuilder(stage);
  const aside = new ValuesAside(plan.spec, snapshot);
  try {
    await runAsStep(type, {
      pipeline: plan.pipeline,
      spec: plan.spec,
      files: filesForStep(stage, attempt),
      signal,
      snapshotId: id,
      inputs: snapshot.inputs,
      window: snapshot.window,
      setAside: (value, reason) => aside.add(value, reason),
      add: async (payloads) => {
        signal.throwIfAborted();
        await builder.add(payloads.map((payload) => ({ output: firstOutput(plan), ...payload })));
      },
      notes: taskStoreOf(stage, plan).notes,
      secrets: stage.secrets,
      templateData: () =>
        snapshotData(plan.spec, { id, inputs: snapshot.inputs }, namesForAgent(stage, plan)),
      resolve: (address) => resolveService(stage, plan, address, signal),
    });
    const run = { command: [plan.spec.type ?? ''], startedAt, finishedAt: timestamp(stage) };
    return { ...(await aside.stored(stage)), ...(await builder.finish(run)) };
  } finally {
    builder.close();
  }
}

/** Runs a source again whenever one of its secrets changes. */
export async function runSource(
  stage: Stage,
  { order: { plan } }: { order: RunOrder },
  signal: AbortSignal,
  clock: Clock,
): Promise<void> {
  for (let isOutdated = true; isOutdated && !signal.aborted; ) {
    const secrets = new OptionSecrets(stage.secrets);
    try {
      isOutdated = await runSourceWith(secrets, stage, plan, signal, clock);
    } catch (error) {
      const failure = secrets.concealed(error);
      if (!signal.aborted)
        stage.sources.set(pathOf(plan), { catchUp: () => Promise.reject(failure), omissions: () => [] });
      throw failure;
    }
  }
}

/** Says whether it ended because a secret changed. */
async function runSourceWith(
  secrets: OptionSecrets,
  stage: Stage,
  plan: TaskPlan,
  wanted: AbortSignal,
  clock: Clock,
): Promise<boolean> {
  stage.sources.delete(pathOf(plan));
  const type = await taskTypeOf(stage, plan, 'source');
  const options = await secrets.fill(plan.spec.options, type);
  const outdated = new AbortController();
  const over = new AbortController();
  const signal = AbortSignal.any([wanted, outdated.signal]);
  const { conceal } = secrets;
  let catchUp = async (): Promise<void> => {};
  let omissions = (): readonly Omission[] => [];
  const running = type.run(
    sourceRun({
      ...sourceParts(stage, plan, signal, clock),
      options,
      conceal,
      environment: {
        ...stage.environment,
        report: (notice) => stage.environment.report({ ...notice, message: conceal(notice.message) }),
      },
      onDrain: (given) => {
        catchUp = given;
      },
      passesOver: (given) => {
        omissions = given;
      },
    }),
  );
  const live: LiveSource = {
    catchUp: () =>
      orAbort(orAbort(catchUp(), signal), over.signal).then(
        () => true,
        (error: unknown) =>
          !signal.aborted && !over.signal.aborted && Promise.reject(secrets.concealed(error)),
      ),
    omissions: () => omissions().map((omission) => ({ ...omission, reason: conceal(omission.reason) })),
  };
  if (!wanted.aborted) stage.sources.set(pathOf(plan), live);
  if (secrets.isUsed) {
    const until = AbortSignal.any([wanted, over.signal]);
    void untilChanged(secrets, until, clock).then(
      () => outdated.abort(),
      () => {},
    );
  }
  try {
    await running;
  } catch (error) {
    if (!outdated.signal.aborted) throw error;
  } finally {
    over.abort();
    if (stage.sources.get(pathOf(plan)) === live) stage.sources.delete(pathOf(plan));
  }
  // One that has ended by itself holds nothing more.
  if (!signal.aborted) stage.sources.set(pathOf(plan), { catchUp: async () => true, omissions: () => [] });
  return outdated.signal.aborted;
}

async function untilChanged(secrets: OptionSecrets, signal: AbortSignal, clock: Clock): Promise<void> {
  do await sleep(clock, SECRET_LOOK_MS, signal);
  while (!(await secrets.haveChanged().catch(() => false)));
}

function sourceParts(
  stage: Stage,
  plan: TaskPlan,
  signal: AbortSignal,
  clock: Clock,
): Omit<SourceParts, 'options' | 'conceal' | 'environment' | 'onDrain' | 'passesOver'> {
  const { pipeline, task } = plan;
  const output = firstOutput(plan);
  const roomFor = async (wanted: number): Promise<number> =>
    (await lowDisk(stage)) === undefined
      ? roomForUploads(stage, storeOf(stage, pipeline), { pipeline, task, output }, wanted)
      : 0;
  return {
    pipeline,
    spec: plan.spec,
    files: stage.files,
    links: stage.links,
    notes: taskStoreOf(stage, plan).notes,
    signal,
    room: (wanted = 1) => poll(clock, signal, async () => (await roomFor(wanted)) || undefined),
    addAll: (stored) =>
      whileStoring(stage, async () =>
        addKeyedToInbox(taskStoreOf(stage, plan), output, await stored(), signal),
      ),
    add: (payload, key) =>
      sparing(stage, [payload], async () => {
        // A source may take its time between storing and publishing. This fails if a sweep came between.
        await stage.files.accept(payload.uri);
        return addToInbox(taskStoreOf(stage, plan), { output, payload }, key, signal);
      }),
  };
}
