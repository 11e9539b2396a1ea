import { NotFound } from '../../../machines/kit/errors.ts';
import { LABEL, type Workload } from '../../../machines/workloads/workload.ts';
import { labelsOf, RUN_LABEL } from '../../pipelines/runners/naming.ts';
import type { LogLine, LogQuery } from '../../ports/control.ts';
import type { LogRequest } from '../../ports/runtime.ts';
import { sleep } from '../../../machines/kit/waiting.ts';
import { clockAt, type Front, findPipeline, splitName } from './lookup.ts';

const NEW_RUN_POLL_MS = 250;

function sourceOf({ labels }: Workload): string {
  return `${labels[LABEL.task]}/${labels[RUN_LABEL.tag]}`;
}

async function* linesOf(
  { stage }: Front,
  run: Workload,
  request: LogRequest,
  signal: AbortSignal,
): AsyncGenerator<LogLine> {
  try {
    for await (const line of stage.runtime.logs(run.id, request, signal))
      yield { source: sourceOf(run), line };
  } catch (error) {
    // The collector may remove a run at any moment.
    if (!(error instanceof NotFound)) throw error;
  }
}

async function* followAll(
  front: Front,
  list: () => Promise<Workload[]>,
  request: LogRequest,
  signal: AbortSignal,
): AsyncGenerator<LogLine> {
  type Next = { readonly lines: AsyncGenerator<LogLine>; readonly result: IteratorResult<LogLine> };
  const pending = new Map<Next['lines'], Promise<Next>>();
  const pull = (lines: Next['lines']): void => {
    const next = lines.next().then((result) => ({ lines, result }));
    next.catch(() => {});
    pending.set(lines, next);
  };
  let seen = new Set<string>();
  for (let first = true; !signal.aborted; first = false) {
    const runs = (await list()).filter(({ state }) => state !== 'created');
    for (const run of runs)
      if (!seen.has(run.id)) pull(linesOf(front, run, first ? request : { follow: true }, signal));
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

/** The logs of the runs that have a container: those going on, and the failed ones that are kept. */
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
  if (request.follow) {
    yield* followAll(front, list, request, signal);
    return;
  }
  for (const run of await list())
    if (!previous || run.state === 'exited') yield* linesOf(front, run, request, signal);
}
