import type { AgentControl } from '../../actors/ports/agent.ts';
import type { ApplicationStatus, Explanation, PipelineStatus } from '../../actors/ports/control.ts';
import type { Links } from '../../actors/ports/links.ts';
import type { FailureEntry, OverviewEntry, PipelineEntry } from '../format.ts';
import type { Redactor } from '../redaction.ts';
import type { InspectorSettings } from '../settings.ts';
import { Flow } from './flow.ts';
import type { Recorder } from './recorder.ts';

/** A reading that takes long is made seldom, so that readings take about this share of the time. */
const SHARE = { watched: 1 / 10, unwatched: 1 / 200 };
const LONGEST_PAUSE_MS = { watched: 3000, unwatched: 30_000 };
const DEADLINE_MS = 5000;
const FAILURES_SHOWN = 20;

export interface Subject {
  readonly control: AgentControl;
  readonly links: Pick<Links, 'find'>;
}

/** Keeps the recorder's entries in step with `status` and `why`. It reads them only after something has happened. */
export class Overview {
  readonly #subject: Subject;
  readonly #recorder: Recorder;
  readonly #redactor: Redactor;
  readonly #settings: InspectorSettings;
  readonly #flow: Flow;
  readonly #statuses = new Map<string, string>();
  #timer: NodeJS.Timeout | undefined;
  #watchers = 0;
  #reading = false;
  #stale = false;
  #closed = false;
  #last = { endedAt: -Infinity, tookMs: 0 };

  constructor(subject: Subject, recorder: Recorder, redactor: Redactor, settings: InspectorSettings) {
    this.#subject = subject;
    this.#recorder = recorder;
    this.#redactor = redactor;
    this.#settings = settings;
    this.#flow = new Flow(recorder.tracker, subject.links);
  }

  refreshSoon(): void {
    this.#stale = true;
    if (this.#timer || this.#reading || this.#closed) return;
    const mode = this.#watchers > 0 ? 'watched' : 'unwatched';
    const least = mode === 'watched' ? this.#settings.watchedOverviewMs : this.#settings.overviewMs;
    const pause = Math.max(least, Math.min(this.#last.tookMs / SHARE[mode], LONGEST_PAUSE_MS[mode]));
    const wait = Math.max(0, this.#last.endedAt + pause - performance.now());
    this.#timer = setTimeout(() => void this.#refresh(), wait).unref();
  }

  /** Readings are more frequent until the returned function is called. */
  watch(): () => void {
    this.#watchers += 1;
    this.#cancel();
    this.refreshSoon();
    return () => (this.#watchers -= 1);
  }

  close(): void {
    this.#closed = true;
    this.#cancel();
  }

  #cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #refresh(): Promise<void> {
    this.#timer = undefined;
    [this.#reading, this.#stale] = [true, false];
    const startedAt = performance.now();
    // A reading that fails is no news. One that finds a change is followed by another, which sees rates fall to 0.
    const changed = await this.#read(AbortSignal.timeout(DEADLINE_MS)).catch(() => false);
    const endedAt = performance.now();
    this.#last = { endedAt, tookMs: endedAt - startedAt };
    this.#reading = false;
    if (changed || this.#stale) this.refreshSoon();
  }

  async #read(signal: AbortSignal): Promise<boolean> {
    const { applications, pipelines, errors } = await this.#subject.control.status({}, signal);
    const { entries } = this.#recorder;
    const gone = new Set(entries.keys());
    let changed = false;
    const put = (entry: OverviewEntry): void => {
      const key = `${entry.kind}:${entry.name}`;
      gone.delete(key);
      if (JSON.stringify(entry) === JSON.stringify(entries.get(key))) return;
      this.#recorder.setEntry(key, entry);
      changed = true;
    };

    for (const status of applications) {
      const key = `application:${status.name}`;
      const seen = `${status.state} ${status.version} ${status.restarts} ${status.reason}`;
      if (this.#statuses.get(key) === seen) gone.delete(key);
      else put(await this.#application(status, signal));
      this.#statuses.set(key, seen);
    }
    const hasFailures = pipelines.some(({ tasks }) => tasks.some(({ failed }) => failed > 0));
    const failures = hasFailures ? await this.#failures(signal) : [];
    for (const status of pipelines) put(await this.#pipeline(status, failures, signal));
    for (const name of new Set(errors.map(({ file }) => file))) {
      const messages = errors.filter(({ file }) => file === name).map(({ message }) => message);
      put({ kind: 'error', name: this.#redactor.text(name), messages: this.#redactor.lines(messages) });
    }
    for (const key of gone) {
      this.#recorder.setEntry(key, undefined);
      this.#statuses.delete(key);
    }
    return changed;
  }

  async #why(name: string, signal: AbortSignal): Promise<Explanation[]> {
    const redactor = this.#redactor;
    const explanations = await this.#subject.control.why({ name }, signal).catch(() => []);
    return explanations.map(({ reason, advice, logTail, ...rest }) => ({
      ...rest,
      reason: redactor.text(reason),
      advice: advice && redactor.text(advice),
      logTail: logTail && redactor.lines(logTail),
    }));
  }

  async #application(status: ApplicationStatus, signal: AbortSignal): Promise<OverviewEntry> {
    const isWell = status.state === 'running' && status.reason === '';
    const why = isWell ? [] : await this.#why(status.name, signal);
    return {
      kind: 'application',
      ...status,
      reason: this.#redactor.text(status.reason),
      // A pipeline may have the same name.
      why: why.filter(({ name }) => name === status.name),
    };
  }

  async #failures(signal: AbortSignal): Promise<FailureEntry[]> {
    const failures: FailureEntry[] = [];
    try {
      for await (const { inputs, reason, logTail, ...rest } of this.#subject.control.failed({}, signal)) {
        const ids = Object.values(inputs).flatMap((values) => values.map(({ id }) => id));
        failures.push({
          ...rest,
          inputs: ids.slice(0, 10),
          reason: this.#redactor.text(reason),
          logTail: this.#redactor.lines(logTail),
        });
        if (failures.length >= FAILURES_SHOWN * 10) break;
      }
    } catch {
      // The counts still show.
    }
    return failures;
  }

  async #pipeline(
    status: PipelineStatus,
    failures: FailureEntry[],
    signal: AbortSignal,
  ): Promise<PipelineEntry> {
    const { name } = status;
    const { tasks, links } = await this.#flow.read(status, signal);
    const why = tasks.some(({ reason }) => reason !== '') ? await this.#why(name, signal) : [];
    return {
      kind: 'pipeline',
      name,
      tasks: tasks.map((task) => ({ ...task, reason: this.#redactor.text(task.reason) })),
      links,
      why: why.filter((each) => each.name !== name),
      failures: failures.filter(({ pipeline }) => pipeline === name).slice(0, FAILURES_SHOWN),
    };
  }
}
