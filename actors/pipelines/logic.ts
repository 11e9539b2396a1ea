import {
  type AnyActorLogic,
  assign,
  type CallbackActorLogic,
  type EventObject,
  fromCallback,
  type PromiseActorLogic,
} from 'xstate';
import type { Notice } from '../../machines/kit/events.ts';
import { type Clock, clockOf, parentOf } from '../../machines/kit/tree.ts';
import { pipelineMachine } from '../../machines/pipelines/pipeline.machine.ts';
import { pipelinesMachine } from '../../machines/pipelines/pipelines.machine.ts';
import type { TaskPlan } from '../../machines/pipelines/plan.ts';
import { retentionMachine } from '../../machines/pipelines/retention/retention.machine.ts';
import type { Attempt, RunnerInput } from '../../machines/pipelines/runners/attempt.ts';
import { commandMachine } from '../../machines/pipelines/runners/command.machine.ts';
import { executorMachine } from '../../machines/pipelines/runners/executor.machine.ts';
import { imageMachine } from '../../machines/pipelines/runners/image.machine.ts';
import { offerMachine } from '../../machines/pipelines/runners/offer.machine.ts';
import { poolMachine } from '../../machines/pipelines/runners/pool.machine.ts';
import { runMachine } from '../../machines/pipelines/runners/run.machine.ts';
import { workerMachine } from '../../machines/pipelines/runners/worker.machine.ts';
import { snapshotMachine } from '../../machines/pipelines/snapshot/snapshot.machine.ts';
import { collectorMachine } from '../../machines/pipelines/task/collector.machine.ts';
import { inputMachine } from '../../machines/pipelines/task/input.machine.ts';
import { intakeMachine } from '../../machines/pipelines/task/intake.machine.ts';
import { publisherMachine } from '../../machines/pipelines/task/publisher.machine.ts';
import { taskMachine } from '../../machines/pipelines/task/task.machine.ts';
import type { OutputAddress, TaskAddress } from '../../machines/pipelines/values/value.ts';
import { strictEffect } from '../effects.ts';
import { needsOf } from './executors/needs.ts';
import { dismantle, open, vet } from './pipeline.effects.ts';
import { sweepPayloads, trimLogs } from './retention/retention.effects.ts';
import { runSource, runStep } from './runners/built-in-effects.ts';
import { freeDisk, judgeDisk, stageRun, storeRun, watchDisk } from './runners/disk-effects.ts';
import { listen } from './runners/executor-calls.ts';
import { awaitExit, locate } from './runners/observations.ts';
import * as runs from './runners/run.effects.ts';
import { exposeService } from './runners/services.ts';
import { connectShell, execute, lastLines, launchWorker, prepareWorker } from './runners/worker.effects.ts';
import { recall, remember } from './snapshot/cache-effects.ts';
import { sealed } from './snapshot/sealing.ts';
import { offersOf, outputLogOf, type Stage, taskStoreOf } from './stage.ts';
import {
  disposeOfRuns,
  listRuns,
  removeLeftovers,
  removeRuns,
  removeStrays,
} from './task/collector.effects.ts';
import { appendToJournal, moveValues, readJournal, readLink } from './task/link-effects.ts';
import { runGroup } from './task/group.ts';
import { datingOutages } from './task/outages.ts';
import { appendValues, isAwaited, reportAbsences, setAside } from './task/publishing.ts';
import {
  declarationOf,
  liveLedgers,
  poolOf,
  requesterOf,
  runnerAt,
  runsHere,
  type SupervisorRef,
} from './tree.ts';

type Effect<Input, Output> = (
  stage: Stage,
  input: Input,
  signal: AbortSignal,
  clock: Clock,
) => Promise<Output>;
type Activity<Input> = (
  stage: Stage,
  input: Input,
  tell: (event: EventObject) => void,
  clock: Clock,
) => () => void;

/** Gives the charts their effects. */
export function pipelinesLogic(stage: Stage, root: () => SupervisorRef | undefined): AnyActorLogic {
  const effect = <Input, Output>(run: Effect<Input, Output>): PromiseActorLogic<Output, Input> =>
    strictEffect((input: Input, signal, clock) => run(stage, input, signal, clock));
  const activity = <Input>(start: Activity<Input>): CallbackActorLogic<EventObject, Input> =>
    fromCallback<EventObject, Input>(({ input, sendBack, system }) =>
      start(stage, input, sendBack, clockOf({ system })),
    );
  const actions = { report: (_: unknown, notice: Notice): void => stage.environment.report(notice) };

  const image = imageMachine.provide({ actors: { fetchImage: effect(runs.fetchImage) } });
  const shared = {
    image,
    locate: effect(locate),
    discard: effect(runs.discard),
    stage: effect(stageRun),
    watchDisk: activity(watchDisk),
    store: effect(async (_, run: Parameters<typeof storeRun>[1], signal) =>
      sealed(stage, run.order, await storeRun(stage, run, signal)),
    ),
    listener: activity(listen),
  };
  const run = runMachine.provide({
    guards: { runtimeIgnoresImages: () => stage.runtime.ignoresImages === true },
    actors: {
      ...shared,
      launch: effect(runs.launch),
      awaitExit: effect(awaitExit),
      halt: effect(runs.halt),
      judgeDisk: effect(judgeDisk),
      freeDisk: effect(freeDisk),
      examine: effect(runs.examine),
    },
  });
  const worker = workerMachine.provide({
    guards: { runtimeCannotAttach: () => stage.runtime.attach === undefined },
    actors: {
      ...shared,
      prepareWorker: effect(prepareWorker),
      launchWorker: effect(launchWorker),
      shell: activity(connectShell),
      execute: effect(execute),
      lastLines: effect(lastLines),
    },
  });
  const runSlot = fromCallback<EventObject, Attempt>(({ input: { plan, snapshot }, self }) => {
    const request = {
      id: self.sessionId,
      pipeline: plan.pipeline,
      task: plan.task,
      snapshot: snapshot.number,
    };
    root()?.send({ type: 'slot.wanted', request });
    return () => root()?.send({ type: 'slot.left', id: request.id });
  });
  const endRun = effect(runs.endRun);
  const answerCalls = activity((_, attempt: Attempt, tell) =>
    offersOf(stage, attempt.plan).offer(attempt, tell),
  );
  const watchLink = activity((_, source: OutputAddress, tell) =>
    outputLogOf(stage, source).watch(() => tell({ type: 'log.grew' })),
  );
  const watchInbox = activity((_, address: TaskAddress, tell) =>
    taskStoreOf(stage, address).inbox.watch(() => tell({ type: 'log.grew' })),
  );

  const command = commandMachine.provide({
    actions: { askPool: ({ self }, request) => poolOf(self)?.send(request) },
    actors: {
      run,
      runSlot,
      checkNeeds: effect(async (_, { plan }: Attempt, signal) => {
        await needsOf(stage, plan, signal);
      }),
      recall: effect(recall),
      remember: effect(remember),
    },
  });

  const task = taskMachine.provide({
    actions: {
      ...actions,
      readClock: assign(({ context }) => {
        const now = stage.environment.now();
        // After the clock is set back, a start that lay ahead would hold up every timer.
        return { now, awakeSince: Math.min(context.awakeSince ?? 0, now) };
      }),
    },
    actors: {
      readJournal: effect(readJournal),
      appendToJournal: effect(appendToJournal),
      runGroup: effect(runGroup),
      exposeService: effect(exposeService),
      abandonRuns: effect(
        async (_, plan: TaskPlan, signal) =>
          plan.spec.executor && removeRuns(stage, plan.pipeline, plan.task, signal),
      ),
      input: inputMachine.provide({ actors: { watchLink, readLink: effect(readLink) } }),
      intake: intakeMachine.provide({ actors: { watchInbox, moveValues: effect(moveValues) } }),
      snapshot: snapshotMachine.provide({
        actions,
        actors: {
          command,
          run,
          offer: offerMachine.provide({ actors: { answerCalls } }),
          step: effect(async (_, input: RunnerInput, signal, clock) =>
            sealed(
              stage,
              input.order,
              await datingOutages(stage, input.order.plan, signal, () =>
                runStep(stage, input, signal, clock),
              ),
            ),
          ),
          endRun,
        },
      }),
      pool: poolMachine.provide({
        actions: {
          answer: ({ self }, report) => runnerAt(parentOf(self), report.job.snapshot.number)?.send(report),
        },
        actors: { worker },
      }),
      executor: executorMachine.provide({ actors: { run, source: effect(runSource), endRun } }),
      publisher: publisherMachine.provide({
        guards: { isAwaited: ({ context }) => isAwaited(stage, context.address) },
        actors: {
          appendValues: effect(appendValues),
          reportAbsences: effect(reportAbsences),
          setAside: effect(setAside),
        },
      }),
      collector: collectorMachine.provide({
        actors: { listRuns: effect(listRuns), disposeOfRuns: effect(disposeOfRuns) },
      }),
    },
  });

  const isDeclared = (name: string): boolean => declarationOf(root(), name) !== undefined;
  return pipelinesMachine.provide({
    actions: {
      ...actions,
      configure: assign({ settings: stage.settings }),
      grant: (_, request) => requesterOf(root(), request)?.send({ type: 'slot.granted' }),
    },
    actors: {
      pipeline: pipelineMachine.provide({
        actions,
        actors: { vet: effect(vet), open: effect(open), dismantle: effect(dismantle), task },
      }),
      retention: retentionMachine.provide({
        actors: {
          trimLogs: effect((_, __: undefined, signal) => trimLogs(stage, signal)),
          sweepPayloads: effect((_, __: undefined, signal) =>
            sweepPayloads(stage, () => liveLedgers(root()), signal),
          ),
        },
      }),
      removeLeftovers: effect((_, __: undefined, signal) => removeLeftovers(stage, isDeclared, signal)),
      removeStrays: effect((_, __: undefined, signal) =>
        removeStrays(stage, (address) => runsHere(root(), address), signal),
      ),
    },
  });
}
