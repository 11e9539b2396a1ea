import type { Written } from '../../machines/desired/catalog.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import type {
  ApplicationStatus,
  Explanation,
  OutputChoice,
  PipelineReport,
  ShownSetAside,
  ValuePage,
  ValueSearch,
} from './control.ts';
import type { SourceError } from './desired.ts';

/** All that `status` and `why` are made from, apart from the applications' own snapshots. */
export interface AgentReading {
  readonly applications: readonly ApplicationStatus[];
  readonly pipelines: readonly PipelineReport[];
  readonly errors: readonly SourceError[];
  /** What is wrong in the file that declares each name. */
  readonly problems: readonly Explanation[];
  readonly sharedVolumes: ReadonlyMap<string, readonly string[]>;
}

/** What the inspector may ask beyond the commands. It stays in the process, so it may hold secrets. */
export interface Insight {
  read(): Promise<AgentReading>;
  manifests(): Written[];
  browse(of: OutputChoice, search: ValueSearch, signal: AbortSignal): Promise<ValuePage>;
  /** Oldest first. */
  setAside(of: TaskAddress, signal: AbortSignal): AsyncIterable<ShownSetAside>;
}
