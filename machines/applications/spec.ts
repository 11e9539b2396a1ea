import type { ContainerOptions, HealthCheck, Labels, Ownership } from '../workloads/workload.ts';

/** A manifest after normalising: two that mean the same are deeply equal, and it survives JSON. */
export interface ApplicationSpec {
  readonly kind: 'Application';
  readonly name: string;
  readonly description: string;
  /** Absent: it runs on the agent that it was given to. */
  readonly scheduling?: Scheduling;
  /** How a change spreads over a fleet. Absent: to all devices at once. */
  readonly rollout?: RolloutPolicy;
  readonly containers: readonly ContainerSpec[];
  readonly execs: readonly ExecSpec[];
  readonly rollback: boolean;
  /** From an HTTP source: a new one redeploys an unchanged spec. */
  readonly configVersion?: string;
  /** It was read from a Compose file. */
  readonly compose?: true;
}

export interface Scheduling {
  readonly type: 'AllDevices' | 'NoDevices' | 'Conditional';
  readonly selectors: Labels;
  readonly devices: readonly string[];
}

export interface RolloutPolicy {
  /** The first stage: so many devices, or those with these labels. Absent: it is a batch like the others. */
  readonly canary?: number | Labels;
  readonly batch: { readonly count: number } | { readonly percent: number };
  /** How long a stage must run well. */
  readonly soakMs: number;
  /** How long a stage may take to come to run. */
  readonly deadlineMs: number;
}

export type EnvVariable =
  { readonly name: string; readonly value: string } | { readonly name: string; readonly fromSecret: string };

export interface RestartPolicy {
  readonly name: 'always' | 'unless-stopped' | 'on-failure' | 'no';
  readonly maximumRetryCount?: number;
}

export interface Dependency {
  readonly name: string;
  readonly condition: 'started' | 'healthy' | 'completed';
  /** An update that replaces the one also replaces the other. */
  readonly restart?: true;
  /** If it fails, the start goes ahead. */
  readonly optional?: true;
}

export interface CronSchedule {
  readonly cron: string;
  readonly timezone?: string;
}

export interface ImageBuild {
  /** An absolute path. */
  readonly context: string;
  readonly dockerfile?: string;
  readonly target?: string;
  /** The build's arguments. */
  readonly variables?: Labels;
  readonly labels?: Labels;
  readonly network?: string;
  readonly noCache?: boolean;
  readonly pull?: boolean;
}

export interface ExecSpec {
  readonly name: string;
  /** `command` followed by `args`, one word each. */
  readonly args: readonly string[];
  /** The device's variables come first, then the manifest's; no name stands twice. */
  readonly env: readonly EnvVariable[];
  readonly restartPolicy: RestartPolicy;
  readonly healthCheck?: HealthCheck;
  readonly stopGraceMs: number;
  /** By name. They form no cycle. */
  readonly dependsOn?: readonly Dependency[];
  /** It runs once for a version, and must succeed. */
  readonly job?: true;
  readonly schedule?: CronSchedule;
}

export type ContainerFile = Ownership & { readonly path: string; readonly executable?: true } & (
    | { readonly contents: string }
    | { readonly base64: string }
  );

export interface ContainerSpec extends ExecSpec {
  /** Always with a tag or a digest. */
  readonly image: string;
  readonly entrypoint?: readonly string[];
  /** One with a `password` is a secret although the manifest holds it. */
  readonly secrets: readonly (Ownership & {
    readonly name: string;
    readonly path: string;
    readonly password?: string;
  })[];
  readonly files: readonly ContainerFile[];
  readonly labels?: Labels;
  /** `default` is the engine's own bridge. Under `none` it has only its `options.networks`. */
  readonly networkMode: 'bridge' | 'host' | 'isolated' | 'none' | 'default';
  /** The sibling whose network it uses in place of its own. */
  readonly joins?: string;
  /** Without a `healthCheck` of its own, it has its image's unless this is set. */
  readonly ignoresImageCheck?: true;
  /** What differs from its image's check. */
  readonly imageCheck?: Partial<HealthCheck>;
  readonly forcePull: boolean;
  /** Without this, `latest` is pulled for each change. */
  readonly pull?: 'ifAbsent' | 'never';
  /** How the image is made, where another would be pulled. */
  readonly build?: ImageBuild;
  readonly platform?: string;
  readonly pullTimeoutMs?: number;
  readonly auth?: RegistryAuth;
  readonly options: ContainerOptions;
}

export interface RegistryAuth {
  readonly username?: string;
  /** A secret, although the manifest holds it. */
  readonly password?: string;
  readonly fromSecret?: string;
  readonly serverAddress?: string;
  readonly email?: string;
}
