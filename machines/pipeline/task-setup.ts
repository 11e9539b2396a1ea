import { setup } from 'xstate';
import { effect } from '../effect.ts';
import { Corrupt, Fenced } from '../errors.ts';
import type { Notice } from '../events.ts';
import type { Traces } from './catching-up.ts';
import { type CollectorReport, collectorMachine } from './collector.ts';
import { executorMachine } from './executor.ts';
import { type InputReport, inputMachine } from './input.ts';
import { type IntakeReport, intakeMachine } from './intake.ts';
import type { Ledger, LogEnds } from './ledger.ts';
import { errorOf, type Patience, patientDelays } from './patience.ts';
import type { TaskPlan } from './plan.ts';
import { poolMachine } from './pool.ts';
import { publisherMachine } from './publisher.ts';
import { type PipelineSettings, retryDelay } from './settings.ts';
import { type SnapshotReport, snapshotMachine } from './snapshot.ts';
import {
  hasRoom,
  journalRest,
  mayCollect,
  mayPublish,
  nextToStart,
  obsolete,
  type TaskFacts,
} from './task-rules.ts';
import type { TaskAddress } from './value.ts';
import type { WorkerReport } from './worker.ts';

export interface TaskInput {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  readonly stopped: boolean;
}

export interface TaskContext extends TaskFacts, Patience {
  /** What the user wants, which the ledger follows. */
  readonly stopped: boolean;
  readonly writer: string;
  readonly revision: number;
  /** The ledger being appended. After an outage the very same one is sent again. */
  readonly saving: Ledger;
  /** What recovery found to be lost, until the claim shows that no other owner was at work meanwhile. */
  readonly losses: readonly string[];
  /** The id of each open snapshot's actor, by number. Ids are reused, as XState keeps a little for each. */
  readonly actors: Readonly<Record<number, string>>;
  /** The id of the snapshot that is being collected. */
  readonly collecting: string | undefined;
  /** Launches in a row that ended without getting anywhere; -1 once the present one has got somewhere. */
  readonly shortLaunches: number;
  /** Why the long-lived executor last failed, until it has run stably. */
  readonly launchFailure: string | undefined;
  readonly serviceTrouble: string | undefined;
  /** The ids of children that threw, and wait to be started again. */
  readonly crashed: readonly string[];
  readonly crashes: number;
}

export type TaskEvent =
  | InputReport
  | IntakeReport
  | SnapshotReport
  | CollectorReport
  | WorkerReport
  | { readonly type: 'stop' | 'start' | 'drain' | 'executor.stable' }
  | { readonly type: `xstate.error.actor.${string}`; readonly actorId: string; readonly error: unknown };

export interface Recovered {
  readonly writer: string;
  readonly revision: number;
  readonly ledger: Ledger;
  readonly ends: LogEnds;
  readonly traces: Traces;
}

export interface Append {
  readonly address: TaskAddress;
  readonly writer: string;
  readonly revision: number;
  readonly ledger: Ledger;
}

/** The children and conditions of the task chart. */
export const taskSetup = setup({
  types: { input: {} as TaskInput, context: {} as TaskContext, events: {} as TaskEvent },
  actors: {
    readJournal: effect<TaskPlan, Recovered>(),
    appendToJournal: effect<Append, number>(),
    exposeService: effect<TaskPlan>(),
    abandonRuns: effect<TaskPlan>(),
    input: inputMachine,
    intake: intakeMachine,
    snapshot: snapshotMachine,
    executor: executorMachine,
    publisher: publisherMachine,
    collector: collectorMachine,
    pool: poolMachine,
  },
  guards: {
    isFenced: ({ event }) => errorOf(event) instanceof Fenced,
    journalLostEntries: ({ event }) => errorOf(event) instanceof Corrupt,
    // Waiting for what can still be admitted and cut puts all of it into one append.
    readyToSave: ({ context }) => context.ledger !== context.saved && !mayCollect(context),
    stopChanged: ({ context }) => context.stopped !== context.ledger.stopped,
    canCollect: ({ context }) => mayCollect(context),
    rerunFits: ({ context }) => context.rerun !== undefined && hasRoom(context),
    runIsObsolete: ({ context }) => obsolete(context).length > 0,
    turnHasCome: ({ context }) => nextToStart(context) !== undefined,
    nextIsCommitted: ({ context }) => mayPublish(context),
    childCrashed: ({ context }) => context.crashed.length > 0,
    hasService: ({ context }) =>
      context.plan.spec.servicePorts.length > 0 && context.plan.spec.executor !== undefined,
    executorIsWanted: ({ context }) =>
      (context.plan.mode === 'custom' || context.plan.mode === 'source') &&
      !context.stopped &&
      context.saved.launch === context.ledger.launch &&
      (context.plan.incoming.length > 0 || hasRoom(context)),
    executorIsUnwanted: ({ context }) => context.stopped && context.started.length === 0,
  },
  actions: { report: (_, _notice: Notice) => {} },
  delays: {
    ...patientDelays,
    linger: ({ context }) => journalRest(context),
    serviceBackoff: ({ context }) => context.settings.outageLongestMs,
    restartBackoff: ({ context }) => retryDelay(context.settings, context.crashes),
  },
});
