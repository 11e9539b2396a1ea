import type { Writable } from 'node:stream';
import type {
  AgentControl,
  Installation,
  NatsOptions,
  RemoteControl,
  RunningAgent,
  RunOptions,
} from '../../actors/ports/agent.ts';
import type { Declared } from '../../actors/ports/desired.ts';
import type { FleetControl, FleetExport } from '../../actors/ports/fleet-control.ts';
import type { Gathering, ManifestFile, Reading, SchemaKind } from '../../actors/ports/manifests.ts';
import type { Address, Runtime } from '../../actors/ports/runtime.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Keys, OutputAddress } from '../../machines/pipelines/values/value.ts';
import type { Labels } from '../../machines/workloads/workload.ts';

export interface Charts {
  machineNames(): string[];
  machineAsMermaid(name: string): string | undefined;
  pipelineAsMermaid(spec: PipelineSpec): string;
  chartsAsMarkdown(): string;
}

/** What a `FolderWatch` with some pattern would take. */
export interface FolderWatching {
  /** The keys of each file, by path, in order. */
  readonly takenFrom: (folder: string, pattern: string) => Promise<Map<string, Keys>>;
  /** Nothing unless the end of the file's path matches. */
  readonly keysOfFile: (file: string, pattern: string) => Keys | undefined;
}

export interface StartOptions extends RunOptions {
  /** Gives the pipeline to run in place of each one that is declared. */
  readonly revisePipeline?: (spec: PipelineSpec) => PipelineSpec;
  /** Refuses a state folder in which anything else is declared, since everything will be withdrawn. */
  readonly only?: readonly Declared[];
}

export interface FleetAccess extends NatsOptions, Pick<RunOptions, 'stateDir'> {
  /** For the agent of one task, which needs no key of its own. */
  readonly isTask?: boolean;
}

export interface FleetConnection extends FleetControl {
  device(name: string): RemoteControl;
  close(): Promise<void>;
}

/** What the commands need of other adapters. Each loads its code when it is called. */
export interface Toolbox {
  readonly version: string;
  /** The names that `--runtime` takes. */
  readonly runtimes: readonly string[];
  stateFolderPath(given: string | undefined): string;
  /** Refuses a folder that this Troupe cannot read. */
  checkStateFolder(path: string): Promise<void>;
  /** Its calls reject with `Unavailable` when no agent runs there. */
  connect(stateFolder: string): AgentControl;
  /** What lets another agent deliver to this output, and do nothing else. */
  forwardToken(stateFolder: string, to: OutputAddress): Promise<string>;
  startAgent(options: StartOptions): Promise<RunningAgent>;
  /** Reaches a fleet with no agent. The caller closes it. */
  connectFleet(fleet: string, options: FleetAccess): Promise<FleetConnection>;
  /** The accounts that a hub needs on a NATS of the user's own. */
  natsConfig(fleet: string, options: FleetAccess, jwtFolder: string): Promise<string>;
  readFleetExport(file: string, bytes: Uint8Array): Promise<FleetExport>;
  /** The Pipeline and TaskExecutor resources of a namespace. */
  clusterManifests(namespace: string | undefined): Promise<ManifestFile[]>;
  /** The files that an agent would watch at these paths. */
  manifestsAt(paths: readonly string[]): Promise<ManifestFile[]>;
  folderWatching(): Promise<FolderWatching>;
  createLog(level: AgentEvent['level']): Promise<(event: AgentEvent) => void>;
  /** With the files that they use, read by this command and not by the agent. */
  withCompanions(files: readonly ManifestFile[], how?: Gathering): Promise<ManifestFile[]>;
  /** Reads manifests that belong together, as an agent with these variables would. */
  validate(files: readonly ManifestFile[], variables?: Labels): Promise<Reading>;
  manifestSchema(kind: SchemaKind): Promise<object>;
  /** As in `DOCKER_HOST`, also where a context names it. Nothing for the usual socket. */
  dockerHost(): Promise<string | undefined>;
  /** Refuses while anything writes to the folder. Ends `to`. */
  backUp(stateFolder: string, to: Writable): Promise<void>;
  restore(stateFolder: string, backup: AsyncIterable<Uint8Array>): Promise<void>;
  /**
   * Gets `nats-server` if it is missing or too old to flush, or with `renew` no longer maintained. If it cannot, it
   * says why on stderr and goes on.
   */
  ensureNatsServer(renew?: boolean): Promise<void>;
  /** The caller closes it. */
  docker(scratchFolder: string): Promise<Runtime>;
  /** YAML for `kubectl apply`. */
  kubernetesManifests(installation: Installation): Promise<string>;
  charts(): Promise<Charts>;
  /** `path` is a recording or a state folder. */
  readRecording(path: string): Promise<AsyncIterable<string | Uint8Array>>;
  /** A support bundle from what an agent has left in its folder. `cause` says why the agent did not make it. */
  bundleOfFolder(stateFolder: string, cause: string): Promise<AsyncIterable<Uint8Array>>;
  serveRecording(path: string, listen: Address): Promise<{ readonly url: string; close(): Promise<void> }>;
  /** Of the server that an agent would use with these options. Rejects if they name one that cannot be used. */
  examineNatsServer(stateFolder: string, options: NatsOptions): Promise<{ isSound: boolean; detail: string }>;
}
