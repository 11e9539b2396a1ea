/** The one API of task types. Every type gets the same run; the package exports only its first part. */
import type { TaskSpec } from '../../machines/pipelines/spec.ts';
import type { Omission } from '../../machines/pipelines/task/diagnosis.ts';
import type { Keys, Payload, TimeWindow, Traits, ValueRef } from '../../machines/pipelines/values/value.ts';
import type { Piece } from '../../machines/template/tracing.ts';
import type { Environment } from './environment.ts';
import type { Files } from './files.ts';
import type { HubUplink } from './forward.ts';
import type { KeyedStore, Links } from './links.ts';
import type { Address } from './runtime.ts';

/** A payload. Text is stored as UTF-8, and a stream is never held whole in memory. */
export type PayloadContent = string | Uint8Array | AsyncIterable<Uint8Array>;

/** What a task type may say of a value. What a step leaves out is inherited, and its keys are added to those. */
export type ValueTraits = Pick<Traits, 'name' | 'keys' | 'time'>;

export interface InputValue {
  readonly id: string;
  /** In bytes. */
  readonly size: number;
  readonly name?: string;
  readonly keys: Keys;
  /** Its event time, or else when it was stored, in ISO 8601. */
  readonly time: string;
  /** A file's bytes, or a folder as a tar archive. */
  read(): AsyncIterable<Uint8Array>;
}

interface TaskRun {
  readonly pipeline: string;
  readonly task: string;
  /** The task's `options`, and those of its first output, with each `{{secret "NAME"}}` filled in. */
  readonly options: Readonly<Record<string, string>>;
  /** Aborts when the work is no longer wanted. */
  readonly signal: AbortSignal;
}

export interface StepRun extends TaskRun {
  /** The same for every attempt at this snapshot. */
  readonly snapshotId: string;
  /** The snapshot's values by input, oldest first. */
  readonly inputs: Readonly<Record<string, readonly InputValue[]>>;
  /** Adds a value to the task's first output. It is published only if the run succeeds. */
  readonly emit: (content: PayloadContent, options?: ValueTraits) => Promise<void>;
}

export interface SourceRun extends TaskRun {
  /** Waits for room, stores a value of the first output and gives its id. A `key` used in the last day adds nothing. */
  readonly publish: (
    content: PayloadContent,
    options?: ValueTraits & { readonly key?: string },
  ) => Promise<string>;
}

/**
 * A step runs at least once for each snapshot: throwing `Unavailable` repeats it at no cost, and any other
 * error is a failed attempt. A source runs until its signal aborts, and is started again with backoff if it fails.
 */
export type TaskType<Step = StepRun, Source = SourceRun> =
  | { readonly kind: 'step'; run(run: Step): Promise<void> }
  | { readonly kind: 'source'; run(run: Source): Promise<void> };

interface Insides {
  readonly spec: TaskSpec;
  readonly files: Files;
  /** What the task remembers between runs. */
  readonly notes: KeyedStore<unknown>;
  /** Removes the run's secrets. Errors and events get this anyway, so it is for text that is about to be cut short. */
  readonly conceal: (text: string) => string;
}

export interface WholeStepRun extends StepRun, Insides {
  readonly inputs: Readonly<Record<string, readonly (InputValue & ValueRef)[]>>;
  /**
   * Also takes payloads that are stored already, as a group. `parent` is the id of the one value of an input that
   * they come from: lineage and inheritance then leave that input's other values out.
   */
  readonly emit: (
    content: PayloadContent | readonly (Payload & { readonly parent?: string | undefined })[],
    options?: ValueTraits & { readonly parent?: string },
  ) => Promise<void>;
  readonly window?: TimeWindow | undefined;
  /**
   * Sets one value aside, if the run succeeds, and leaves it out of the results' parents. Throws `Hopeless` where the
   * snapshot cannot do without the value.
   */
  readonly setAside: (id: string, reason: string) => void;
  /** Renders an `isTemplate` option against this snapshot, with the function `secret`. To print what is missing fails. */
  readonly render: (template: string) => Promise<string>;
  /** The same in parts that say where they come from. With `bytes`, a payload that is read stays as it is. `value` is as for `renderFor`. */
  readonly renderPieces: (
    template: string,
    payloads: 'text' | 'bytes',
    value?: ValueRef,
  ) => Promise<readonly Piece[]>;
  /** As `render`, but `.name`, `.keys`, `.time` and `.window` are those of one value. */
  readonly renderFor: (template: string, value: ValueRef) => Promise<string>;
  /** Where to dial this host and port, if they are those of a task's service. */
  readonly resolve: (address: Address) => Promise<Address | undefined>;
}

/** What `publish` takes, as one of several. */
export interface Publishable extends ValueTraits {
  readonly content: PayloadContent;
  readonly key?: string;
}

export interface KeyedPayload {
  readonly payload: Payload;
  readonly key?: string;
}

export interface WholeSourceRun extends SourceRun, Insides {
  /** As `publish` for each in turn, but quicker. It waits for room once. A failure may leave the first few stored. */
  readonly publishAll: (values: readonly Publishable[]) => Promise<void>;
  /**
   * The same for a source that stores its payloads itself. It waits for room, and tells `store` for how many of the
   * `wanted` there is. The sweep spares what that stores.
   */
  readonly publishGroup: (
    wanted: number,
    store: (room: number) => Promise<readonly KeyedPayload[]>,
  ) => Promise<void>;
  readonly links: Links;
  readonly environment: Environment;
  /** Resolves when the task's first output has room, with how many of the `wanted` values fit. */
  readonly room: (wanted?: number) => Promise<number>;
  /**
   * For a source that holds things, as a folder does. `catchUp` resolves once all that is there at its call has been
   * published. Give it before `run` first awaits; a source that gives none counts as holding nothing.
   */
  readonly onDrain: (catchUp: () => Promise<void>) => void;
  /** Sets what `why` says that the source leaves out. */
  readonly passesOver: (omissions: () => readonly Omission[]) => void;
  /** Also takes a payload that is stored already. Wait for `room` before storing it: the sweep would not spare it. */
  readonly publish: (
    content: PayloadContent | Payload,
    options?: ValueTraits & { readonly key?: string },
  ) => Promise<string>;
}

export type BuiltInType = TaskType<WholeStepRun, WholeSourceRun> & {
  /** Those of its definition. The registry adds them. */
  readonly options?: TaskTypeDefinition['options'];
};

/** By the name that a task gives as its `type`; loaded on first use. */
export type TaskTypes = ReadonlyMap<
  string,
  (() => Promise<BuiltInType>) & Pick<TaskTypeDefinition, 'sendsOut' | 'isPure'>
>;

/** Says what is wrong with an option's value, if anything. */
export type OptionCheck = (value: string) => string | undefined;

export interface OptionDefinition {
  readonly isRequired?: true;
  /** It is rendered against each snapshot, so its references are checked when the manifest is read. It reaches `run` as written. */
  readonly isTemplate?: true;
  /** A value with a secret in it is checked only when it is used. */
  readonly check?: OptionCheck;
  /** In place of `check`, where that needs a library which is loaded on first use. */
  readonly checkLater?: (value: string) => Promise<string | undefined>;
}

/** What a type cannot work with, and where in its task that is written. */
export interface TaskFault {
  readonly path: readonly (string | number)[];
  readonly message: string;
}

/** All that the agent knows of a built-in type before it runs one. */
export interface TaskTypeDefinition {
  readonly reads: boolean;
  readonly writes: boolean;
  /** It reaches nothing outside, so its small snapshots share calls, and `testPipeline` needs no stand-in for it. */
  readonly isPure?: true;
  /** It waits out the outages of a server, so the disk bounds the links into it, and `why` dates the wait. */
  readonly sendsOut?: true;
  /** For a task that gives none. */
  readonly concurrency?: number;
  readonly options: Readonly<Record<string, OptionDefinition>>;
  readonly faultsOf?: (task: TaskSpec) => readonly TaskFault[];
  /** Whether its values may have this key without inheriting it. Unless it says so, only a source's may. */
  readonly mayGiveKey?: (task: TaskSpec, key: string) => boolean;
  /** Called once for each agent, at the first use. `sync` says whether to flush what is written. */
  readonly load?: (settings: {
    readonly sync: boolean;
    readonly hub?: HubUplink | undefined;
  }) => Promise<BuiltInType>;
  /** Whether this task runs only on a device that has joined a hub. */
  readonly needsHub?: (task: TaskSpec) => boolean;
}

export type TaskTypeDefinitions = ReadonlyMap<string, TaskTypeDefinition>;
