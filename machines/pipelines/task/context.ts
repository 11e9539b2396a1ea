/** What the task chart holds, hears and asks of the outside. */
import type { Outage } from '../../kit/outage.ts';
import type { Supervising, SupervisionEvent } from '../../kit/supervise.ts';
import type { TaskPlan } from '../plan.ts';
import type { Calling, PipelineSettings } from '../settings.ts';
import type { SnapshotReport } from '../snapshot/snapshot.machine.ts';
import type { TaskAddress } from '../values/value.ts';
import type { Traces } from './catching-up.ts';
import type { CollectorReport } from './collector.machine.ts';
import type { TaskFacts } from './decide.ts';
import type { InputReport } from './input.machine.ts';
import type { IntakeReport } from './intake.machine.ts';
import type { Ledger, OpenSnapshot, Result } from './ledger.ts';
import type { LogEnds } from './resume.ts';

export interface TaskInput {
  readonly plan: TaskPlan;
  readonly settings: PipelineSettings;
  readonly stopped: boolean;
}

export interface TaskContext extends TaskFacts, Calling, Supervising {
  readonly writer: string;
  readonly revision: number;
  /** The ledger being appended. After an outage the very same one is sent again. */
  readonly saving: Ledger;
  /** What recovery found to be lost, until the claim shows that no other owner was at work meanwhile. */
  readonly losses: readonly string[];
  /** The id of each open snapshot's actor, by number. Ids are reused, as XState keeps a little for each. */
  readonly actors: Readonly<Record<number, string>>;
  /** The id of the snapshot that is being collected. */
  readonly collecting?: string;
  /** The policy's deadline for which a timer is set. */
  readonly wakeAt?: number;
  /** Launches in a row that ended without getting anywhere; -1 once the present one has got somewhere. */
  readonly shortLaunches: number;
  /** Why the long-lived executor last failed, until it has run stably. */
  readonly launchFailure?: string;
  readonly serviceOutage?: Outage;
}

export type TaskEvent =
  | InputReport
  | IntakeReport
  | SnapshotReport
  | CollectorReport
  | SupervisionEvent
  | {
      readonly type:
        | 'stop'
        | 'start'
        | 'drain'
        | 'executor.stable'
        | 'executor.restart'
        | 'publisher.restart';
    };

export interface Recovered {
  readonly writer: string;
  readonly revision: number;
  readonly ledger: Ledger;
  readonly ends: LogEnds;
  readonly traces: Traces;
  readonly isPure?: boolean;
}

/** The first attempts at these snapshots, to be made in one call. */
export interface GroupOrder {
  readonly plan: TaskPlan;
  readonly snapshots: readonly OpenSnapshot[];
}

/** By snapshot number. One that has no result here is attempted by itself, where its failure counts. */
export type GroupResults = readonly (readonly [number: number, result: Result])[];

export interface Append {
  readonly address: TaskAddress;
  readonly writer: string;
  readonly revision: number;
  readonly ledger: Ledger;
  /** That of the entry before, since what is large is stored by its changes. */
  readonly previous: Ledger;
}
