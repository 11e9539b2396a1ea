/** What applications and executors have in common: one container, Pod or host process. */

import { Unavailable } from '../kit/errors.ts';

export type Labels = Readonly<Record<string, string>>;

export const LABEL = {
  agent: 'troupe.agent',
  application: 'troupe.application',
  version: 'troupe.version',
  pipeline: 'troupe.pipeline',
  task: 'troupe.task',
} as const;

/** The labels by which Compose, and the tools around it, know a project's containers. */
export const COMPOSE_LABEL = {
  project: 'com.docker.compose.project',
  service: 'com.docker.compose.service',
  number: 'com.docker.compose.container-number',
  oneOff: 'com.docker.compose.oneoff',
  hash: 'com.docker.compose.config-hash',
} as const;

/** The first replica of a Compose service is called as the service is. */
export function replicaName(service: string, number: number): string {
  return number === 1 ? service : `${service}-${number}`;
}

export interface PublishedPort {
  readonly hostIp?: string;
  /** 0 lets the engine choose. */
  readonly hostPort: number;
  /** The engine chooses one from `hostPort` to this. */
  readonly lastHostPort?: number;
  readonly containerPort: number;
  readonly protocol: 'tcp' | 'udp' | 'sctp';
}

export interface Mount {
  readonly type: 'volume' | 'bind' | 'tmpfs';
  readonly source?: string;
  readonly target: string;
  readonly readOnly: boolean;
  readonly bindOptions?: { readonly propagation?: string };
  readonly tmpfsOptions?: { readonly sizeBytes?: number; readonly mode?: number };
  readonly volumeOptions?: {
    readonly noCopy?: boolean;
    /** It must exist, and is never made. */
    readonly external?: boolean;
    readonly labels?: Labels;
    readonly driverConfig?: { readonly name: string; readonly options?: Labels };
  };
}

/** A container's place on a network that has a name of the user's. One that exists is joined, whoever made it. */
export interface Attachment {
  readonly name: string;
  readonly aliases: readonly string[];
  readonly ipv4?: string;
  readonly ipv6?: string;
  /** It must exist, and is never made. */
  readonly external?: boolean;
  /** Other applications may name it too. */
  readonly shared?: boolean;
  readonly labels?: Labels;
  /** For making it, in the words of Docker's API. */
  readonly docker?: Readonly<Record<string, unknown>>;
}

/** Settings that go from a manifest to the runtime as they are. */
export interface ContainerOptions {
  /** What Docker calls it, in place of a name of ours. */
  readonly containerName?: string;
  readonly ports?: readonly PublishedPort[];
  /** Such as `80/tcp`. They are announced, and not published. */
  readonly exposed?: readonly string[];
  readonly networks?: readonly Attachment[];
  /** Each as `host:address`. */
  readonly extraHosts?: readonly string[];
  /** Variables of the image that it is not to have. */
  readonly unset?: readonly string[];
  readonly stopSignal?: string;
  readonly init?: boolean;
  /** `source:target` or `source:target:mode`. A missing host folder is made. */
  readonly volumes?: readonly string[];
  readonly volumeDriver?: string;
  readonly mounts?: readonly Mount[];
  readonly hostname?: string;
  readonly privileged?: boolean;
  readonly readOnlyRoot?: boolean;
  readonly capAdd?: readonly string[];
  readonly capDrop?: readonly string[];
  readonly securityOpt?: readonly string[];
  readonly sysctls?: Labels;
  readonly ulimits?: readonly { readonly name: string; readonly soft: number; readonly hard: number }[];
  readonly devices?: readonly {
    readonly hostPath: string;
    readonly containerPath: string;
    readonly permissions?: string;
  }[];
  readonly gpus?: 'all' | number;
  readonly user?: string;
  readonly workDir?: string;
  readonly memoryBytes?: number;
  readonly cpus?: number;
  readonly shmBytes?: number;
  readonly logging?: { readonly driver?: string; readonly config?: Labels };
  /** What only Docker has, in the words of its API. */
  readonly docker?: {
    readonly config?: Readonly<Record<string, unknown>>;
    readonly hostConfig?: Readonly<Record<string, unknown>>;
  };
}

/** Who owns a file in a container, and who may read it. */
export interface Ownership {
  readonly mode?: number;
  readonly uid?: number;
  readonly gid?: number;
}

export type Network =
  | { readonly kind: 'default' }
  | { readonly kind: 'host' }
  /** None but those under `networks`. */
  | { readonly kind: 'none' }
  /** That of the running workload with this id. */
  | { readonly kind: 'container'; readonly id: string }
  /** Made when first needed, under these labels. Its members find each other by their aliases. */
  | {
      readonly kind: 'named';
      readonly name: string;
      readonly labels: Labels;
      readonly aliases: readonly string[];
      /** It exists to keep its one member apart from other workloads. */
      readonly isolated?: boolean;
    };

/** A running workload that another dials by this host name. */
export interface Peer {
  readonly id: string;
  readonly name: string;
}

export interface WorkloadSpec extends ContainerOptions {
  /** Unique on the runtime: lower-case letters, digits and hyphens, at most 63. */
  readonly name: string;
  readonly labels: Labels;
  /** An id that `ensureImage` gave. Host processes have none. */
  readonly image?: string;
  /** For a runtime that may have to pull the image again, on another machine. Holds a secret. */
  readonly imageAuth?: { readonly username?: string; readonly password?: string };
  /** Replaces the image's entrypoint. A host process runs `entrypoint` followed by `args`. */
  readonly entrypoint?: readonly string[];
  readonly args?: readonly string[];
  /**
   * For each word of `entrypoint` and then `args`: where a `$(NAME)` starts that the runtime may replace by a variable
   * that only it knows. All other text stays as it is.
   */
  readonly references?: readonly (readonly number[])[];
  /** May hold secrets. */
  readonly env: Labels;
  /** Read-only files that the runtime writes, and removes with the workload. May hold secrets. */
  readonly files?: readonly (Ownership & {
    readonly path: string;
    readonly contents: Uint8Array;
    readonly executable?: boolean;
  })[];
  readonly network?: Network;
  /** Containers that Compose made for its project may be removed, and their unnamed volumes taken. */
  readonly takesOver?: boolean;
  /** Its input stays open for one `attach`, and closes when that ends. */
  readonly interactive?: boolean;
  /** Names of the services that this workload must be able to dial by their host names. */
  readonly reaches?: readonly string[];
  readonly peers?: readonly Peer[];
  /** The variables of an executor that hold secrets. */
  readonly secretEnv?: readonly string[];
  /** An executor's Kubernetes container as written, for a runtime that takes it whole. */
  readonly container?: Readonly<Record<string, unknown>>;
}

/** `unknown` is anything that is neither new, running nor ended: paused, restarting, dead, being removed. */
export type WorkloadState = 'created' | 'running' | 'exited' | 'unknown';

export interface Workload {
  readonly id: string;
  readonly name: string;
  readonly labels: Labels;
  readonly state: WorkloadState;
  readonly imageId?: string;
  readonly exitCode?: number;
  readonly outOfMemory?: boolean;
  /** It went down with its machine. */
  readonly interrupted?: boolean;
  /** It had to make way, as when its node was drained. */
  readonly evicted?: boolean;
  /** It was told to end, as far as the runtime has seen. A listing says so too. */
  readonly stoppedFromOutside?: boolean;
  /** The runtime's own words for an unusual state or end. */
  readonly reason?: string;
  /** ISO 8601. A listing may leave these and `outOfMemory` out; `inspect` and `wait` never do. */
  readonly startedAt?: string;
  readonly finishedAt?: string;
}

export type Probe =
  | { readonly kind: 'command'; readonly command: readonly string[] }
  | { readonly kind: 'http'; readonly port: number; readonly path: string }
  | { readonly kind: 'tcp'; readonly port: number };

export interface HealthCheck {
  readonly probe: Probe;
  readonly intervalMs: number;
  readonly retries: number;
  readonly startPeriodMs: number;
  /** For one probe, in place of the agent's setting. */
  readonly timeoutMs?: number;
  /** Between probes until the first pass, in place of half a second. */
  readonly startIntervalMs?: number;
}

/** The runtime answers, and cannot start the workload yet. The message says what it waits for. */
export class HeldUp extends Unavailable {}

export function carries(labels: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => Object.hasOwn(labels, key) && labels[key] === value);
}

/** A host as it is written before a port. */
export function hostInUrl(host: string): string {
  return host.includes(':') ? `[${host}]` : host;
}

export function isWorkloadName(name: string): boolean {
  return /^[a-z0-9][a-z0-9-]{0,62}$/.test(name);
}

/** Why no runtime can take this spec, if none can. It never quotes a variable's value. */
export function flawOf({ name, env, entrypoint = [], args = [] }: WorkloadSpec): string | undefined {
  if (!isWorkloadName(name)) {
    return `the name ${JSON.stringify(name)} is not 1 to 63 lower-case letters, digits and hyphens`;
  }
  for (const [key, value] of Object.entries(env)) {
    if (!/^[^=]+$/.test(key) || key.includes('\0')) return 'env: a name is empty, or holds "=" or a NUL byte';
    if (value.includes('\0')) return `env: the value of ${key} holds a NUL byte`;
  }
  if ([...entrypoint, ...args].some((word) => word.includes('\0'))) return 'args: a word holds a NUL byte';
  return undefined;
}
