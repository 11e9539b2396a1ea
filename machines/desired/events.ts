import type { ApplicationSpec } from '../applications/spec.ts';
import type { PipelineSpec } from '../pipelines/spec.ts';

/** What the sources tell their parent. At start they declare all that is stored, then say `desired.loaded`. */
export type DesiredEvent = ApplicationChange | PipelineChange | Loaded;

export type ApplicationChange =
  | { readonly type: 'application.declared'; readonly spec: ApplicationSpec }
  | { readonly type: 'application.withdrawn'; readonly name: string }
  | { readonly type: 'secret.changed'; readonly name: string };

export type PipelineChange =
  /** Tasks of a `TaskExecutor`'s type come with its executor and routes filled in. */
  | { readonly type: 'pipeline.declared'; readonly spec: PipelineSpec; readonly dropData?: boolean }
  | { readonly type: 'pipeline.withdrawn'; readonly name: string };

/** From here on, a workload of ours that nothing declares is a leftover. */
export interface Loaded {
  readonly type: 'desired.loaded';
  /**
   * False while something may be wanted that could not be declared: the store was lost, and a source has
   * not been read whole yet. Leftovers are then left alone, and the event comes again once it is true.
   */
  readonly complete: boolean;
}

/** Asks the sources to declare everything again, for a branch that was restarted. */
export interface Resend {
  readonly type: 'desired.resend';
}
