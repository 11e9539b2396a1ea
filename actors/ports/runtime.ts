import type { ImageBuild } from '../../machines/applications/spec.ts';
import type { Notice } from '../../machines/kit/events.ts';
import type {
  HealthCheck,
  Labels,
  Probe,
  Workload,
  WorkloadSpec,
} from '../../machines/workloads/workload.ts';
import type { Bytes } from './files.ts';

export interface ImageRequest {
  readonly image: string;
  readonly pull: 'always' | 'ifAbsent' | 'never';
  /** A runtime that pulls when a workload starts is to find out now whether it can. */
  readonly inAdvance?: boolean;
  /** The user asked for a pull even if the image is there. */
  readonly forced?: boolean;
  readonly auth?: {
    readonly username?: string;
    readonly password?: string;
    readonly serverAddress?: string;
    readonly email?: string;
  };
  /** It is made in this way where it would be pulled. A runtime that cannot build refuses. */
  readonly build?: ImageBuild;
  readonly platform?: string;
  readonly onProgress?: (progress: {
    readonly doneBytes: number;
    readonly totalBytes: number;
    readonly step?: string;
  }) => void;
}

export interface Image {
  readonly id: string;
  /** Whether this call brought it onto the machine. Only such an image is ours to remove. */
  readonly pulled: boolean;
  /** `repository@digest`, by which the registry of the name that was asked for gives this image again. */
  readonly digest?: string;
  /** Its own `HEALTHCHECK`, where the runtime can tell. */
  readonly check?: HealthCheck;
  /** Why the copy on the machine stands in for a pull: the registry is out of reach. A refusal rejects. */
  readonly pullFailure?: string;
  /** What it runs unless told otherwise, where the runtime can tell. */
  readonly defaults?: { readonly entrypoint: readonly string[]; readonly args: readonly string[] };
}

export type RuntimeEvent =
  /** Changes may have been missed before this: list. */
  | { readonly type: 'connected' }
  | { readonly type: 'disconnected'; readonly reason: string }
  /** A hint that this workload started, ended or went. Hints can be lost. */
  | { readonly type: 'changed'; readonly id: string; readonly labels: Labels };

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Connection {
  readonly from: Address;
  readonly to: Address;
}

/** A stable host name for whichever running workload carries `selector`. */
export interface ServiceSpec {
  readonly name: string;
  readonly hostname: string;
  readonly labels: Labels;
  readonly selector: Labels;
  readonly ports: readonly { readonly port: number; readonly targetPort: number }[];
}

/** The input and output of an `interactive` workload. */
export interface Terminal {
  write(text: string): void;
  /** Both output streams, as in `logs`. Ends when the workload does, and throws if the connection breaks. */
  readonly lines: AsyncIterable<string>;
}

export interface LogRequest {
  readonly tail?: number;
  readonly follow?: boolean;
  /** ISO 8601. Like `timestamps`, it is only for a runtime that `stampsLogs`. */
  readonly since?: string;
  /** Each line begins with its time and a space. */
  readonly timestamps?: boolean;
}

export interface TerminalSize {
  readonly rows: number;
  readonly columns: number;
}

export interface ExecRequest {
  readonly command: readonly string[];
  readonly input: Bytes;
  /** The command gets a terminal of this size, and has one output stream. */
  readonly terminal?: TerminalSize;
}

export interface ExecSession {
  /** Ends with the exit code. */
  readonly output: AsyncIterable<
    { readonly stream: 'stdout' | 'stderr'; readonly bytes: Uint8Array } | { readonly exitCode: number }
  >;
  resize(size: TerminalSize): Promise<void>;
}

/** The counters are of the present run. */
export interface ResourceUse {
  readonly cpuSeconds: number;
  /** Without the file cache that the kernel can take back. */
  readonly memoryBytes: number;
  readonly memoryLimitBytes: number;
  readonly processes: number;
  readonly receivedBytes: number;
  readonly sentBytes: number;
}

/**
 * Runs containers, Pods or host processes. Every call may be repeated with no harm, and rejects with
 * `Unavailable` when the outcome is not known or `Refused` when the runtime said no. Calls end at a deadline
 * of their own, except `wait` and followed logs, which end with their signal. `id` may also be a name.
 */
export interface Runtime {
  readonly kind: string;
  /** False when workloads see the host's files: they take no mounts, and are given host paths. */
  readonly isolated: boolean;
  /** It runs what is on the machine, so a run need not wait for an image. */
  readonly ignoresImages?: true;
  /** It knows when each line of a log was written. */
  readonly stampsLogs?: true;

  ensureImage(request: ImageRequest, signal?: AbortSignal): Promise<Image>;
  /** Leaves an image that a workload still uses, and answers whether it is gone. */
  removeImage(id: string, signal?: AbortSignal): Promise<boolean>;
  /** Guards these images against the engine's own clean-up, and no longer any other for this owner. */
  keepImages?(owner: string, ids: readonly string[], signal?: AbortSignal): Promise<void>;

  /** What `create` would refuse in this spec, as far as that is known without asking the engine. */
  objectionTo?(spec: WorkloadSpec): string | undefined;
  /** Gives the existing workload if the name is taken by one with these labels. Refuses by name a field that it cannot honour. */
  create(spec: WorkloadSpec, signal?: AbortSignal): Promise<Workload>;
  /** Only ever starts a `created` workload's first run; does nothing to any other. After `HeldUp` it may start by itself, unless it is stopped. */
  start(id: string, signal?: AbortSignal): Promise<void>;
  /** Resolves once it no longer runs. */
  stop(id: string, graceMs: number, signal?: AbortSignal): Promise<void>;
  /** Kills it if need be, and resolves once it is gone. Volumes stay, but for an executor's unnamed ones. */
  remove(id: string, signal?: AbortSignal): Promise<void>;
  /** Removes what we made beside workloads (networks, services) under these labels and nothing uses now. */
  tidy(labels: Labels, signal?: AbortSignal): Promise<void>;
  /**
   * Whether the application with these labels has unnamed volumes, which pass from each of its workloads to the
   * next of the same container or exec. It asks no engine.
   */
  hasVolumes?(labels: Labels): Promise<boolean>;
  /** Removes those, once its workloads are gone. */
  removeVolumes?(labels: Labels, signal?: AbortSignal): Promise<void>;
  /** Leaves a container that is Compose's and not ours, from which its `up` takes this workload's unnamed volumes. */
  handBack?(spec: WorkloadSpec, signal?: AbortSignal): Promise<void>;
  /** Lets the agent's user empty the folders in this one that workloads made as other users. */
  unlock?(folder: string, signal?: AbortSignal): Promise<void>;

  inspect(id: string, signal?: AbortSignal): Promise<Workload | undefined>;
  /** Workloads in any state that carry all these labels. */
  list(labels: Labels, signal?: AbortSignal): Promise<Workload[]>;
  /** Resolves when it has exited, or with nothing if it is gone. */
  wait(id: string, signal?: AbortSignal): Promise<Workload | undefined>;
  /** Reconnects by itself until the returned function is called. */
  watch(labels: Labels, listener: (event: RuntimeEvent) => void): () => void;
  /** Lines of both output streams, each cut to a bounded length. */
  logs(id: string, request: LogRequest, signal?: AbortSignal): AsyncIterable<string>;
  /** Connects to a running `interactive` workload until `signal` aborts. Without it, warm tasks run cold. */
  attach?(id: string, signal: AbortSignal): Promise<Terminal>;
  /** Runs a command in a running workload. The connection ends when `signal` aborts. */
  exec?(id: string, request: ExecRequest, signal: AbortSignal): Promise<ExecSession>;
  /** Nothing if it does not run. */
  usage?(id: string, signal?: AbortSignal): Promise<ResourceUse | undefined>;
  /** What does not work on this engine, and what to do, for `doctor`. */
  caveats?(signal?: AbortSignal): Promise<string[]>;
  /** When the engine last started with no workload left running, in ISO 8601, if it can tell. */
  upSince?(signal?: AbortSignal): Promise<string | undefined>;
  /** Whether the runtime was asked to send it a signal, where `exitCode` and `reason` do not show that. By its id. */
  wasSignalled?(id: string, signal?: AbortSignal): Promise<boolean>;
  /** Whether a process of an executor was killed for memory, where `outOfMemory` may not show that. By its name. */
  killedForMemory?(name: string, signal?: AbortSignal): Promise<boolean>;
  /** The room that it takes on the disk with files outside its mounts. */
  scratchBytes?(id: string, signal?: AbortSignal): Promise<number>;
  /** Resolves with nothing when healthy, or with what is wrong. */
  probe(id: string, probe: Probe, timeoutMs: number, signal?: AbortSignal): Promise<string | undefined>;

  /** Where the agent dials a port of this workload. */
  addressOf(id: string, port: number, signal?: AbortSignal): Promise<Address>;
  /** Whether this workload made a connection to the agent. Without it, the host of `addressOf` decides. */
  dialled?(id: string, connection: Connection, signal?: AbortSignal): Promise<boolean>;
  /** The address on which the agent listens so that workloads, and as little else as can be, reach it. */
  agentHost(signal?: AbortSignal): Promise<string>;
  /** Serves it until `signal` aborts; gives the host name that workloads which `reach` it should dial. */
  expose(service: ServiceSpec, signal: AbortSignal): Promise<string>;

  /** Lets go of connections and timers. Workloads keep running. */
  close(): Promise<void>;
}

/** What an agent gives the runtime that it makes. */
export interface RuntimePlace {
  readonly agentName: string;
  /** A runtime keeps its own files in a folder inside it. */
  readonly stateFolder: string;
  readonly stopGraceMs: number;
  readonly report: (notice: Notice) => void;
  /** From the flags of these names. */
  readonly cluster: { readonly namespace?: string; readonly node?: string; readonly stateClaim?: string };
}

/** What a runtime's folder exports as `definition`. */
export interface RuntimeDefinition<Settings extends object = object> {
  /** Its deadlines and limits. They are overridden under the runtime's name. */
  readonly defaults: Settings;
  /** Loads and dials nothing yet. */
  create(place: RuntimePlace, settings: Settings): Runtime;
}
