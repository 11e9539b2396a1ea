import type { HistoryEntry } from '../../machines/applications/version/history.ts';
import type { Privilege } from '../../machines/fleet/privileges.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';
import type { Keys, TaskAddress } from '../../machines/pipelines/values/value.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type {
  ApplicationStatus,
  ContainerStats,
  Explanation,
  LogLine,
  LogQuery,
  Decided,
  OutputChoice,
  PipelineControl,
  PipelineStatus,
  Relative,
  ShownSetAside,
  ShownValue,
  StaleReplay,
  Upload,
} from './control.ts';
import type { Applied, ApplyOptions, Declared, SourceError } from './desired.ts';
import type { Bytes } from './files.ts';
import type { FleetControl, HubControl, RemoteTarget } from './fleet-control.ts';
import type { ComposeChoice, ManifestFile } from './manifests.ts';
import type { TaskType } from './task-types.ts';
import type { Address, Runtime, TerminalSize } from './runtime.ts';
import type { Secret, SecretType } from './state.ts';

export interface AgentStatus {
  readonly applications: readonly ApplicationStatus[];
  readonly pipelines: readonly PipelineStatus[];
  readonly errors: readonly SourceError[];
  /** The fleet whose hub it is. */
  readonly hubOf?: string;
}

export interface Named {
  readonly name: string;
}

export interface NatsAccess {
  readonly url: string;
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
}

export interface ValueFilter {
  /** A glob. One without a `/` is matched against the last part of a name. */
  readonly name?: string;
  /** Keys that a value must all have. */
  readonly where?: Keys;
}

export interface ComposeWishes {
  /** Builds each image that has a `build`, even if the device has it. */
  readonly build?: boolean;
  /** Removes the containers that Compose made for a project, and takes their unnamed volumes. */
  readonly takeOver?: boolean;
}

/** The caller chooses the id, and resizes by it. */
export type NamedTerminal = TerminalSize & { readonly id: string };

/** The exit code comes last. */
export type ExecOutput =
  { readonly stream: 'stdout' | 'stderr'; readonly base64: string } | { readonly exitCode: number };

type Call<Request, Result> = (request: Request, signal?: AbortSignal) => Promise<Result>;
type Stream<Request, Item> = (request: Request, signal?: AbortSignal) => AsyncIterable<Item>;
/** Has a device of the fleet answer in this agent's place. */
type On = { readonly on?: RemoteTarget };
type Nothing = Readonly<Record<string, never>>;

/**
 * Everything that a user can ask of an agent, in this process or over its socket. Bad requests reject with
 * `Refused` or `NotFound`. Aborting the signal ends the wait, not the change.
 */
export interface AgentControl extends FleetControl, HubControl {
  readonly status: Call<Nothing, AgentStatus>;
  readonly events: Stream<On & { readonly follow?: boolean }, AgentEvent>;
  readonly why: Call<On & Named, Explanation[]>;
  readonly logs: Stream<On & Named & LogQuery, LogLine>;

  /** Resolves once the change is stored. */
  readonly apply: Call<ApplyOptions & ComposeWishes & { readonly files: readonly ManifestFile[] }, Applied>;
  /** Resolves when an application runs or a pipeline is open for values; rejects with the reason if it fails. */
  readonly settled: Call<Declared, void>;
  /** Resolves when it is gone. */
  readonly delete: Call<
    Named & { readonly purge?: boolean; readonly handBack?: boolean },
    { deleted: Declared[]; purged: boolean; volumes?: 'kept' | 'purged' }
  >;
  /** Resolves when everything is gone. After a `final` one, the next agent declares watched files afresh. */
  readonly down: Call<{ readonly purge?: boolean; readonly final?: boolean }, Declared[]>;
  readonly stop: Call<Named, void>;
  readonly start: Call<Named, void>;
  /** Also takes `application/container`. */
  readonly restart: Call<On & Named, void>;
  /** Oldest first. */
  readonly history: Call<Named, HistoryEntry[]>;
  /** Resolves with the version that is to run, once that is stored. */
  readonly rollback: Call<Named & { readonly to?: string }, string>;
  /** Has an application take the images that its tags name now. `settled` waits for the outcome. */
  readonly update: Call<Named, void>;
  /** Runs a command in `application` or `application/container`. `bytes` is its input. */
  readonly exec: Stream<
    On &
      Named & {
        readonly command: readonly string[];
        readonly bytes?: Bytes;
        readonly terminal?: NamedTerminal;
      },
    ExecOutput
  >;
  readonly resize: Call<On & NamedTerminal, void>;
  /** With `sampleMs` it takes that long, and gives `cpuPercent`. */
  readonly stats: Call<Partial<Named> & { readonly sampleMs?: number }, ContainerStats[]>;

  readonly setSecret: Call<Named & Secret, void>;
  /** Refuses one that a manifest names, unless it is forced. */
  readonly removeSecret: Call<Named & { readonly force?: boolean }, void>;
  readonly secrets: Call<Nothing, (Named & { readonly type?: SecretType })[]>;

  /** Resolves with the value's id once it is stored. `size`, if known, lets too large an upload fail at once. */
  readonly push: Call<Upload & { readonly to: OutputChoice; readonly size?: number }, string>;
  /** Many small files in one call. Gives each one's id, in order, once it is stored. */
  readonly pushAll: Stream<
    {
      readonly to: OutputChoice;
      readonly files: readonly (Omit<Upload, 'bytes'> & { readonly contents: Uint8Array })[];
    },
    string
  >;
  /** Resolves when no value is left that could start a run. With `flush` it waits for no batch, group or window. */
  readonly drained: Call<Named & { readonly flush?: boolean }, void>;
  /** Closes the open ones of a pipeline or `pipeline/task`. With `setAside`, what waits for a match is set aside. */
  readonly flush: Call<Named & { readonly setAside?: boolean }, void>;
  readonly values: Stream<ValueFilter & { readonly of: OutputChoice; readonly follow?: boolean }, ShownValue>;
  readonly value: Call<{ readonly id: string }, ShownValue>;
  readonly read: Stream<{ readonly id: string }, Uint8Array>;
  readonly lineage: Stream<{ readonly id: string; readonly forwards?: boolean }, Relative<ShownValue>>;
  readonly replay: Call<{ readonly task: TaskAddress; readonly ids: readonly string[] }, void>;
  /** Runs again what another version of the task made. */
  readonly replayStale: Call<{ readonly task: TaskAddress }, StaleReplay>;
  readonly failed: Stream<Nothing, ShownSetAside>;
  readonly retry: Call<{ readonly id: string }, void>;
  readonly discard: Call<{ readonly id: string }, void>;
  /** The same for many ids, but quicker. */
  readonly retryEach: Stream<{ readonly ids: readonly string[] }, Decided>;
  readonly discardEach: Stream<{ readonly ids: readonly string[] }, Decided>;
  /** All that is set aside now in a pipeline or `pipeline/task`, or else in all. Each gives how many that were. */
  readonly retryAll: Call<Partial<Named>, number>;
  readonly discardAll: Call<Partial<Named>, number>;
  /** Gives up a pipeline's stored data that cannot be read. Resolves with what that costs, a sentence each. */
  readonly repair: Call<Named & { readonly dryRun?: boolean }, string[]>;

  /** Starts the private server if need be. */
  readonly nats: Call<Nothing, NatsAccess>;
  /** The inspector's address, with the token. */
  readonly inspector: Call<Nothing, string>;
  /** A support bundle, as the parts of a `.tar.gz` file. */
  readonly supportBundle: Stream<Nothing, { readonly base64: string }>;
}

/** What may be asked of a device from afar. */
export const REMOTE_METHODS = {
  events: 'stream',
  why: 'call',
  logs: 'stream',
  restart: 'call',
  exec: 'stream',
  resize: 'call',
} as const;
export type RemoteControl = Pick<AgentControl, keyof typeof REMOTE_METHODS>;

/** What the TCP listener may ask of an agent. */
export interface AgentIngress extends Pick<PipelineControl, 'drop' | 'dropForm' | 'deliver' | 'route'> {
  /** What is wrong with the agent itself, a sentence each. */
  faults(): string[];
}

/** How to reach a NATS that someone else runs. */
export interface NatsOptions {
  /** URLs, with commas between. Default: a private server, started when the first pipeline needs it. */
  readonly nats?: string;
  /** A `.creds` file. */
  readonly natsCreds?: string;
  readonly natsUser?: string;
  readonly natsPassword?: string;
  readonly natsToken?: string;
  /** PEM files. Any of them insists on TLS. */
  readonly natsCa?: string;
  readonly natsCert?: string;
  readonly natsKey?: string;
  /** Copies of each stream on a cluster. Default: 1. */
  readonly replicas?: number;
  /** The file with the fleet's secret key. Default: `fleets/NAME.key` in the state folder. */
  readonly fleetKey?: string;
}

export interface OnlyTask extends TaskAddress {
  /** What the agent calls itself to Koalja. */
  readonly uri: string;
  /** `host:port` of Koalja's `AgentRegistry`, and of its `StatisticsSink`. */
  readonly registryAddress?: string;
  readonly statisticsAddress?: string;
}

export interface Limits {
  readonly maxUploadBytes?: number;
  readonly backlogLimit?: number;
  /** Values that one task holds in its batches, joins, groups, gathers and windows. */
  readonly heldLimit?: number;
  /** Runs at once over all tasks. */
  readonly maxRuns?: number;
  /** The disk that pipelines leave free. A tenth of the disk is the most that counts. */
  readonly minFreeBytes?: number;
  /** How long getting an executor's image may take. */
  readonly pullTimeoutMs?: number;
  /** How long an executor's run may take to start. */
  readonly startTimeoutMs?: number;
  /** On Docker, the IPv4 ranges from which networks get their addresses. */
  readonly subnetPools?: readonly string[];
  /** On Kubernetes, the cluster's DNS domain. Default: `cluster.local`. */
  readonly clusterDomain?: string;
  /** On Kubernetes, taints that Pods tolerate, as `kubectl taint` takes them. */
  readonly tolerate?: readonly string[];
}

/** How to run an agent: the flags of `troupe run`. */
export interface RunOptions extends NatsOptions, Limits, ComposeChoice, ComposeWishes {
  /** Default: `TROUPE_STATE_DIR`, else `troupe` under `XDG_STATE_HOME`. */
  readonly stateDir?: string;
  /** Manifest files and folders to watch. */
  readonly paths?: readonly string[];
  /** `process` runs executors on the host, and refuses applications with containers. Default: `docker`. */
  readonly runtime?: 'docker' | 'kubernetes' | 'process' | (string & {});
  /** On Kubernetes, where Pods run and resources are read. Default: as kubectl, or that of the agent's Pod. */
  readonly namespace?: string;
  /** On Kubernetes, the agent's node. Default: the one that has an address of this machine. */
  readonly node?: string;
  /** On Kubernetes, the claim that holds the state folder: `NAME` or `NAME/PATH`. Default: the node's disk. */
  readonly stateClaim?: string;
  /** On Kubernetes, whether to run the namespace's Pipeline resources. Default: true. */
  readonly resources?: boolean;
  /** Shares desired state and pipelines with the other agents of this fleet on the same `nats`. */
  readonly fleet?: string;
  /** On a fleet, the public key to obey. Default: the first that it sees. */
  readonly trust?: string;
  /** The file from `troupe fleet enrol` that makes this agent a device of a hub. */
  readonly join?: string;
  /** What this device does not take from its fleet. */
  readonly refuse?: readonly Privilege[];
  /** Makes it the hub of this fleet. */
  readonly hub?: string;
  /** Where a hub's own NATS listens for devices. Default: port 7421 of every address. */
  readonly natsListen?: Address;
  /** On a fleet, whether this agent may own tasks of its pipelines. Default: true. */
  readonly tasks?: boolean;
  /** On a fleet, the one task that this agent is for. */
  readonly onlyTask?: OnlyTask;
  /** Where HTTP listens. Default: nowhere. */
  readonly listen?: Address;
  /** Further names by which HTTP clients may call this machine. */
  readonly allowedHosts?: readonly string[];
  /** A Synpse-shaped HTTP API to poll. */
  readonly source?: string;
  readonly name?: string;
  readonly labels?: Labels;
  /** The device's variables, for `${VAR}` in manifests and for applications to inherit. */
  readonly variables?: Labels;
  /** False acknowledges writes before they are flushed. True also refuses a `nats` server that cannot flush. */
  readonly sync?: boolean;
  /** A file that gets all that the flight recorder does, without its bound. */
  readonly record?: string;
  /** Offers a page that passes the standard XState stream to Stately's inspector. */
  readonly stately?: boolean;
  /** A WebSocket server that gets that stream. */
  readonly statelyUrl?: string;
  /** A URL to which events are posted. */
  readonly notify?: string;
  /** The levels and types of those events; `application.*` stands for several. Default: `warn` and `error`. */
  readonly notifyOn?: readonly string[];
  /** Hears every event, `debug` included. */
  readonly log?: (event: AgentEvent) => void;
}

/** How to install an agent in a cluster: the flags of `troupe kubernetes manifests`. */
export interface Installation extends Pick<RunOptions, 'node' | 'stateClaim'> {
  readonly namespace: string;
  readonly image: string;
  /** The agent's user id. Default: not root on a claim, and root on a node's disk. */
  readonly user?: number;
  /** The limits of the agent's Pod, as Kubernetes writes them. */
  readonly memory?: string;
  readonly cpus?: string;
  /** Taints, as `kubectl taint` takes them. */
  readonly tolerate?: readonly string[];
  readonly only?: 'crds' | 'rbac' | 'agent';
}

/** What a program may give beside the flags. */
export interface AgentOptions extends Omit<RunOptions, 'runtime'> {
  /** One of ours by name, or your own, which the agent closes when it stops. Default: `docker`. */
  readonly runtime?: RunOptions['runtime'] | Runtime;
  /** Types of your own, by the name that a task gives as its `type`. */
  readonly taskTypes?: Readonly<Record<string, TaskType>>;
}

export interface RunningAgent {
  readonly name: string;
  readonly stateDir: string;
  /** Of the HTTP listener, if there is one. */
  readonly url?: string;
  readonly control: AgentControl;
  /** Aborts when the agent has stopped. */
  readonly stopped: AbortSignal;
  /**
   * Stops the agent and leaves its workloads running, unless they are to be removed. Rejects if some may be
   * left. A second call without `removeWorkloads` gives up the removal.
   */
  stop(options?: { readonly removeWorkloads?: boolean }): Promise<void>;
}
