/** What `status` says of a task. */
import { unread } from '../changes.ts';
import { backlogOf, findingsOf, type TaskReport } from './diagnosis.ts';

export interface TaskStatus {
  readonly name: string;
  /** Values that wait for a run. */
  readonly backlog: number;
  readonly executing: number;
  /** Snapshots published; for a task without inputs, values. */
  readonly published: number;
  /** Snapshots set aside. */
  readonly failed: number;
  /** Values that gave way to a newer one under `SwapNew4Old`, if any did. */
  readonly replaced?: number;
  readonly reason: string;
  /** On a fleet, the agent that runs it. */
  readonly owner?: string;
  /** What it has stored could not be read yet, so its counts may be too low. */
  readonly uncounted?: true;
}

export function statusOfTask(report: TaskReport): TaskStatus {
  const { plan, ledger, started, holdings } = report;
  const held = holdings.get(plan.task);
  const values = [...(held?.outputs.values() ?? [])].reduce(
    (sum, extent) => sum + unread({ ...extent, first: 1 }, 0),
    0,
  );
  const committing = ledger.open.filter(({ outcome }) => outcome !== undefined).length;
  return {
    name: plan.task,
    backlog: backlogOf(report),
    executing: started.length + committing,
    published: plan.incoming.length > 0 ? ledger.published : values,
    failed: held?.setAside ?? 0,
    reason: findingsOf(report).find(({ routine }) => routine !== true)?.reason ?? '',
    ...(ledger.replaced !== undefined && { replaced: ledger.replaced }),
    ...(report.owner !== undefined && { owner: report.owner }),
    ...(held === undefined && { uncounted: true }),
  };
}
