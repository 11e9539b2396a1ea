import type { ContainerOptions, Labels } from '../workloads/workload.ts';

/** A `Pipeline` resource after validating and normalising. It survives JSON. */
export interface PipelineSpec {
  readonly kind: 'Pipeline';
  readonly name: string;
  readonly namespace: string;
  readonly tasks: readonly TaskSpec[];
  readonly links: readonly LinkSpec[];
  readonly retention: RetentionSpec;
  readonly fleet?: FleetStamp;
}

/** Says which version of a fleet's desired state a spec comes from. */
export interface FleetStamp {
  readonly name: string;
  readonly revision: number;
}

/** What a rule leaves out is not limited. */
export interface RetentionRule {
  readonly maxAgeMs?: number;
  readonly maxBytes?: number;
}

export interface RetentionSpec {
  /** Values of outputs that feed a link, once every link has used them. Seven days unless set. */
  readonly intermediates: RetentionRule;
  /** Values of outputs that feed no link. */
  readonly results: RetentionRule;
}

export type LaunchPolicy = 'Auto' | 'Restart' | 'Custom';

export interface TaskSpec {
  readonly name: string;
  /** A built-in type or a `TaskExecutor`'s. When `executor` is set too, the executor is what runs. */
  readonly type?: string;
  readonly executor?: ExecutorSpec;
  readonly inputs: readonly InputSpec[];
  readonly outputs: readonly OutputSpec[];
  /** The name of one of the `POLICIES`. */
  readonly snapshotPolicy: string;
  /** It takes the place of the snapshot policy. */
  readonly grouping?: Grouping;
  readonly launchPolicy: LaunchPolicy;
  readonly servicePorts: readonly ServicePort[];
  /** From the `TaskExecutor` of this task's type. */
  readonly routes: readonly Route[];
  /** Settings of a built-in type that has no output to carry them; otherwise its first output's. */
  readonly options: Labels;
  readonly concurrency: number;
  readonly retries: number;
  readonly timeoutMs?: number;
  readonly warm: boolean;
  readonly cache: boolean;
  /** The applications that it reaches by their containers' names, and waits for. */
  readonly uses?: readonly string[];
  /** What templates see as `.task`: the task as written, with capitalised keys and no defaults. */
  readonly written: Readonly<Record<string, unknown>>;
}

/** Which values belong together. Each kind is one of the `GROUPINGS`. */
export type Grouping =
  | { readonly kind: 'batch'; readonly max: number; readonly waitMs?: number }
  | { readonly kind: 'join'; readonly by: readonly string[]; readonly waitMs?: number }
  | {
      readonly kind: 'group';
      readonly by: readonly string[];
      readonly size?: number;
      readonly waitMs?: number;
      readonly quietMs?: number;
    }
  | { readonly kind: 'gather'; readonly task: string }
  | {
      readonly kind: 'window';
      readonly by: readonly string[];
      readonly sizeMs: number;
      readonly slideMs: number;
      readonly graceMs: number;
      readonly idleMs?: number;
    };

export type GroupingOf<Kind extends Grouping['kind']> = Extract<Grouping, { kind: Kind }>;

export interface InputSpec {
  readonly name: string;
  /** Empty if it takes any type. */
  readonly typeRef: string;
  readonly min: number;
  readonly max: number;
  readonly slide: number;
  readonly mergeInto?: string;
  /** Every snapshot gets its newest value, which starts no run. */
  readonly keep?: 'latest';
}

export interface OutputSpec {
  readonly name: string;
  readonly typeRef: string;
  readonly ready: 'Succeeded' | 'Auto';
  readonly options: Labels;
  /** A template for its values' names. */
  readonly fileName?: string;
  /** A glob. Its path is a folder, and each file there that matches is a value. */
  readonly each?: string;
}

export interface LinkSpec {
  readonly name: string;
  readonly from: { readonly task: string; readonly output: string };
  readonly to: { readonly task: string; readonly input: string };
}

export interface ServicePort {
  readonly name: string;
  readonly port: number;
  /** Where the executor listens; `port` unless written otherwise. */
  readonly localPort: number;
}

export interface Route {
  readonly name: string;
  readonly port: number;
  readonly enableWebsockets: boolean;
  readonly prefixRewrite?: string;
}

export interface ExecutorFile {
  readonly path: string;
  readonly base64: string;
  readonly executable?: true;
}

export interface ExecutorSpec {
  readonly image: string;
  readonly pullPolicy: 'Always' | 'IfNotPresent' | 'Never';
  /** Templates. `command` replaces the image's entrypoint. */
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  /** Shell text in their place, which is no template. */
  readonly script?: string;
  readonly env: Labels;
  /** By a variable's name, the secret that it holds. */
  readonly secrets?: Labels;
  readonly files?: readonly ExecutorFile[];
  /** A `password` is replaced by `fromSecret` before a pipeline is told of it. */
  readonly auth?: Readonly<
    Partial<Record<'username' | 'password' | 'fromSecret' | 'serverAddress' | 'email', string>>
  >;
  /** Resources, volumes, working folder, user and security context in the runtime's terms. */
  readonly options: ContainerOptions;
  /** Paths of the written fields that only Kubernetes can honour, such as `env[0].valueFrom`. */
  readonly kubernetesOnly: readonly string[];
  /** The Kubernetes container as written. */
  readonly container: Readonly<Record<string, unknown>>;
}

export interface TaskExecutorSpec {
  readonly kind: 'TaskExecutor';
  readonly name: string;
  readonly namespace: string;
  readonly type: string;
  readonly executor: ExecutorSpec;
  readonly routes: readonly Route[];
}

/** Whether templates and scripts get a list for this input, however many values a snapshot has there. */
export function takesSeveral({ grouping }: Pick<TaskSpec, 'grouping'>, { max, keep }: InputSpec): boolean {
  return max > 1 || (keep === undefined && grouping !== undefined && grouping.kind !== 'join');
}

/** The one built-in type that is known to give several values for one. */
export const FILE_SPLIT = 'FileSplit';

/** The one built-in type that runs nothing, since uploads feed it. */
export const FILE_DROP = 'FileDrop';

export function isFileDrop({ type, executor }: TaskSpec): boolean {
  return type === FILE_DROP && executor === undefined;
}
