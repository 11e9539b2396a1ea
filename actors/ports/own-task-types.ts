/** Task types that a program which embeds the agent brings. They are public, so they show no other port. */

/** A payload. Text is stored as UTF-8, and a stream is never held whole in memory. */
export type PayloadContent = string | Uint8Array | AsyncIterable<Uint8Array>;

export interface InputValue {
  readonly id: string;
  /** In bytes. */
  readonly size: number;
  /** The file name that it came with, if any. */
  readonly name?: string;
  /** A file's bytes, or a folder as a tar archive. */
  read(): AsyncIterable<Uint8Array>;
}

interface TaskRun {
  readonly pipeline: string;
  readonly task: string;
  /** The task's `options`, and those of its first output. */
  readonly options: Readonly<Record<string, string>>;
  /** Aborts when the work is no longer wanted. */
  readonly signal: AbortSignal;
}

export interface StepRun extends TaskRun {
  /** The same for every attempt at this snapshot. */
  readonly snapshotId: string;
  /** The snapshot's values by input, oldest first. */
  readonly inputs: Readonly<Record<string, readonly InputValue[]>>;
  /** Adds a value to the task's first output. It is published only if the run succeeds. */
  readonly emit: (content: PayloadContent, options?: { readonly name?: string }) => Promise<void>;
}

export interface SourceRun extends TaskRun {
  /** Waits for room, stores a value of the first output and gives its id. A `key` used in the last day adds nothing. */
  readonly publish: (
    content: PayloadContent,
    options?: { readonly name?: string; readonly key?: string },
  ) => Promise<string>;
}

/**
 * A step runs at least once for each snapshot: throwing `Unavailable` repeats it at no cost, and any other
 * error is a failed attempt. A source runs until its signal aborts, and is started again with backoff if it fails.
 */
export type OwnTaskType =
  | { readonly kind: 'step'; run(run: StepRun): Promise<void> }
  | { readonly kind: 'source'; run(run: SourceRun): Promise<void> };
