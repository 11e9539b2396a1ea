import type { Absence } from '../../machines/pipelines/ancestry/descent.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Extent, Span } from '../../machines/pipelines/values/extent.ts';
import type { TraitField } from '../../machines/pipelines/values/labelling.ts';
import type { Receipt } from '../../machines/pipelines/values/receipts.ts';
import type {
  OutputAddress,
  PackedContents,
  Parents,
  Payload,
  SetAside,
  TaskAddress,
  Value,
} from '../../machines/pipelines/values/value.ts';

/** An entry of a log and its place there. Places count from 1, and are never reused. Only a loss leaves gaps. */
export interface Placed<T> {
  readonly position: number;
  readonly entry: T;
}

export type { Extent };

/** An append-only log. It keeps no reader's place: that is in the reader's journal. */
export interface Log<T> {
  extent(signal?: AbortSignal): Promise<Extent>;
  /**
   * Up to `limit` of the entries past `after`, oldest first; at least one if there is any. What is lost for good
   * is reported and passed over. If the next entry is there and cannot be read, it rejects with `Damaged`.
   */
  read(after: number, limit: number, signal?: AbortSignal): Promise<Placed<T>[]>;
  /** Calls `listener` whenever entries may have been added, which includes after every outage. */
  watch(listener: () => void): () => void;
  /** Forgets the entries up to and including this position. */
  trim(through: number, signal?: AbortSignal): Promise<void>;
  /** The highest position that this agent has seen. */
  reached(): number;
  /** If the log ends before a position that was `used`, reports the loss, and has new entries come after it. */
  mend(used: number, signal?: AbortSignal): Promise<void>;
  /** Makes a gap of entries that are damaged. */
  giveUp(span: Span, signal?: AbortSignal): Promise<void>;
}

export interface OutputLog extends Log<Value> {
  /** The first part of the ids of this output's values. A purged pipeline gets new keys. */
  readonly key: string;
  /**
   * Appends, in order, those values whose origin lies past the last of its kind that was ever appended. So a
   * repeat adds nothing, after any outage or trim, even when two agents do it at once. Each value that is
   * added is announced once on `troupe.out.P.T.O`.
   */
  append(values: readonly Value[], signal?: AbortSignal): Promise<void>;
  /** The highest snapshot that a value was appended for, or 0. */
  lastSnapshot(signal?: AbortSignal): Promise<number>;
}

export type InboxRequest =
  | {
      readonly kind: 'value';
      readonly output: string;
      readonly payload: Payload;
      readonly inputs?: Parents;
      /** For its id: how many power cuts had lost writes when it was added, if any had. */
      readonly cuts?: number;
      /** If another agent forwarded it. */
      readonly receipt?: Receipt;
    }
  /** Run the task again over these values. `retryOf` is the id of the snapshot that was set aside. */
  | ({ readonly kind: 'rerun'; readonly retryOf?: string } & PackedContents)
  /** Give them to the task's policy again. */
  | ({ readonly kind: 'admit' } & PackedContents)
  | { readonly kind: 'absent'; readonly input: string; readonly absent: Absence }
  | { readonly kind: 'flush'; readonly setAside?: boolean };

export type InboxEntry = { readonly storedAt: string } & (
  | InboxRequest
  /** Sent straight to `troupe.in.P.T.O`. Nobody has checked the fields of its headers. */
  | {
      readonly kind: 'bytes';
      readonly output: string;
      readonly bytes: Uint8Array;
      readonly fields?: readonly TraitField[];
    }
  /** Something that no agent wrote, or what is left of a lost entry. `padding` has been reported already. */
  | { readonly kind: 'unreadable'; readonly reason: string; readonly padding?: true }
);

export interface Inbox extends Log<InboxEntry> {
  /**
   * Stores it once, riding out a short outage, and gives its position. With the `key` of an entry that the
   * inbox still holds, it stores nothing and gives that entry's position.
   */
  add(request: InboxRequest, key?: string, signal?: AbortSignal): Promise<number>;
  /** As `add` for each in turn, but quicker. A failure may leave more stored than were given out. */
  addAll(
    requests: readonly InboxRequest[],
    signal?: AbortSignal,
    keys?: readonly (string | undefined)[],
  ): AsyncIterable<number>;
}

export interface JournalEntry<T> {
  readonly revision: number;
  /** If the newest entries cannot be read, it is that of the last one which can, if any. */
  readonly state: T | undefined;
  /** Why they cannot. `isFinal` says that the server has dropped them, so nothing can bring them back. */
  readonly damage?: { readonly reason: string; readonly isFinal: boolean };
}

/** A task's state as JSON, of any size up to 32 MiB. Only the newest entry matters. */
export interface Journal {
  latest<T>(signal?: AbortSignal): Promise<JournalEntry<T> | undefined>;
  /**
   * Appends if the newest entry is still `revision` (0 for none), and gives the new revision; otherwise
   * rejects with `Fenced`. After `Unavailable`, repeating the call with the same `writer`, `revision` and
   * `state` succeeds whether or not the first got through. If the journal has lost entries meanwhile, it rejects
   * with `Corrupt`. Appending to a damaged entry gives that entry up.
   */
  append(writer: string, revision: number, state: unknown, signal?: AbortSignal): Promise<number>;
}

/** JSON documents by any text as key, each up to 32 MiB. */
export interface KeyedStore<T> {
  get(key: string, signal?: AbortSignal): Promise<T | undefined>;
  put(key: string, item: T, signal?: AbortSignal): Promise<void>;
  delete(key: string, signal?: AbortSignal): Promise<void>;
  /** As `delete` for each, but quicker, most of all for the oldest items. A failure may leave any of them. */
  deleteAll(keys: readonly string[], signal?: AbortSignal): Promise<void>;
  count(signal?: AbortSignal): Promise<number>;
  /** In the order in which they were put. */
  all(signal?: AbortSignal): AsyncIterable<T>;
}

/** Keeps ids from being given twice where a power cut can take writes that were acknowledged. */
export interface Unflushed {
  /** How many such cuts there have been. */
  readonly cuts: number;
  /** The highest number that a snapshot may have had before the last one. */
  spent(): Promise<number>;
  /** To be called before a snapshot's number is used. */
  reserve(snapshot: number): Promise<void>;
}

export interface TaskStore {
  /** Lower-case letters and digits that name this task in this life of its pipeline. */
  readonly key: string;
  readonly journal: Journal;
  readonly inbox: Inbox;
  readonly outputs: ReadonlyMap<string, OutputLog>;
  readonly setAside: KeyedStore<SetAside>;
  /** What a built-in source must remember, such as the files that it has seen. */
  readonly notes: KeyedStore<unknown>;
  /** What has been summed up of its outputs. It can always be worked out again. */
  readonly summaries: KeyedStore<unknown>;
  readonly unflushed?: Unflushed;
}

export interface PipelineStore {
  /** The spec as it was last opened, without what may hold secrets: `options`, `written`, `env` and `container`. */
  readonly spec: PipelineSpec;
  readonly tasks: ReadonlyMap<string, TaskStore>;
}

export interface Message {
  readonly subject: string;
  readonly bytes: Uint8Array;
  readonly headers?: readonly (readonly [name: string, text: string])[];
  /** Answers a request; does nothing for a plain message. */
  respond(bytes: Uint8Array): void;
}

/**
 * All the state of pipelines. The first call that needs the server starts or dials it. Calls end at a
 * deadline of their own, and reject with `Unavailable` during an outage.
 */
export interface Links {
  /** Makes whatever this spec needs, records the spec, and drops the logs of tasks and outputs that it lacks. */
  open(spec: PipelineSpec, signal?: AbortSignal): Promise<PipelineStore>;
  /** A pipeline that was opened and not purged, whether or not it runs. */
  find(pipeline: string, signal?: AbortSignal): Promise<PipelineStore | undefined>;
  /** The names of those pipelines. Starts no private server for a state folder that never had one. */
  pipelines(signal?: AbortSignal): Promise<string[]>;
  purge(pipeline: string, signal?: AbortSignal): Promise<void>;

  /** The output whose values' ids begin with this key. */
  outputOf(key: string, signal?: AbortSignal): Promise<OutputAddress | undefined>;
  /** The task whose store has this key. */
  taskOf(key: string, signal?: AbortSignal): Promise<TaskAddress | undefined>;
  /** A value that was appended and not trimmed. Takes a logarithmic number of reads. */
  value(id: string, signal?: AbortSignal): Promise<Placed<Value> | undefined>;

  /** Plain NATS, delivered at most once. Resolves once the subscription stands, and ends with `signal`. */
  subscribe(subject: string, signal: AbortSignal): Promise<AsyncIterable<Message>>;
  /** Plain NATS, and only if the server is already connected. Never throws. */
  announce(subject: string, body: unknown): void;
  close(): Promise<void>;
}
