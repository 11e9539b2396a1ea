import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { AgentStatus } from '../../actors/ports/agent.ts';
import type { ContainerStats } from '../../actors/ports/control.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';
import { APPLICATION_STATES } from './states.ts';

const FAILURES = new Set(['snapshot.retrying', 'snapshot.failed', 'executor.failed']);
const RUN_SECONDS = [0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800, 7200];

const CONTAINER = ['application', 'container'] as const;
const TASK = ['pipeline', 'task'] as const;
type TaskLabels = Record<(typeof TASK)[number], string>;

export interface Collected {
  count(event: AgentEvent): void;
  text(
    status: AgentStatus,
    usage: readonly ContainerStats[],
    unreachable: ReadonlySet<string>,
  ): Promise<string>;
}

/** Labels hold only the names of what is declared now, and words from fixed lists. */
export function collect(): Collected {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  // At that precision, which spares an idle agent a hundred wake-ups a second, these would say nothing.
  for (const part of ['min', 'max', 'mean', 'stddev', 'p50', 'p90', 'p99'])
    registry.removeSingleMetric(`nodejs_eventloop_lag_${part}_seconds`);

  const of = <Label extends string>(
    name: string,
    help: string,
    labelNames: readonly Label[],
  ): { name: string; help: string; labelNames: readonly Label[]; registers: Registry[] } => ({
    name: `troupe_${name}`,
    help,
    labelNames,
    registers: [registry],
  });

  const now = {
    state: new Gauge(of('application_state', '1 for the state that it is in', ['application', 'state'])),
    restarts: new Counter(of('application_restarts_total', 'Restarts after a failure', ['application'])),
    backlog: new Gauge(of('task_backlog', 'Values that wait for a run', TASK)),
    executing: new Gauge(of('task_executing', 'Snapshots that run or commit', TASK)),
    published: new Counter(of('task_published_total', 'Snapshots published; for a source, values', TASK)),
    setAside: new Gauge(of('task_set_aside', 'Snapshots that used up their retries, and wait', TASK)),
    errors: new Gauge(of('errors', 'Errors that "troupe status" shows', [])),
    unreachable: new Gauge(of('unreachable', '1 while it does not answer', ['dependency'])),
  };
  const used = {
    cpuSeconds: new Counter(of('container_cpu_seconds_total', 'CPU time of its present run', CONTAINER)),
    memoryBytes: new Gauge(of('container_memory_bytes', 'Memory, without idle file cache', CONTAINER)),
    memoryLimitBytes: new Gauge(
      of('container_memory_limit_bytes', "Its limit, or the machine's memory", CONTAINER),
    ),
    processes: new Gauge(of('container_processes', 'Processes and threads', CONTAINER)),
    receivedBytes: new Counter(of('container_received_bytes_total', 'From its networks', CONTAINER)),
    sentBytes: new Counter(of('container_sent_bytes_total', 'To its networks', CONTAINER)),
  };
  const failures = new Counter(of('task_failures_total', 'Failed attempts', TASK));
  const runs = new Histogram({
    ...of('task_run_seconds', 'Times of successful runs', TASK),
    buckets: RUN_SECONDS,
  });
  const events = new Counter(of('events_total', 'Events', ['level']));
  for (const level of ['info', 'warn', 'error']) events.inc({ level }, 0);

  /** The tasks that have series in `failures` and `runs`. */
  const counted = new Map<string, TaskLabels>();
  const keyOf = ({ pipeline, task }: TaskLabels): string => `${pipeline}/${task}`;

  function begin(labels: TaskLabels): void {
    if (counted.has(keyOf(labels))) return;
    counted.set(keyOf(labels), labels);
    // A series that appears with its first count hides that count from rate().
    failures.inc(labels, 0);
    runs.zero(labels);
  }

  return {
    count({ type, level, pipeline, task, durationMs }) {
      if (level !== 'debug') events.inc({ level });
      if (pipeline === undefined || task === undefined) return;
      const labels = { pipeline, task };
      begin(labels);
      if (FAILURES.has(type)) failures.inc(labels);
      if (type === 'snapshot.succeeded' && Number.isFinite(durationMs))
        runs.observe(labels, Math.max(0, Number(durationMs)) / 1000);
    },

    text({ applications, pipelines, errors }, usage, unreachable) {
      for (const metric of Object.values(now)) metric.reset();
      for (const { name: application, state: current, restarts, uncounted } of applications) {
        for (const state of APPLICATION_STATES)
          now.state.set({ application, state }, Number(state === current));
        if (!uncounted) now.restarts.inc({ application }, restarts);
      }
      for (const [field, metric] of Object.entries(used)) {
        metric.reset();
        for (const { application, container, ...use } of usage)
          metric.inc({ application, container }, use[field as keyof typeof used]);
      }
      const gone = new Map(counted);
      for (const { name: pipeline, tasks } of pipelines) {
        for (const { name: task, backlog, executing, published, failed, uncounted } of tasks) {
          const labels = { pipeline, task };
          begin(labels);
          gone.delete(keyOf(labels));
          // These then read as 0, which a dashboard would take for an empty backlog, or a counter's reset.
          if (uncounted || unreachable.has('nats')) continue;
          now.backlog.set(labels, backlog);
          now.executing.set(labels, executing);
          now.published.inc(labels, published);
          now.setAside.set(labels, failed);
        }
      }
      for (const [key, labels] of gone) {
        counted.delete(key);
        failures.remove(labels);
        runs.remove(labels);
      }
      now.errors.set(errors.length);
      for (const dependency of ['nats', 'runtime'])
        now.unreachable.set({ dependency }, Number(unreachable.has(dependency)));
      return registry.metrics();
    },
  };
}
