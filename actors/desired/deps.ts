import type { Catalog } from '../../machines/desired/catalog.ts';
import type { SourcesSettings } from '../../machines/desired/settings.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Environment } from '../ports/environment.ts';
import type { ManifestReader } from '../ports/manifests.ts';
import type { Records, SecretType } from '../ports/state.ts';
import type { Source } from '../ports/source.ts';

export const CATALOG_KEY = 'catalog';

export interface StoredSecret {
  readonly type?: SecretType;
  readonly base64: string;
  /** Absent when it was set on this device. */
  readonly source?: string;
}

/** Both hold secrets. */
export interface SourcesRecords {
  readonly catalog: Records<Catalog>;
  readonly secrets: Records<StoredSecret>;
}

export interface SourcesDeps extends SourcesRecords {
  readonly environment: Environment;
  readonly reader: ManifestReader;
  /** The device's, for `${VAR}`. */
  readonly variables: Labels;
  readonly sources: readonly Source[];
  /** What changing a pipeline to this spec would drop, a sentence each. */
  readonly losses: (spec: PipelineSpec) => Promise<string[]>;
  /** Why the agent's runtime cannot run a pipeline, a sentence each. */
  readonly objections?: (spec: PipelineSpec) => string[];
  /** Task types that run inside this agent, beside the built-in ones. */
  readonly taskTypes?: readonly string[];
  /** The agent's fleet, from which all its pipelines must then come. */
  readonly fleet?: string | undefined;
  readonly settings?: Partial<SourcesSettings>;
}
