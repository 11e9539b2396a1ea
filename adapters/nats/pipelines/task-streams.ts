import type { TaskStore } from '../../../actors/ports/links.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import type { SetAside } from '../../../machines/pipelines/values/value.ts';
import type { NatsConnection } from '../client/connection.ts';
import { Documents } from '../streams/documents.ts';
import { NatsKeyedStore } from '../streams/keyed-store.ts';
import { inboxLayout, journalLayout, outputLayout, partsLayout, shelfLayout } from '../streams/layout.ts';
import { Stream } from '../streams/stream.ts';
import type { LogSupport } from '../streams/stream-log.ts';
import { NatsInbox } from './inbox.ts';
import { NatsJournal } from './journal.ts';
import { NatsOutputLog } from '../outputs/output-log.ts';
import { type FlushHistory, unflushedOf } from './reservations.ts';

export interface TaskKeys {
  readonly name: string;
  readonly key: string;
  readonly outputs: readonly { readonly name: string; readonly key: string }[];
}

export interface StreamSettings extends LogSupport {
  readonly connection: NatsConnection;
  readonly report: (notice: Notice) => void;
  readonly history?: FlushHistory;
  readonly replicas: number;
  readonly duplicateWindowMs: number;
}

/** The streams of one pipeline's tasks, and the stores over them. */
export class TaskStreams {
  readonly #pipeline: string;
  readonly #settings: StreamSettings;
  /** Everyone who opens or finds a log gets the same object, so that appends take turns and wake readers. */
  readonly #stores = new Map<string, Omit<TaskStore, 'outputs'> & { inbox: NatsInbox }>();
  readonly #logs = new Map<string, NatsOutputLog>();

  constructor(pipeline: string, settings: StreamSettings) {
    this.#pipeline = pipeline;
    this.#settings = settings;
  }

  /** Those that are not made on first use. */
  required(task: TaskKeys): Stream[] {
    const { journal, inbox } = this.#ofTask(task);
    return [journal, inbox, ...task.outputs.map((output) => this.#ofOutput(task, output))];
  }

  store(task: TaskKeys): TaskStore & { inbox: NatsInbox } {
    let store = this.#stores.get(task.key);
    if (store === undefined) {
      const { history } = this.#settings;
      const streams = this.#ofTask(task);
      const documents = new Documents(streams.parts);
      store = {
        key: task.key,
        journal: new NatsJournal(streams.journal, documents),
        inbox: new NatsInbox(task.key, streams.inbox, documents, this.#settings, this.#lossReporter(task)),
        setAside: new NatsKeyedStore<SetAside>(streams.aside, documents, this.#lossReporter(task)),
        notes: new NatsKeyedStore(streams.notes, documents),
        summaries: new NatsKeyedStore(streams.summaries, documents),
        unflushed: history && unflushedOf(task.key, history),
      };
      this.#stores.set(task.key, store);
    }
    return {
      ...store,
      outputs: new Map(task.outputs.map((output) => [output.name, this.log(task, output)])),
    };
  }

  log(task: TaskKeys, output: TaskKeys['outputs'][number]): NatsOutputLog {
    const address = { pipeline: this.#pipeline, task: task.name, output: output.name, key: output.key };
    const log =
      this.#logs.get(output.key) ??
      new NatsOutputLog(address, this.#ofOutput(task, output), this.#settings, this.#lossReporter(task));
    this.#logs.set(output.key, log);
    return log;
  }

  /** Each stream loses a different amount to a power cut. This keeps that from costing later values too. */
  async mend(task: TaskKeys, signal?: AbortSignal): Promise<void> {
    const { inbox } = this.store(task);
    let used = 0;
    for (const output of task.outputs) {
      const log = this.log(task, output);
      const gone = await log.mendTrim(signal);
      if (gone) {
        const message =
          `Values ${gone.first} to ${gone.last} of output ${output.name} are gone from NATS with no record of ` +
          'a trim, by a power cut or by a purge from outside. They now count as trimmed';
        this.#lossReporter(task)(message);
      }
      const { position, storedAt } = await log.inboxMark(signal);
      if (storedAt !== undefined) inbox.wasRead(position, storedAt);
      used = Math.max(used, position);
    }
    await inbox.mend(used, signal);
  }

  /** Makes, empty, those of the task's streams that are gone, and brings the others' subjects up to date. */
  async complete(task: TaskKeys, signal?: AbortSignal): Promise<void> {
    for (const stream of this.required(task)) {
      const wasLost = !(await stream.info(signal));
      await stream.ensure(signal);
      const { name, purpose } = stream.layout;
      if (wasLost)
        this.#lossReporter(task)(`NATS has lost the stream ${name} (${purpose}). It begins again, empty`);
    }
  }

  /** Deletes whatever of these tasks has a key that is not in `kept`. */
  async drop(tasks: readonly TaskKeys[], kept: ReadonlySet<string>, signal?: AbortSignal): Promise<void> {
    const all = tasks.flatMap((task) => [
      { key: task.key, streams: Object.values(this.#ofTask(task)) },
      ...task.outputs.map((output) => ({ key: output.key, streams: [this.#ofOutput(task, output)] })),
    ]);
    for (const { key, streams } of all.filter((each) => !kept.has(each.key))) {
      for (const stream of streams) await stream.drop(signal);
      await this.#settings.trims.delete(key, signal);
      await this.#settings.history?.reservations.delete(key);
      this.#settings.recent.clear();
      this.#stores.delete(key);
      this.#logs.delete(key);
    }
  }

  #lossReporter({ name: task }: TaskKeys): (message: string) => void {
    const pipeline = this.#pipeline;
    return (message) => this.#settings.report({ type: 'nats.lost', level: 'error', message, pipeline, task });
  }

  /** The journal is first: dropping it fences the task's owner. */
  #ofTask({
    name,
    key,
    outputs,
  }: TaskKeys): Record<'journal' | 'inbox' | 'aside' | 'notes' | 'summaries' | 'parts', Stream> {
    const { connection, replicas, duplicateWindowMs } = this.#settings;
    const address = { pipeline: this.#pipeline, task: name, key };
    const names = outputs.map((output) => output.name);
    const journal = new Stream(connection, journalLayout(address), { replicas });
    const onFirstUse = { replicas, onFirstUse: true, owner: journal };
    return {
      journal,
      inbox: new Stream(connection, inboxLayout(address, names, duplicateWindowMs), { replicas }),
      aside: new Stream(connection, shelfLayout(address, 'aside'), onFirstUse),
      notes: new Stream(connection, shelfLayout(address, 'notes'), onFirstUse),
      summaries: new Stream(connection, shelfLayout(address, 'summaries'), onFirstUse),
      parts: new Stream(connection, partsLayout(address), onFirstUse),
    };
  }

  #ofOutput(task: TaskKeys, { name, key }: TaskKeys['outputs'][number]): Stream {
    const { connection, replicas } = this.#settings;
    const layout = outputLayout({ pipeline: this.#pipeline, task: task.name, output: name, key });
    return new Stream(connection, layout, { replicas });
  }
}
