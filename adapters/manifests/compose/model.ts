/**
 * A Compose project after merging, interpolation and normalising, in the shape that `docker-compose config` prints.
 * Unlike there, a `$` is not doubled, durations are milliseconds, sizes are bytes, and what is unset is absent.
 * Only the keys that Troupe reads are typed. Any other that Compose knows is there too.
 */
import type { Labels } from '../../../machines/workloads/workload.ts';

export interface ComposeProject {
  readonly name: string;
  /** Those that the active profiles leave in. */
  readonly services: Readonly<Record<string, ComposeService>>;
  readonly networks?: Readonly<Record<string, ComposeNetwork>>;
  readonly volumes?: Readonly<Record<string, ComposeVolume>>;
  readonly secrets?: Readonly<Record<string, ComposeContent>>;
  readonly configs?: Readonly<Record<string, ComposeContent>>;
  readonly 'x-troupe'?: unknown;
}

export interface ComposeService {
  readonly image?: string;
  readonly build?: ComposeBuild;
  readonly pull_policy?: string;
  readonly platform?: string;
  readonly runtime?: string;
  readonly container_name?: string;
  readonly hostname?: string;
  readonly domainname?: string;
  readonly command?: readonly string[];
  readonly entrypoint?: readonly string[];
  /** With `env_file` folded in. `null` leaves a variable unset. */
  readonly environment?: Readonly<Record<string, string | null>>;
  readonly labels?: Labels;
  readonly user?: string;
  readonly group_add?: readonly string[];
  readonly working_dir?: string;
  readonly profiles?: readonly string[];
  readonly restart?: string;
  readonly scale?: number;
  readonly deploy?: ComposeDeploy;
  readonly depends_on?: Readonly<Record<string, ComposeDependency>>;
  readonly healthcheck?: ComposeHealthCheck;
  readonly stop_signal?: string;
  readonly stop_grace_period?: number;
  readonly init?: boolean;
  readonly tty?: boolean;
  readonly stdin_open?: boolean;

  readonly ports?: readonly ComposePort[];
  readonly expose?: readonly string[];
  readonly network_mode?: string;
  readonly networks?: Readonly<Record<string, ComposeAttachment | null>>;
  readonly links?: readonly string[];
  readonly mac_address?: string;
  /** Each as `host=address`. */
  readonly extra_hosts?: readonly string[];
  readonly dns?: readonly string[];
  readonly dns_search?: readonly string[];
  readonly dns_opt?: readonly string[];

  readonly volumes?: readonly ComposeMount[];
  readonly tmpfs?: readonly string[];
  readonly secrets?: readonly ComposeGrant[];
  readonly configs?: readonly ComposeGrant[];
  readonly devices?: readonly {
    readonly source: string;
    readonly target?: string;
    readonly permissions?: string;
  }[];
  readonly device_cgroup_rules?: readonly string[];
  readonly gpus?: readonly ComposeDeviceRequest[];
  readonly read_only?: boolean;

  readonly privileged?: boolean;
  readonly cap_add?: readonly string[];
  readonly cap_drop?: readonly string[];
  readonly security_opt?: readonly string[];
  readonly sysctls?: Labels;
  readonly ulimits?: Readonly<Record<string, number | { readonly soft: number; readonly hard: number }>>;
  readonly pid?: string;
  readonly ipc?: string;
  readonly uts?: string;
  readonly logging?: { readonly driver?: string; readonly options?: Labels };

  readonly cpus?: number;
  readonly cpu_shares?: number;
  readonly cpuset?: string;
  readonly mem_limit?: number;
  readonly mem_reservation?: number;
  readonly memswap_limit?: number;
  readonly pids_limit?: number;
  readonly shm_size?: number;
  readonly oom_score_adj?: number;
  readonly 'x-troupe'?: unknown;
}

export interface ComposeBuild {
  /** An absolute path, or a URL. */
  readonly context: string;
  readonly dockerfile?: string;
  readonly target?: string;
  readonly args?: Readonly<Record<string, string | null>>;
  readonly labels?: Labels;
  readonly network?: string;
  readonly no_cache?: boolean;
  readonly pull?: boolean;
}

export interface ComposeDeploy {
  readonly mode?: string;
  readonly replicas?: number;
  readonly restart_policy?: { readonly condition?: string; readonly max_attempts?: number };
  readonly resources?: {
    readonly limits?: { readonly cpus?: number; readonly memory?: number; readonly pids?: number };
    readonly reservations?: { readonly memory?: number; readonly devices?: readonly ComposeDeviceRequest[] };
  };
}

export interface ComposeDeviceRequest {
  readonly driver?: string;
  /** -1 stands for all. */
  readonly count?: number;
  readonly device_ids?: readonly string[];
  readonly capabilities?: readonly string[];
}

export interface ComposeDependency {
  readonly condition: 'service_started' | 'service_healthy' | 'service_completed_successfully';
  readonly required: boolean;
  readonly restart?: boolean;
}

export interface ComposeHealthCheck {
  readonly test?: readonly string[];
  readonly interval?: number;
  readonly timeout?: number;
  readonly retries?: number;
  readonly start_period?: number;
  readonly start_interval?: number;
  readonly disable?: boolean;
}

export interface ComposePort {
  readonly target: number;
  /** A port, or a range to choose from. */
  readonly published?: string;
  readonly host_ip?: string;
  readonly protocol: string;
  readonly mode?: string;
}

export interface ComposeAttachment {
  readonly aliases?: readonly string[];
  readonly ipv4_address?: string;
  readonly ipv6_address?: string;
  readonly priority?: number;
}

export interface ComposeMount {
  readonly type: string;
  /** An absolute path, or a key under the project's `volumes`. */
  readonly source?: string;
  readonly target: string;
  readonly read_only?: boolean;
  /** `create_host_path` is always stated. */
  readonly bind?: {
    readonly propagation?: string;
    readonly create_host_path: boolean;
    readonly selinux?: string;
  };
  readonly volume?: { readonly nocopy?: boolean };
  readonly tmpfs?: { readonly size?: number; readonly mode?: number };
}

/** A service's use of a secret or config. */
export interface ComposeGrant {
  readonly source: string;
  readonly target?: string;
  readonly uid?: string;
  readonly gid?: string;
  readonly mode?: number;
}

export interface ComposeNetwork {
  /** On the engine. */
  readonly name: string;
  readonly external?: boolean;
  readonly driver?: string;
  readonly driver_opts?: Labels;
  readonly internal?: boolean;
  readonly attachable?: boolean;
  readonly enable_ipv6?: boolean;
  readonly labels?: Labels;
  readonly ipam?: {
    readonly driver?: string;
    readonly config?: readonly {
      readonly subnet?: string;
      readonly gateway?: string;
      readonly ip_range?: string;
      readonly aux_addresses?: Labels;
    }[];
  };
}

export interface ComposeVolume {
  /** On the engine. */
  readonly name: string;
  readonly external?: boolean;
  readonly driver?: string;
  readonly driver_opts?: Labels;
  readonly labels?: Labels;
}

/** A secret or config. */
export interface ComposeContent {
  readonly name?: string;
  /** An absolute path. */
  readonly file?: string;
  /** The name of a variable. */
  readonly environment?: string;
  /** As written, or the value of that variable if it is set. */
  readonly content?: string;
  readonly external?: boolean;
}
