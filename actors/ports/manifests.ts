import type { Beside, Companion, ComposeChoice } from '../../machines/desired/beside.ts';
import type { Manifest } from '../../machines/desired/identity.ts';
import type { TaskExecutorSpec } from '../../machines/pipelines/spec.ts';
import type { Labels } from '../../machines/workloads/workload.ts';

export type { Beside, Companion, ComposeChoice, Manifest };

/** The largest manifest file. Whoever reads one needs no more than this and one byte. */
export const MANIFEST_LIMIT_BYTES = 4 * 1024 * 1024;

/** The kinds of manifest, as their JSON Schemas are named. */
export const SCHEMA_KINDS = ['application', 'pipeline', 'task-executor'] as const;
export type SchemaKind = (typeof SCHEMA_KINDS)[number];

/** The most that the `files` of one executor hold together. Kubernetes keeps them in one Secret. */
export const FILES_LIMIT_BYTES = 512 * 1024;

export interface ManifestFile extends Beside {
  /** How messages name it: a path or a URL. */
  readonly file: string;
  readonly bytes: Uint8Array;
}

/** How the files that manifests use are looked for. */
export interface Gathering extends ComposeChoice {
  /** The files are all that one folder holds, in no order of the user's. */
  readonly isFolder?: boolean;
  /** They go to other machines. */
  readonly travels?: boolean;
  /** Compose files that were named after the first, by their paths. */
  readonly overrides?: readonly string[];
  /** The device's, if they are known here. */
  readonly variables?: Readonly<Record<string, string>>;
}

export interface SourcePosition {
  /** From 1. Absent when the whole file is meant. */
  readonly line?: number;
  readonly column?: number;
  /** Such as `spec.containers[0].image`. */
  readonly field?: string;
}

/** Never quotes a password. */
export interface Problem extends SourcePosition {
  /** An `error` keeps its document out. A `note` tells of a document that was skipped. */
  readonly severity: 'error' | 'warning' | 'note';
  readonly file: string;
  /** The name of the document that it concerns, if that could be read. */
  readonly document?: string;
  readonly message: string;
}

export interface ManifestDocument {
  readonly file: string;
  readonly line: number;
  /** A pipeline's tasks are not yet filled in from `TaskExecutor` documents. */
  readonly spec: Manifest;
  /** Where each task names a `type` that a `TaskExecutor` may define, by the task's name. */
  readonly typePlaces?: readonly (SourcePosition & { readonly task: string })[];
}

export interface Reading {
  /** The valid ones, in the order written. */
  readonly documents: readonly ManifestDocument[];
  readonly problems: readonly Problem[];
}

export interface ManifestReader {
  /** `variables` are the device's, for `${VAR}`. Bad input gives problems, never a rejection. */
  read(file: ManifestFile, variables: Labels): Promise<Reading>;
  /**
   * Reads files that belong together, as `validate` does: a name that stands twice is an error, and
   * pipelines come with their `TaskExecutor` types filled in.
   */
  readTogether(files: readonly ManifestFile[], variables: Labels): Promise<Reading>;
  /** Fills in the tasks whose type a `TaskExecutor` defines. `ownTypes` are those that an embedder added. */
  resolve(
    document: ManifestDocument,
    executors: readonly TaskExecutorSpec[],
    ownTypes?: readonly string[],
  ): Promise<Reading>;
}

export function strictly(problems: readonly Problem[]): Problem[] {
  return problems.map((each) => (each.severity === 'warning' ? { ...each, severity: 'error' } : each));
}

/** `file:line:column: field: message` */
export function describeProblem({ file, line, column, field, message }: Problem): string {
  const place = [file, line, column].filter((part) => part !== undefined).join(':');
  return [place, field, message].filter(Boolean).join(': ');
}
