import type { Observation } from '../../machines/applications/placement.ts';
import type { LogLine } from '../ports/control.ts';
import type { LogRequest } from '../ports/runtime.ts';

export interface LogSources {
  /** The application's workloads now, or nothing once it is gone. */
  workloads(): readonly Observation[] | undefined;
  /** Calls back when they may have changed, until the returned function is called. */
  onChange(listener: () => void): () => void;
  lines(workload: Observation, request: LogRequest, signal: AbortSignal): AsyncIterable<string>;
}

function entryOf({ member: source }: Observation, text: string, { timestamps }: LogRequest): LogLine {
  const [, time, line = text] = (timestamps && /^(\d{4}-\d\d-\d\dT\S+)(?: |$)(.*)$/s.exec(text)) || [];
  return { source, line, ...(time && { time }) };
}

/** The lines of all an application's workloads. Followed, they go on through restarts and updates. */
export async function* applicationLogs(
  sources: LogSources,
  request: LogRequest,
  signal: AbortSignal,
): AsyncIterable<LogLine> {
  if (request.follow) {
    yield* follow(sources, request, signal);
    return;
  }
  for (const workload of sources.workloads() ?? []) {
    for await (const line of sources.lines(workload, request, signal)) yield entryOf(workload, line, request);
  }
}

async function* follow(sources: LogSources, request: LogRequest, outer: AbortSignal): AsyncIterable<LogLine> {
  const done = new AbortController();
  // Each reader hands over one line and waits until it is taken, so a slow client holds the runtime back.
  const offered: { line: LogLine; taken: () => void }[] = [];
  let opened = new Set<string>();
  let readers = 0;
  let failure: { error: unknown } | undefined;
  let wake = (): void => {};

  async function read(workload: Observation, tail: number | undefined): Promise<void> {
    readers += 1;
    try {
      for await (const line of sources.lines(workload, { ...request, tail }, done.signal)) {
        if (done.signal.aborted) break;
        await new Promise<void>((taken) => {
          offered.push({ line: entryOf(workload, line, request), taken });
          wake();
        });
      }
    } catch (error) {
      // A later workload may be removed before its log is opened.
      if (first.has(workload.id)) failure = { error };
    } finally {
      readers -= 1;
      wake();
    }
  }

  function openNew(tail?: number): void {
    const workloads = (sources.workloads() ?? []).filter(({ state }) => state !== 'created');
    for (const workload of workloads) if (!opened.has(workload.id)) void read(workload, tail);
    opened = new Set(workloads.map(({ id }) => id));
    wake();
  }

  const first = new Set(sources.workloads()?.map(({ id }) => id));
  const rouse = (): void => wake();
  const stopWatching = sources.onChange(() => openNew());
  outer.addEventListener('abort', rouse);
  try {
    openNew(request.tail);
    while (!outer.aborted) {
      const next = offered.shift();
      if (next) {
        next.taken();
        yield next.line;
      } else if (failure) {
        throw failure.error;
      } else if (readers === 0 && !sources.workloads()) {
        return;
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  } finally {
    stopWatching();
    outer.removeEventListener('abort', rouse);
    done.abort();
    for (const { taken } of offered) taken();
  }
}
