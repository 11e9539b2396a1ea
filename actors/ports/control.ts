import type { HistoryEntry } from '../../machines/applications/version/history.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { TaskReport } from '../../machines/pipelines/task/diagnosis.ts';
import type { TaskStatus } from '../../machines/pipelines/task/figures.ts';
import type {
  Keys,
  OutputAddress,
  SetAside,
  TaskAddress,
  Traits,
  Value,
  ValueRef,
} from '../../machines/pipelines/values/value.ts';
import type { Bytes } from './files.ts';
import type { Parcel, ParcelAnswer } from './forward.ts';
import type { Address, ExecRequest, ExecSession, LogRequest, ResourceUse } from './runtime.ts';

/** What the commands and routes may ask of a running agent. Bad requests reject with `Refused`. */

export interface Explanation {
  readonly name: string;
  readonly state: string;
  /** What it waits for or why it failed. */
  readonly reason: string;
  /** What the user can do about it. */
  readonly advice?: string;
  readonly logTail?: readonly string[];
}

export interface LogQuery extends LogRequest {
  /** Only the runs that are over. */
  readonly previous?: boolean;
}

/** A run of an application's container or exec whose log is kept. */
export interface EndedRun {
  readonly id: string;
  readonly version: string;
  /** Absent if the agent ended it. */
  readonly exitCode?: number;
  /** ISO 8601. */
  readonly keptAt: string;
}

export interface LogLine {
  /** The container, or the task and run, that wrote it. */
  readonly source: string;
  readonly line: string;
  /** Under `timestamps`. */
  readonly time?: string;
  /** Under `previous`, for an application. */
  readonly run?: EndedRun;
}

interface Operable {
  has(name: string): boolean;
  why(name: string): Promise<Explanation[]>;
  logs(name: string, request: LogQuery, signal: AbortSignal): AsyncIterable<LogLine>;
  /** Resolves once the stop is stored, so that it holds across restarts. */
  stop(name: string): Promise<void>;
  start(name: string): Promise<void>;
  restart(name: string): Promise<void>;
  /** Resolves when nothing is left of one that was withdrawn. */
  gone(name: string, signal: AbortSignal): Promise<void>;
}

export interface ApplicationStatus {
  readonly name: string;
  readonly state:
    | 'pending'
    | 'created'
    | 'running'
    | 'failed'
    | 'exited'
    | 'unknown'
    | 'deleting'
    | 'stopped';
  readonly version: string;
  readonly restarts: number;
  /** Its record has not been read yet, so `restarts` may be too low. */
  readonly uncounted?: true;
  /** Empty when there is nothing to say. Carries pull progress. */
  readonly reason: string;
}

export interface ContainerStats extends ResourceUse {
  readonly application: string;
  readonly container: string;
  /** Of one core, over the sample. */
  readonly cpuPercent?: number;
}

/** For `has`, `logs`, `restart` and `exec`, `name` may also be `application/container`. */
export interface ApplicationControl extends Operable {
  history(name: string, signal: AbortSignal): Promise<HistoryEntry[]>;
  /** Resolves with the version once the choice is stored. */
  rollback(name: string, to: string | undefined, signal: AbortSignal): Promise<string>;
  /** Has it pull its images again, or build those that it builds. */
  refresh(name: string, which: 'pulled' | 'built'): void;
  /** Lets it remove the containers that Compose made for its project, and take their unnamed volumes. */
  allowTakeOver(name: string, signal: AbortSignal): Promise<void>;
  /** Stops it, and leaves its unnamed volumes where Compose finds them. */
  handBack(name: string, signal: AbortSignal): Promise<void>;
  exec(name: string, request: ExecRequest, signal: AbortSignal): Promise<ExecSession>;
  /** Of the running containers of one application, or of all. With `sampleMs` it takes that long. */
  stats(
    name: string | undefined,
    sampleMs: number | undefined,
    signal: AbortSignal,
  ): Promise<ContainerStats[]>;
  status(): ApplicationStatus[];
  /** Whether its status may be out of date, since its runtime does not answer. */
  isUnseen(name: string): boolean;
  /** Whether it has unnamed volumes or working folders, which outlast its deletion. */
  keepsData(name: string): Promise<boolean>;
  /** Removes those of an application that is no longer declared; false if there were none. */
  purge(name: string, signal: AbortSignal): Promise<boolean>;
  /**
   * Resolves when the version last declared runs or is not meant to; rejects with the reason when it fails, as
   * `Hopeless` if it was rolled back.
   */
  settled(name: string, signal: AbortSignal): Promise<void>;
}

export type { TaskStatus };

export interface PipelineStatus {
  readonly name: string;
  readonly tasks: readonly TaskStatus[];
}

export interface PipelineReport {
  readonly name: string;
  readonly tasks: readonly TaskReport[];
}

export interface ValueSearch {
  /** A whole name, or without a `/` its last part. This and `keys` pass over most of a log unread. */
  readonly name?: string;
  readonly keys?: Keys;
  /** In any case. */
  readonly partOfName?: string;
  /** In ms since 1970. */
  readonly madeBy?: number;
  /** The `next` of the page before. */
  readonly from?: number;
  readonly limit: number;
}

export interface ValuePage<Form = Value> {
  /** Newest first. A long search gives fewer than the limit although more may follow. */
  readonly values: readonly Form[];
  /** The older values that were not looked at, and where they begin. */
  readonly left: number;
  readonly next?: number;
  /** Why some could not be read. */
  readonly damage?: string;
}

export interface Upload extends Pick<Traits, 'name' | 'keys' | 'time'> {
  readonly bytes: Bytes;
  /** Repeating an upload under the same key adds nothing, and gives the same id. */
  readonly key?: string;
}

/** The key of each of several uploads. No HTTP header holds a line feed, so the later ones meet nobody else's. */
export function nthUploadKey(key: string | undefined, index: number): string | undefined {
  return key && index > 0 ? `${key}\n${index}` : key;
}

/** Files that come in one stream, with what is said of them all anywhere in it. */
export interface UploadForm extends Pick<Upload, 'key'> {
  readonly files: AsyncIterable<Pick<Upload, 'bytes' | 'name'>>;
  /** To be asked once the files are read. */
  readonly traits: () => Traits;
}

/** An output. That of a task with just one needs no name. */
export interface OutputChoice extends TaskAddress {
  readonly output?: string;
}

export type Shown<Ref extends ValueRef> = Omit<Ref, 'descent' | 'keys' | 'time'> & {
  readonly keys: Keys;
  /** Its event time, or else when it was stored. */
  readonly time: string;
};

export interface ShownValue extends Shown<Omit<Value, 'parents'>> {
  /** In a listing, stands for `inputs` where those are very many. `value` gives them all. */
  readonly parentCount?: number;
}

/** What became of a snapshot that was to be retried or discarded. */
export interface Decided {
  readonly id: string;
  /** Why it was not. */
  readonly refusal?: string;
}

/** With the name and the keys on which its values agree. */
export interface TraitedSetAside extends SetAside {
  readonly name?: string;
  readonly keys: Keys;
}

export interface ShownSetAside extends Omit<TraitedSetAside, 'inputs' | 'more'> {
  readonly inputs: Readonly<Record<string, readonly Shown<ValueRef>[]>>;
  /** The values that are left out of `inputs`, where those are very many. */
  readonly moreInputs?: number;
}

export interface StaleReplay {
  /** Snapshots that will run again. */
  readonly queued: number;
  /** Those that cannot, since retention has removed an input. */
  readonly unavailable: number;
}

export interface Relative<Form = Value> {
  readonly value: Form;
  /** 1 for a parent or child, 2 for theirs, and so on. */
  readonly distance: number;
}

/** `name` is a pipeline; for `has`, `why` and `logs` it may also be `pipeline/task`. */
export interface PipelineControl extends Operable {
  status(): Promise<PipelineStatus[]>;
  /** What `status` and `why` are made from. */
  reports(): Promise<PipelineReport[]>;
  /** Resolves when the spec last declared is open for values; rejects with the reason if it was refused. */
  settled(name: string, signal: AbortSignal): Promise<void>;
  /**
   * Resolves when no value is left that could start a run. With `flush` it waits for no timer, but closes the open
   * batches, groups and windows, each when nothing more can reach it.
   */
  drained(name: string, signal: AbortSignal, options?: { readonly flush?: boolean }): Promise<void>;
  /** Resolves when nothing more will happen until new values come or time passes. */
  still(name: string, signal: AbortSignal): Promise<void>;
  /** Closes those of a pipeline or a task now. With `setAside`, what waits for a match is set aside. */
  flush(name: string, options: { readonly setAside?: boolean }, signal: AbortSignal): Promise<void>;
  /** What changing to this spec would drop, a sentence each. */
  losses(spec: PipelineSpec): Promise<string[]>;
  /** Removes the data of a pipeline that is no longer declared; false if there was none. */
  purge(name: string, signal: AbortSignal): Promise<boolean>;

  /** Waits for room, and resolves with the value's id once it is stored. */
  push(to: OutputChoice, upload: Upload, signal: AbortSignal): Promise<string>;
  /** The same for several, in order. */
  pushAll(to: OutputChoice, uploads: readonly Upload[], signal: AbortSignal): AsyncIterable<string>;
  /** The same for a `FileDrop` task's output; `NotFound` for any other task. */
  drop(to: TaskAddress, upload: Upload, signal: AbortSignal): Promise<string>;
  /** The same for each file of a form. None becomes a value unless the whole form is sound. */
  dropForm(to: TaskAddress, form: UploadForm, signal: AbortSignal): Promise<string[]>;
  /** Stores what is new in a parcel of a `Forward` task. Once that has begun, the signal does not end it. */
  deliver(to: OutputAddress, parcel: Parcel, signal?: AbortSignal): Promise<ParcelAnswer>;
  /** Oldest first. With `follow` it goes on until `signal` aborts. */
  /** Values that lack the name or a key that is `sought` may be left out. */
  values(
    of: OutputChoice,
    options: { readonly follow?: boolean; readonly sought?: Traits },
    signal: AbortSignal,
  ): AsyncIterable<Value>;
  browse(of: OutputChoice, search: ValueSearch, signal: AbortSignal): Promise<ValuePage>;
  value(id: string): Promise<Value>;
  read(id: string, signal: AbortSignal): AsyncIterable<Uint8Array>;
  /** Nearest first, each once, without the value itself. */
  lineage(id: string, direction: 'backwards' | 'forwards', signal: AbortSignal): AsyncIterable<Relative>;

  failed(signal: AbortSignal, of?: TaskAddress): AsyncIterable<TraitedSetAside>;
  retry(snapshotId: string): Promise<void>;
  discard(snapshotId: string): Promise<void>;
  decideEach(verb: 'retry' | 'discard', ids: readonly string[], signal: AbortSignal): AsyncIterable<Decided>;
  /** All that is set aside now in a pipeline or task, or else in all. Each gives how many that were. */
  retryAll(name: string | undefined, signal: AbortSignal): Promise<number>;
  discardAll(name: string | undefined, signal: AbortSignal): Promise<number>;
  /** Gives up stored data that cannot be read, and says what that costs, a sentence each. */
  repair(name: string, options: { readonly dryRun?: boolean }, signal: AbortSignal): Promise<string[]>;
  /** Runs the task again: over these inputs of its, or over the inputs that made these outputs of its. */
  replay(task: TaskAddress, ids: readonly string[]): Promise<void>;
  /** Runs again what another version of the task made. */
  replayStale(task: TaskAddress, signal: AbortSignal): Promise<StaleReplay>;

  /** Where a request for a task's `TaskExecutor` route goes. */
  route(task: TaskAddress): Promise<{ address: Address; prefixRewrite?: string; websockets: boolean }>;
}
