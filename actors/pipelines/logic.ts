import {
  type AnyActorLogic,
  assign,
  type EventObject,
  type CallbackActorLogic,
  fromCallback,
  fromPromise,
  type PromiseActorLogic,
} from 'xstate';
import type { Notice } from '../../machines/events.ts';
import { collectorMachine } from '../../machines/pipeline/collector.ts';
import { executorMachine } from '../../machines/pipeline/executor.ts';
import { imageMachine } from '../../machines/pipeline/image.ts';
import { inputMachine } from '../../machines/pipeline/input.ts';
import { intakeMachine } from '../../machines/pipeline/intake.ts';
import { pipelineMachine } from '../../machines/pipeline/pipeline.ts';
import type { TaskPlan } from '../../machines/pipeline/plan.ts';
import { poolMachine } from '../../machines/pipeline/pool.ts';
import { publisherMachine } from '../../machines/pipeline/publisher.ts';
import { retentionMachine } from '../../machines/pipeline/retention.ts';
import { runMachine } from '../../machines/pipeline/run.ts';
import { type Attempt, snapshotMachine } from '../../machines/pipeline/snapshot.ts';
import { pipelinesMachine } from '../../machines/pipeline/supervisor.ts';
import { taskMachine } from '../../machines/pipeline/task.ts';
import type { OutputAddress, TaskAddress } from '../../machines/pipeline/value.ts';
import { workerMachine } from '../../machines/pipeline/worker.ts';
import { runSource, runStep } from './built-in-effects.ts';
import { recall, remember } from './cache-effects.ts';
import { disposeOfRuns, listRuns, removeLeftovers, removeRuns, removeStrays } from './cleanup-effects.ts';
import { deskOf } from './desk.ts';
import { freeDisk, judgeDisk, stageRun, storeRun, watchDisk } from './disk-effects.ts';
import { listen } from './executor-calls.ts';
import {
  appendToJournal,
  appendValues,
  moveValues,
  readJournal,
  readLink,
  setAside,
} from './link-effects.ts';
import { dismantle, open, vet } from './pipeline-effects.ts';
import { sweepPayloads, trimLogs } from './retention-effects.ts';
import * as runs from './run-effects.ts';
import { exposeService } from './services.ts';
import { awaitExit, locate } from './sightings.ts';
import { outputLogOf, pathOf, type Stage, taskStoreOf } from './stage.ts';
import { declarationOf, liveLedgers, runsHere, type SupervisorRef } from './tree.ts';
import { type Clock, clockOf } from './waiting.ts';
import { connectShell, execute, lastLines, launchWorker, prepareWorker } from './worker-effects.ts';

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
    fromPromise<Output, Input>(async ({ input, signal, system }) =>
      run(stage, input, signal, clockOf({ system })),
    );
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
    store: effect(storeRun),
    listener: activity(listen),
  };
  const run = runMachine.provide({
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
  const seat = activity((_, plan: TaskPlan, tell) =>
    stage.seats.request(pathOf(plan), () => tell({ type: 'seat.granted' })),
  );
  const endRun = effect(runs.endRun);
  const offer = activity((_, attempt: Attempt, tell) => deskOf(stage, attempt.plan).offer(attempt, tell));
  const watchLink = activity((_, source: OutputAddress, tell) =>
    outputLogOf(stage, source).watch(() => tell({ type: 'log.grew' })),
  );
  const watchInbox = activity((_, address: TaskAddress, tell) =>
    taskStoreOf(stage, address).inbox.watch(() => tell({ type: 'log.grew' })),
  );

  const task = taskMachine.provide({
    actions,
    actors: {
      readJournal: effect(readJournal),
      appendToJournal: effect(appendToJournal),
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
          run,
          step: effect(runStep),
          offer,
          endRun,
          seat,
          recall: effect(recall),
          remember: effect(remember),
        },
      }),
      pool: poolMachine.provide({ actors: { worker } }),
      executor: executorMachine.provide({ actors: { run, source: effect(runSource), endRun } }),
      publisher: publisherMachine.provide({
        actors: { appendValues: effect(appendValues), setAside: effect(setAside) },
      }),
      collector: collectorMachine.provide({
        actors: { listRuns: effect(listRuns), disposeOfRuns: effect(disposeOfRuns) },
      }),
    },
  });

  const isDeclared = (name: string): boolean => declarationOf(root(), name) !== undefined;
  return pipelinesMachine.provide({
    actions: { ...actions, configure: assign({ settings: stage.settings }) },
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
