import { NotFound } from '../../../machines/kit/errors.ts';
import { plansOf, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import { isWorkerTag } from '../../../machines/pipelines/runners/pool.machine.ts';
import { LABEL, type Workload } from '../../../machines/workloads/workload.ts';
import { WITHHELD } from '../../applications/vault.ts';
import { concealerOf } from '../../pipelines/executors/needs.ts';
import type { RunLog } from '../../pipelines/executors/recent-logs.ts';
import { EXIT_MARK } from '../../pipelines/runners/shell.ts';
import { labelsOf, RUN_LABEL } from '../../pipelines/runners/naming.ts';
import type { LogLine, LogQuery } from '../../ports/control.ts';
import type { LogRequest } from '../../ports/runtime.ts';
import { sleep } from '../../../machines/kit/waiting.ts';
import { clockAt, type Front, findPipeline, splitName } from './lookup.ts';

const NEW_RUN_POLL_MS = 250;

interface Logs {
  readonly front: Front;
  readonly plans: readonly TaskPlan[];
  readonly list: () => Promise<Workload[]>;
  readonly recent: () => RunLog[];
}

function sourceOf({ labels }: Workload): string {
  return `${labels[LABEL.task]}/${labels[RUN_LABEL.tag]}`;
}

function keptLines({ task, tag, lines }: Omit<RunLog, 'serial'>, tail = Infinity): LogLine[] {
  return lines.slice(Math.max(0, lines.length - tail)).map((line) => ({ source: `${task}/${tag}`, line }));
}

async function concealer({ front, plans }: Logs, { labels }: Workload): ReturnType<typeof concealerOf> {
  const plan = plans.find(({ task }) => task === labels[LABEL.task]);
  if (plan !== undefined) return concealerOf(front.stage, plan, labels);
  return (lines) => (RUN_LABEL.secrets in labels ? [WITHHELD] : [...lines]);
}

async function* linesOf(
  logs: Logs,
  run: Workload,
  request: LogRequest,
  signal: AbortSignal,
): AsyncGenerator<LogLine> {
  const conceal = await concealer(logs, run);
  try {
    for await (const written of logs.front.stage.runtime.logs(run.id, request, signal)) {
      const [line = ''] = conceal([written]);
      if (!written.startsWith(EXIT_MARK)) yield { source: sourceOf(run), line };
      if (line === WITHHELD) return;
    }
  } catch (error) {
    // The collector may remove a run at any moment.
    if (!(error instanceof NotFound)) throw error;
  }
}

async function* followAll(logs: Logs, request: LogRequest, signal: AbortSignal): AsyncGenerator<LogLine> {
  type Next = { readonly lines: AsyncGenerator<LogLine>; readonly result: IteratorResult<LogLine> };
  const pending = new Map<Next['lines'], Promise<Next>>();
  const pull = (lines: Next['lines']): void => {
    const next = lines.next().then((result) => ({ lines, result }));
    next.catch(() => {});
    pending.set(lines, next);
  };
  const { front, list, recent } = logs;
  let seen = new Set<string>();
  let followed = new Set<string>();
  let newest = 0;
  for (let first = true; !signal.aborted; first = false) {
    // A worker on the host has no log but what is kept of each run.
    const runs = (await list()).filter(
      ({ state, labels }) =>
        state !== 'created' && (front.stage.runtime.isolated || !isWorkerTag(labels[RUN_LABEL.tag])),
    );
    const sources = runs.map(sourceOf);
    for (const run of recent().filter(({ serial }) => serial > newest)) {
      newest = run.serial;
      const source = `${run.task}/${run.tag}`;
      if (!followed.has(source) && !sources.includes(source))
        yield* keptLines(run, first ? request.tail : undefined);
    }
    followed = new Set(sources);
    for (const run of runs)
      if (!seen.has(run.id)) pull(linesOf(logs, run, first ? request : { follow: true }, signal));
    seen = new Set(runs.map(({ id }) => id));
    const listAgain = sleep(clockAt(front), NEW_RUN_POLL_MS, signal).catch(() => {});
    for (let next; (next = await Promise.race([listAgain, ...pending.values()])); ) {
      if (next.result.done) pending.delete(next.lines);
      else {
        yield next.result.value;
        pull(next.lines);
      }
    }
  }
}

/** The logs of recent runs, of those going on, and of the failed ones whose containers are kept. */
export async function* logsOf(
  front: Front,
  name: string,
  { previous, ...request }: LogQuery,
  signal: AbortSignal,
): AsyncGenerator<LogLine> {
  const { pipeline, task } = splitName(name);
  const { spec } = await findPipeline(front, pipeline, signal);
  if (!spec.tasks.some(({ executor }) => executor !== undefined)) return;
  const list = async (): Promise<Workload[]> =>
    (await front.stage.runtime.list(labelsOf(front.stage, pipeline, task), signal)).toSorted((a, b) =>
      sourceOf(a).localeCompare(sourceOf(b), 'en', { numeric: true }),
    );
  const logs = { front, plans: plansOf(spec), list, recent: () => front.stage.recentLogs.of(pipeline, task) };
  if (request.follow) {
    yield* followAll(logs, request, signal);
    return;
  }
  const runs = await list();
  const recent = previous ? [] : logs.recent();
  for (const run of recent) yield* keptLines(run, request.tail);
  for (const run of runs) {
    if (previous && run.state !== 'exited') continue;
    const shell = front.stage.shells.get(run.name);
    if (shell?.isBusy) {
      const lines = (await concealer(logs, run))(shell.tail);
      yield* keptLines(
        { task: run.labels[LABEL.task] ?? '', tag: run.labels[RUN_LABEL.tag] ?? '', lines },
        request.tail,
      );
    } else if (!shell && !recent.some(({ task, tag }) => `${task}/${tag}` === sourceOf(run)))
      yield* linesOf(logs, run, request, signal);
  }
}
