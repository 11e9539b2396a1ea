/** What a snapshot and its runner tell each other. */
import type { TaskPlan } from '../plan.ts';
import type { PipelineSettings } from '../settings.ts';
import type { Failure, Result } from '../task/ledger.ts';
import type { SnapshotContents } from '../values/value.ts';

/** One launch of a task's executor. */
export interface RunOrder {
  readonly plan: TaskPlan;
  readonly tag: string;
  /** Absent for a long-lived executor. */
  readonly snapshot?: SnapshotContents & { readonly number: number };
}

/** One try at a snapshot. */
export type Attempt = Required<RunOrder>;

export interface RunnerInput {
  readonly order: Attempt;
  readonly settings: PipelineSettings;
  /** An earlier result for the same contents would do. */
  readonly mayReuse: boolean;
}

/** The task was stopped before anything began. */
export const PAUSED = { kind: 'paused' } as const;

export type AttemptOutcome = Result | Failure | typeof PAUSED;
