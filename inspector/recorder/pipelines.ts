import type { Explanation, PipelineReport } from '../../actors/ports/control.ts';
import type { AgentReading, Insight } from '../../actors/ports/insight.ts';
import type { TaskContext } from '../../machines/pipelines/task/context.ts';
import type { TaskReport } from '../../machines/pipelines/task/diagnosis.ts';
import { statusOfTask } from '../../machines/pipelines/task/figures.ts';
import { isUnfinished, type OpenSnapshot } from '../../machines/pipelines/task/ledger.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import type { FailureEntry, LinkEntry } from '../format.ts';
import { explanationsOf, failureEntryOf, linkEntriesOf, taskEntryOf } from './pipeline-entry.ts';
import type { Recorder } from './recorder.ts';
import type { Trends } from './trends.ts';

const FAILURES_RECORDED = 5;
/** In a storm of failures, so many changes of one pipeline are recorded with their steps in each interval. */
const BURST = { changes: 20, ms: 500 };

interface Followed {
  /** As it was last read. */
  readonly read: TaskReport;
  /** With what its steps have shown since. */
  report: TaskReport;
  readonly links: readonly LinkEntry[];
  readonly failures: readonly FailureEntry[];
  /** As of the last reading at which NATS answered. */
  readonly published: number | undefined;
}

/** What a task's last step showed. */
interface Stepped {
  context: TaskContext;
  retried: OpenSnapshot | undefined;
  /** Those that have failed for good, and are about to be set aside. */
  failing: readonly OpenSnapshot[];
  /** The number of the reading that had begun when its trouble last changed. */
  changedIn: number;
}

const pathOf = ({ pipeline, task }: TaskAddress): string => `${pipeline}/${task}`;
const setAsideIn = ({ holdings, plan }: TaskReport): number => holdings.get(plan.task)?.setAside ?? 0;

function withSetAside(
  report: TaskReport,
  setAside: number,
  oldest: TaskReport['oldestSetAside'],
): TaskReport {
  const { holdings, plan } = report;
  const held = holdings.get(plan.task);
  if (held === undefined) return report;
  const changed = new Map(holdings).set(plan.task, { ...held, setAside });
  return { ...report, holdings: changed, oldestSetAside: report.oldestSetAside ?? oldest };
}

/** As much of its record as `why` tells. */
function asSetAside({ outcome }: OpenSnapshot): TaskReport['oldestSetAside'] {
  return outcome?.kind === 'failed' ? outcome : undefined;
}

/**
 * Records what `status` and `why` say of each pipeline. Most of that is in NATS, and is read from time to time. A
 * failure, a stop and the start of an outage are added to the last reading within their own step.
 */
export class PipelineEntries {
  readonly #recorder: Recorder;
  readonly #insight: Insight;
  readonly #trends: Trends;
  readonly #pipelines = new Map<string, Map<string, Followed>>();
  readonly #stepped = new WeakMap<object, Stepped>();
  readonly #lastStepped = new Map<string, Stepped>();
  readonly #bursts = new Map<string, { endsAt: number; changes: number }>();
  #problems: readonly Explanation[] = [];
  #readings = 0;

  constructor(recorder: Recorder, insight: Insight, trends: Trends) {
    this.#recorder = recorder;
    this.#insight = insight;
    this.#trends = trends;
  }

  reportOf(address: TaskAddress): TaskReport | undefined {
    return this.#find(address)?.report;
  }

  /** For a step of an active task. It runs very often, and nearly always finds that nothing has changed. */
  step(actor: object, context: TaskContext): void {
    let last = this.#stepped.get(actor);
    if (last === undefined) {
      last = { context, retried: undefined, failing: [], changedIn: -1 };
      this.#stepped.set(actor, last);
      this.#lastStepped.set(pathOf(context.plan), last);
    }
    const { context: before, retried, failing } = last;
    const { ledger, launchFailure, plan } = context;
    last.context = context;
    if (ledger.open !== before.ledger.open) {
      last.retried = ledger.open.find((open) => open.lastFailure !== undefined && isUnfinished(open));
      last.failing = ledger.open.filter(({ outcome }) => outcome?.kind === 'failed');
    }
    const oldestOpen = ledger.open[0]?.number ?? Infinity;
    const setAside = failing.filter(({ number }) => number < oldestOpen);
    const isSame =
      last.retried?.number === retried?.number &&
      last.retried?.failures === retried?.failures &&
      ledger.stopped === before.ledger.stopped &&
      launchFailure === before.launchFailure;
    // Between a last failure and its setting aside, the attempt before is still the news.
    if (setAside.length === 0 && (isSame || last.failing.length > failing.length)) return;
    last.changedIn = this.#readings;
    this.#amend(plan, (report) =>
      withSetAside(
        { ...report, ...context, plan: report.plan, now: report.now, launchFailure },
        setAsideIn(report) + setAside.length,
        setAside[0] && asSetAside(setAside[0]),
      ),
    );
  }

  /** For a step in which a task, or an actor below it, is held up. */
  outageStep(address: TaskAddress, trouble: string): void {
    if (this.reportOf(address)?.trouble === undefined)
      this.#amend(address, (report) => ({ ...report, trouble }));
  }

  beginReading(): void {
    this.#readings += 1;
  }

  /** Says whether anything has changed. */
  async take({ pipelines, problems }: AgentReading, signal: AbortSignal): Promise<boolean> {
    this.#problems = problems;
    let changed = false;
    for (const name of this.#pipelines.keys()) {
      if (pipelines.some((each) => each.name === name)) continue;
      this.#replace({ name, tasks: [] }, []);
      this.#pipelines.delete(name);
      this.#bursts.delete(name);
      this.#recorder.setEntry(`pipeline:${name}`, undefined);
    }
    for (const pipeline of pipelines) {
      this.#replace(
        pipeline,
        await Promise.all(pipeline.tasks.map((task) => this.#failuresOf(task, signal))),
      );
      changed = this.#record(pipeline.name, false) || changed;
    }
    return changed;
  }

  #find({ pipeline, task }: TaskAddress): Followed | undefined {
    return this.#pipelines.get(pipeline)?.get(task);
  }

  #amend(address: TaskAddress, change: (report: TaskReport) => TaskReport): void {
    const followed = this.#find(address);
    if (followed === undefined) return;
    followed.report = change(followed.report);
    const now = performance.now();
    let burst = this.#bursts.get(address.pipeline);
    if (burst === undefined || burst.endsAt < now) burst = { endsAt: now + BURST.ms, changes: 0 };
    this.#bursts.set(address.pipeline, burst);
    if (++burst.changes <= BURST.changes) this.#record(address.pipeline, true);
  }

  async #failuresOf(report: TaskReport, signal: AbortSignal): Promise<readonly FailureEntry[]> {
    const count = setAsideIn(report);
    const before = this.#find(report.plan);
    const isKnown =
      before?.failures.length === Math.min(count, FAILURES_RECORDED) &&
      setAsideIn(before.read) === count &&
      before.failures[0]?.id === report.oldestSetAside?.id;
    if (count === 0 || isKnown) return isKnown ? before.failures : [];
    const failures: FailureEntry[] = [];
    try {
      for await (const snapshot of this.#insight.setAside(report.plan, signal))
        if (failures.push(failureEntryOf(snapshot)) === FAILURES_RECORDED) break;
    } catch {
      // The count still shows.
    }
    return failures;
  }

  /** A reading takes time, and must not undo what a step showed meanwhile, nor count what one is about to. */
  #reconciled(read: TaskReport, known: TaskReport | undefined): TaskReport {
    const stepped = this.#lastStepped.get(pathOf(read.plan));
    if (stepped === undefined) return read;
    const count = setAsideIn(known ?? read);
    if (stepped.changedIn !== this.#readings)
      return stepped.failing.length > 0 && count < setAsideIn(read)
        ? withSetAside(read, count, undefined)
        : read;
    const { ledger, saved, started, launchFailure } = stepped.context;
    return withSetAside({ ...read, ledger, saved, started, launchFailure }, count, known?.oldestSetAside);
  }

  #replace({ name, tasks }: PipelineReport, failures: readonly (readonly FailureEntry[])[]): void {
    const next = new Map<string, Followed>();
    for (const [index, read] of tasks.entries()) {
      const before = this.#find(read.plan);
      const isOpen = read.holdings.has(read.plan.task);
      const published = isOpen ? statusOfTask(read).published : before?.published;
      this.#trends.countPublished(pathOf(read.plan), (published ?? 0) - (before?.published ?? Infinity));
      next.set(read.plan.task, {
        read,
        report: this.#reconciled(read, before?.report),
        links: linkEntriesOf(read, before?.read),
        failures: failures[index] ?? [],
        published,
      });
    }
    for (const [task, { read }] of this.#pipelines.get(name) ?? []) {
      if (next.has(task)) continue;
      this.#trends.forget(pathOf(read.plan));
      this.#lastStepped.delete(pathOf(read.plan));
    }
    this.#pipelines.set(name, next);
  }

  #record(name: string, isInStep: boolean): boolean {
    const tasks = [...(this.#pipelines.get(name)?.values() ?? [])];
    const entry = {
      kind: 'pipeline',
      name,
      tasks: tasks.map(({ report }) => taskEntryOf(report)),
      links: tasks.flatMap(({ links }) => links),
      why: [
        ...tasks.flatMap(({ report }) => explanationsOf(report)),
        ...this.#problems.filter((problem) => problem.name === name),
      ],
      failures: tasks.flatMap(({ failures }) => failures),
    } as const;
    return this.#recorder.setEntry(`pipeline:${name}`, entry, isInStep);
  }
}
