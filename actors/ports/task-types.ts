import type { TaskSpec } from '../../machines/pipelines/spec.ts';
import type { Inputs, Payload } from '../../machines/pipelines/values/value.ts';
import type { Environment } from './environment.ts';
import type { Files } from './files.ts';
import type { KeyedStore, Links } from './links.ts';
import type { Address } from './runtime.ts';

interface TaskContext {
  readonly pipeline: string;
  readonly task: TaskSpec;
  readonly files: Files;
  readonly signal: AbortSignal;
}

export interface StepContext extends TaskContext {
  /** The same for every attempt at this snapshot. */
  readonly snapshotId: string;
  readonly inputs: Inputs;
  /** Adds values to the task's first output. They are published only if the step succeeds. */
  readonly emit: (payloads: readonly Payload[]) => Promise<void>;
  /** Renders as `ExecuteTemplate` does, against this snapshot. */
  readonly render: (template: string) => Promise<string>;
  /** The same, keeping bytes that are not UTF-8. Without it, a REST body can only be text. */
  readonly renderBytes?: (template: string) => Promise<Uint8Array>;
  /** Where to dial this host and port, if they are those of a task's service. */
  readonly resolve: (address: Address) => Promise<Address | undefined>;
}

export interface SourceContext extends TaskContext {
  readonly links: Links;
  readonly environment: Environment;
  readonly notes: KeyedStore<unknown>;
  /** Resolves when the task's first output has room. */
  readonly room: () => Promise<void>;
  /** Stores a value of the first output, and gives its id. A `key` used in the last day adds nothing. */
  readonly publish: (payload: Payload, key?: string) => Promise<string>;
}

/**
 * A task type that runs inside the agent. A step runs once for each snapshot: `Unavailable` repeats it at no
 * cost, and any other error is a failed attempt. A source runs until its signal aborts, and is started again
 * with backoff if it fails.
 */
export type TaskType =
  | { readonly kind: 'step'; run(context: StepContext): Promise<void> }
  | { readonly kind: 'source'; run(context: SourceContext): Promise<void> };

/** By the name that a task gives as its `type`; loaded on first use. */
export type TaskTypes = ReadonlyMap<string, () => Promise<TaskType>>;

/** Says what is wrong with an option's value, if anything. */
export type OptionCheck = (value: string) => string | undefined;

export interface OptionDefinition {
  readonly isRequired?: true;
  /** It is rendered against each snapshot, so its references are checked when the manifest is read. */
  readonly isTemplate?: true;
  readonly check?: OptionCheck;
}

/** All that the agent knows of a built-in type before it runs one. */
export interface TaskTypeDefinition {
  readonly reads: boolean;
  readonly writes: boolean;
  readonly options: Readonly<Record<string, OptionDefinition>>;
  /** Called once for each agent, at the first use. `sync` says whether to flush what is written. */
  readonly load?: (settings: { readonly sync: boolean }) => Promise<TaskType>;
}

export type TaskTypeDefinitions = ReadonlyMap<string, TaskTypeDefinition>;
