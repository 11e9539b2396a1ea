import type { TaskTrouble } from '../../../machines/fleet/reports.ts';
import { findingsOf, isTrouble } from '../../../machines/pipelines/task/diagnosis.ts';
import type { PipelineControl } from '../../ports/control.ts';

const MOST_TROUBLES = 20;

/** Gives the last reading, and begins another when that is old: one may wait for NATS, and a report must not. */
export function taskTroubles(
  pipelines: Pick<PipelineControl, 'reports'>,
  now: () => number,
  everyMs: number,
): () => readonly TaskTrouble[] | undefined {
  let found: TaskTrouble[] = [];
  let askedAt = -Infinity;
  async function read(): Promise<void> {
    found = (await pipelines.reports()).flatMap(({ name, tasks }) =>
      tasks.flatMap((report) => {
        const finding = findingsOf(report).find(isTrouble);
        return finding
          ? { name: `${name}/${report.plan.task}`, state: finding.state, reason: finding.reason }
          : [];
      }),
    );
  }
  return () => {
    if (Math.abs(now() - askedAt) >= everyMs) {
      askedAt = now();
      read().catch(() => {});
    }
    return found.length > 0 ? found.slice(0, MOST_TROUBLES) : undefined;
  };
}
