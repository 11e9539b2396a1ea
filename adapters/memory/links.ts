import type {
  Inbox,
  InboxEntry,
  Journal,
  KeyedStore,
  Links,
  Log,
  Message,
  OutputLog,
  PipelineStore,
  TaskStore,
} from '../../actors/ports/links.ts';
import { fieldsInHeaders } from '../../machines/pipelines/values/labelling.ts';
import { objectionToOpening } from '../../machines/fleet/records.ts';
import { Fenced, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import {
  type Origin,
  type OutputAddress,
  parseValueId,
  type Value,
} from '../../machines/pipelines/values/value.ts';
import { withoutSecrets } from '../shared/stored-spec.ts';
import { isSubject, publicSubject } from '../shared/subjects.ts';

class StoredLog<T> {
  readonly key: string;
  /** Those that are not trimmed. */
  entries: T[] = [];
  trimmed = 0;
  dropped = false;
  readonly watchers = new Set<() => void>();
  /** An output's highest origins, and an inbox's positions by key. */
  marks = { inbox: -1, snapshot: -1, index: -1 };
  readonly positions = new Map<string, number>();

  constructor(key: string) {
    this.key = key;
  }

  get last(): number {
    return this.trimmed + this.entries.length;
  }

  add(entry: T): number {
    this.entries.push(entry);
    for (const watcher of this.watchers) watcher();
    return this.last;
  }
}

interface StoredTask {
  readonly inbox: StoredLog<InboxEntry>;
  readonly outputs: Map<string, StoredLog<Value>>;
  readonly setAside: Map<string, string>;
  readonly notes: Map<string, string>;
  readonly summaries: Map<string, string>;
  journal?: { revision: number; writer: string; json: string };
}

interface Subscriber {
  readonly pattern: string;
  deliver(message: Message): void;
}

const parse = <T>(json: string): T => JSON.parse(json) as T;
const copy = <T>(item: T): T => parse(JSON.stringify(item));
const encode = (body: unknown): Uint8Array => new TextEncoder().encode(JSON.stringify(body));

/** JSON is much quicker than `structuredClone`, but would not keep bytes. */
function copyOfEntry<T>(entry: T): T {
  return 'bytes' in (entry as object) ? structuredClone(entry) : copy(entry);
}

export function bounded(item: unknown): string {
  const json = JSON.stringify(item) ?? 'null';
  if (Buffer.byteLength(json) > 32 * 1024 * 1024) throw new Refused('It is over the limit of 32 MiB');
  return json;
}

function matches(pattern: string, subject: string): boolean {
  const [wanted, tokens] = [pattern.split('.'), subject.split('.')];
  const fits = wanted.at(-1) === '>' ? tokens.length >= wanted.length : tokens.length === wanted.length;
  return fits && wanted.every((token, index) => token === '*' || token === '>' || token === tokens[index]);
}

/** What a NATS server holds. It outlives the agents that use it, and has no timer, clock or randomness. */
export class FakeNats {
  readonly pipelines = new Map<string, { spec: PipelineSpec; tasks: Map<string, StoredTask> }>();
  readonly subscribers = new Set<Subscriber>();
  readonly now: () => number;
  /**
   * Runs round every call, named like `journal.append`. It may wait, to put calls in another order, or throw
   * `Unavailable`: before `effect` for a lost request, after it for a lost answer.
   */
  around: <T>(call: string, effect: () => T) => T | Promise<T> = (_call, effect) => effect();
  #outage = false;
  #keys = 0;

  constructor({ now = () => 0 }: { now?: () => number } = {}) {
    this.now = now;
  }

  get outage(): boolean {
    return this.#outage;
  }

  /** While it is on, every call rejects with `Unavailable`. Its end wakes every watcher. */
  set outage(isOn: boolean) {
    const hasEnded = this.#outage && !isOn;
    this.#outage = isOn;
    if (!hasEnded) return;
    for (const { stored } of this.tasks()) {
      for (const log of [stored.inbox, ...stored.outputs.values()]) log.watchers.forEach((wake) => wake());
    }
  }

  newKey(): string {
    return `k${++this.#keys}`;
  }

  *tasks(): Iterable<{ pipeline: string; task: string; stored: StoredTask }> {
    for (const [pipeline, { tasks }] of this.pipelines) {
      for (const [task, stored] of tasks) yield { pipeline, task, stored };
    }
  }

  /** What a plain client's message does. Gives the position if an inbox stored it. */
  publish(
    subject: string,
    bytes: Uint8Array,
    {
      headers = {},
      respond = () => {},
    }: { headers?: Record<string, string>; respond?: (bytes: Uint8Array) => void } = {},
  ): number | undefined {
    if (this.#outage) throw new Unavailable('NATS is down');
    for (const subscriber of this.subscribers) {
      if (matches(subscriber.pattern, subject)) subscriber.deliver({ subject, bytes, respond });
    }
    if (!subject.startsWith('troupe.in.')) return undefined;
    for (const { pipeline, task, stored } of this.tasks()) {
      for (const output of stored.outputs.keys()) {
        if (publicSubject('in', { pipeline, task, output }) !== subject) continue;
        const storedAt = new Date(this.now()).toISOString();
        const fields = fieldsInHeaders(Object.entries(headers));
        return stored.inbox.add({
          storedAt,
          kind: 'bytes',
          output,
          bytes,
          ...(fields.length > 0 && { fields }),
        });
      }
    }
    return undefined;
  }
}

/** What lies between one agent and the server. */
export interface Wire {
  /** In place of the server's own `around`. */
  readonly around?: <T>(call: string, effect: () => T, signal?: AbortSignal) => T | Promise<T>;
  /** Delivers the news that a log may have grown. */
  readonly hint?: (deliver: () => void) => void;
}

/** One agent's links. Closing them is also what a crash does: none of its calls has any effect afterwards. */
export function fakeLinks(nats = new FakeNats(), wire: Wire = {}): Links {
  const { around = (name, effect) => nats.around(name, effect), hint = queueMicrotask } = wire;
  const closers = new Set<() => void>();
  let isClosed = false;

  async function call<T>(name: string, signal: AbortSignal | undefined, effect: () => T): Promise<T> {
    signal?.throwIfAborted();
    const arrive = (): T => {
      if (isClosed || nats.outage) throw new Unavailable(isClosed ? 'The links are closed' : 'NATS is down');
      return effect();
    };
    return around(name, arrive, signal);
  }

  function live<T>(stored: StoredLog<T>): StoredLog<T> {
    if (stored.dropped) throw new NotFound(`The log ${stored.key} no longer exists`);
    return stored;
  }

  function log<T>(name: string, stored: StoredLog<T>): Log<T> {
    return {
      extent: (signal) =>
        call(`${name}.extent`, signal, () => ({ first: live(stored).trimmed + 1, last: stored.last })),
      read: (after, limit, signal) =>
        call(`${name}.read`, signal, () => {
          const skip = Math.max(0, after - live(stored).trimmed);
          return stored.entries.slice(skip, skip + limit).map((entry, index) => ({
            position: stored.trimmed + skip + index + 1,
            entry: copyOfEntry(entry),
          }));
        }),
      watch(listener) {
        const wake = (): void => hint(() => stored.watchers.has(wake) && listener());
        const stop = (): void => {
          stored.watchers.delete(wake);
          closers.delete(stop);
        };
        if (!isClosed) stored.watchers.add(wake);
        closers.add(stop);
        // A real subscription cannot tell what came before it stood.
        wake();
        return stop;
      },
      reached: () => stored.last,
      // Nothing here is ever lost or damaged.
      mend: () => Promise.resolve(),
      giveUp: () => Promise.resolve(),
      trim: (through, signal) =>
        call(`${name}.trim`, signal, () => {
          stored.trimmed += stored.entries.splice(0, Math.max(0, through - live(stored).trimmed)).length;
        }),
    };
  }

  function output(stored: StoredLog<Value>, subject: string): OutputLog {
    const originOf = ({ id }: Value): Origin => {
      const parsed = parseValueId(id);
      if (parsed?.key !== stored.key) throw new Refused(`The value ${id} does not belong to this output`);
      return parsed.origin;
    };
    const append = (values: readonly Value[]): void => {
      for (const [value, origin] of values.map((each) => [each, originOf(each)] as const)) {
        const { inbox, snapshot, index } = live(stored).marks;
        if (origin.kind === 'inbox') {
          if (origin.position <= inbox) continue;
          stored.marks = { inbox: origin.position, snapshot, index };
        } else {
          if (origin.snapshot < snapshot || (origin.snapshot === snapshot && origin.index <= index)) continue;
          stored.marks = { inbox, snapshot: origin.snapshot, index: origin.index };
        }
        stored.add(copy(value));
        nats.publish(subject, encode(value));
      }
    };
    return {
      ...log('output', stored),
      key: stored.key,
      append: (values, signal) => call('output.append', signal, () => append(values)),
      lastSnapshot: (signal) => call('output.extent', signal, () => Math.max(0, live(stored).marks.snapshot)),
    };
  }

  function inbox(stored: StoredLog<InboxEntry>): Inbox {
    return {
      ...log('inbox', stored),
      async *addAll(requests, signal, keys = []) {
        for (const [index, request] of requests.entries()) yield await this.add(request, keys[index], signal);
      },
      add: (request, key, signal) =>
        call('inbox.add', signal, () => {
          const earlier = key === undefined ? 0 : (stored.positions.get(key) ?? 0);
          if (earlier > live(stored).trimmed) return earlier;
          const storedAt = new Date(nats.now()).toISOString();
          const position = stored.add({ ...parse<InboxEntry>(bounded(request)), storedAt });
          if (key !== undefined) stored.positions.set(key, position);
          return position;
        }),
    };
  }

  function journal(task: StoredTask): Journal {
    return {
      latest: (signal) =>
        call('journal.latest', signal, () => {
          live(task.inbox);
          return task.journal && { revision: task.journal.revision, state: parse<never>(task.journal.json) };
        }),
      append: (writer, revision, state, signal) =>
        call('journal.append', signal, () => {
          const [newest, json] = [task.journal, bounded(state)];
          const isRepeat =
            newest?.revision === revision + 1 && newest.writer === writer && newest.json === json;
          if (task.inbox.dropped || (!isRepeat && (newest?.revision ?? 0) !== revision)) {
            throw new Fenced('Another agent has written the journal');
          }
          task.journal = { revision: revision + 1, writer, json };
          return revision + 1;
        }),
    };
  }

  function shelf<T>(task: StoredTask, items: Map<string, string>, name = 'shelf'): KeyedStore<T> {
    return {
      get: (key, signal) =>
        call(`${name}.get`, signal, () => (items.has(key) ? parse<T>(items.get(key) ?? '') : undefined)),
      put: (key, item, signal) =>
        call(`${name}.put`, signal, () => {
          live(task.inbox);
          const json = bounded(item);
          items.delete(key);
          items.set(key, json);
        }),
      delete: (key, signal) => call(`${name}.delete`, signal, () => void items.delete(key)),
      deleteAll: (keys, signal) =>
        call(`${name}.delete`, signal, () => {
          for (const key of keys) items.delete(key);
        }),
      count: (signal) => call(`${name}.count`, signal, () => items.size),
      async *all(signal) {
        for (const json of await call(`${name}.all`, signal, () => [...items.values()])) yield parse<T>(json);
      },
    };
  }

  function store(pipeline: string): PipelineStore | undefined {
    const found = nats.pipelines.get(pipeline);
    const taskStore = (task: string, stored: StoredTask): TaskStore => ({
      key: stored.inbox.key,
      journal: journal(stored),
      inbox: inbox(stored.inbox),
      outputs: new Map(
        [...stored.outputs].map(([name, each]) => [
          name,
          output(each, publicSubject('out', { pipeline, task, output: name })),
        ]),
      ),
      setAside: shelf(stored, stored.setAside),
      notes: shelf(stored, stored.notes),
      summaries: shelf(stored, stored.summaries, 'summaries'),
    });
    if (found === undefined) return undefined;
    return {
      spec: copy(found.spec),
      tasks: new Map([...found.tasks].map(([name, each]) => [name, taskStore(name, each)])),
    };
  }

  /** Keeps of a pipeline only what these tasks name, and makes what they lack. */
  function reshape(pipeline: string, wanted: PipelineSpec['tasks']): Map<string, StoredTask> {
    const before = nats.pipelines.get(pipeline)?.tasks ?? new Map<string, StoredTask>();
    for (const [name, task] of before) {
      const kept = wanted.find((each) => each.name === name);
      for (const [outputName, each] of task.outputs) {
        each.dropped = !kept?.outputs.some((candidate) => candidate.name === outputName);
        if (each.dropped) task.outputs.delete(outputName);
      }
      if (kept) continue;
      task.inbox.dropped = true;
      task.setAside.clear();
      task.notes.clear();
      task.summaries.clear();
    }
    return new Map(
      wanted.map(({ name, outputs }) => {
        const task: StoredTask = before.get(name) ?? {
          inbox: new StoredLog(nats.newKey()),
          outputs: new Map(),
          setAside: new Map(),
          notes: new Map(),
          summaries: new Map(),
        };
        for (const each of outputs) {
          if (!task.outputs.has(each.name)) task.outputs.set(each.name, new StoredLog(nats.newKey()));
        }
        return [name, task];
      }),
    );
  }

  function findOutput(
    key: string | undefined,
  ): { address: OutputAddress; stored: StoredLog<Value> } | undefined {
    for (const { pipeline, task, stored } of nats.tasks()) {
      for (const [name, each] of stored.outputs) {
        if (each.key === key) return { address: { pipeline, task, output: name }, stored: each };
      }
    }
    return undefined;
  }

  function subscribe(pattern: string, signal: AbortSignal): AsyncIterable<Message> {
    if (!isSubject(pattern, true)) throw new Refused(`${JSON.stringify(pattern)} is not a NATS subject`);
    const waiting: Message[] = [];
    let wake = (): void => {};
    const subscriber: Subscriber = {
      pattern,
      deliver(message) {
        waiting.push(message);
        wake();
      },
    };
    const end = (): void => {
      nats.subscribers.delete(subscriber);
      closers.delete(end);
      wake();
    };
    nats.subscribers.add(subscriber);
    closers.add(end);
    signal.addEventListener('abort', end);
    return (async function* () {
      try {
        while (nats.subscribers.has(subscriber)) {
          const message = waiting.shift();
          if (message) yield message;
          else await new Promise<void>((resolve) => (wake = resolve));
        }
      } finally {
        end();
      }
    })();
  }

  return {
    open: (spec, signal) =>
      call('open', signal, () => {
        const objection = objectionToOpening(nats.pipelines.get(spec.name)?.spec, spec);
        if (objection !== undefined) throw new Refused(objection);
        nats.pipelines.set(spec.name, { spec: withoutSecrets(spec), tasks: reshape(spec.name, spec.tasks) });
        return store(spec.name) as PipelineStore;
      }),
    find: (pipeline, signal) => call('find', signal, () => store(pipeline)),
    pipelines: (signal) => call('pipelines', signal, () => [...nats.pipelines.keys()].sort()),
    purge: (pipeline, signal) =>
      call('purge', signal, () => {
        reshape(pipeline, []);
        nats.pipelines.delete(pipeline);
      }),
    outputOf: (key, signal) => call('outputOf', signal, () => findOutput(key)?.address),
    taskOf: (key, signal) =>
      call('taskOf', signal, () => {
        const found = [...nats.tasks()].find(({ stored }) => stored.inbox.key === key);
        return found && { pipeline: found.pipeline, task: found.task };
      }),
    value: (id, signal) =>
      call('value', signal, () => {
        const stored = findOutput(parseValueId(id)?.key)?.stored;
        const index = stored?.entries.findIndex((entry) => entry.id === id) ?? -1;
        const entry = stored?.entries[index];
        return stored && entry && { position: stored.trimmed + index + 1, entry: copy(entry) };
      }),
    subscribe: (subject, signal) => call('subscribe', signal, () => subscribe(subject, signal)),
    announce(subject, body) {
      if (!isClosed && !nats.outage && isSubject(subject, false)) nats.publish(subject, encode(body));
    },
    async close() {
      isClosed = true;
      for (const close of closers) close();
    },
  };
}
