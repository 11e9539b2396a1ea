const RUNS_KEPT = 20;
export const LINES_KEPT = 100;
const LONGEST_LINE = 1000;

export interface RunLog {
  /** Rises with each. */
  readonly serial: number;
  readonly task: string;
  /** Of its container or worker. */
  readonly tag: string;
  readonly lines: readonly string[];
}

/** The last lines of each task's newest runs, whose containers are gone or have moved on. In memory only. */
export class RecentLogs {
  readonly #pipelines = new Map<string, Map<string, RunLog[]>>();
  #serial = 0;

  /** A run that wrote nothing pushes out no other. */
  add({ pipeline, task }: { pipeline: string; task: string }, tag: string, lines: readonly string[]): void {
    if (lines.length === 0) return;
    const tasks = this.#pipelines.get(pipeline) ?? new Map<string, RunLog[]>();
    const short = lines.map((line) =>
      line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line,
    );
    const runs = [...(tasks.get(task) ?? []), { serial: ++this.#serial, task, tag, lines: short }];
    this.#pipelines.set(pipeline, tasks.set(task, runs.slice(-RUNS_KEPT)));
  }

  /** Oldest first. */
  of(pipeline: string, task?: string): RunLog[] {
    return [...(this.#pipelines.get(pipeline)?.values() ?? [])]
      .flat()
      .filter((run) => (task ?? run.task) === run.task)
      .sort((a, b) => a.serial - b.serial);
  }

  forget(pipeline: string): void {
    this.#pipelines.delete(pipeline);
  }
}
