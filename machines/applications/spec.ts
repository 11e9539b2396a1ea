import type { ContainerOptions, HealthCheck, Labels } from '../workloads/workload.ts';

/** A manifest after normalising: two that mean the same are deeply equal, and it survives JSON. */
export interface ApplicationSpec {
  readonly kind: 'Application';
  readonly name: string;
  readonly description: string;
  /** Absent: it runs on the agent that it was given to. */
  readonly scheduling?: Scheduling;
  readonly containers: readonly ContainerSpec[];
  readonly execs: readonly ExecSpec[];
  readonly rollback: boolean;
  /** From an HTTP source: a new one redeploys an unchanged spec. */
  readonly configVersion?: string;
}

export interface Scheduling {
  readonly type: 'AllDevices' | 'NoDevices' | 'Conditional';
  readonly selectors: Labels;
  readonly devices: readonly string[];
}

export type EnvVariable =
  { readonly name: string; readonly value: string } | { readonly name: string; readonly fromSecret: string };

export interface RestartPolicy {
  readonly name: 'always' | 'unless-stopped' | 'on-failure' | 'no';
  readonly maximumRetryCount?: number;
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
}

export interface ContainerSpec extends ExecSpec {
  /** Always with a tag or a digest. */
  readonly image: string;
  readonly entrypoint?: readonly string[];
  readonly secrets: readonly { readonly name: string; readonly path: string }[];
  readonly files: readonly { readonly path: string; readonly contents: string }[];
  readonly networkMode: 'bridge' | 'host' | 'isolated';
  /** Without a `healthCheck` of its own, it has its image's unless this is set. */
  readonly ignoresImageCheck?: true;
  readonly forcePull: boolean;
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
