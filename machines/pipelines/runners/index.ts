import { isFileDrop, type TaskSpec } from '../spec.ts';

/** One way for a task's work to get done. Other code asks for these traits, and never for the mode. */
export interface Runner {
  /** The actor that makes one attempt at a snapshot. */
  readonly attempt?: 'command' | 'run' | 'offer' | 'step';
  /** The actor that lives beside the snapshots, for as long as the task is not stopped. */
  readonly executor?: 'run' | 'source';
  /** The kind of task type that it runs. */
  readonly builtIn?: 'step' | 'source';
  /** The task's `concurrency` applies. Otherwise there is one attempt at a time. */
  readonly isConcurrent?: true;
  /** A run's outputs wait for its exit, by which it is judged. */
  readonly commitsAtExit?: true;
  /** A run has no end of its own: a newer snapshot replaces it, and a stop ends it at once. */
  readonly runsUntilReplaced?: true;
  /** The executor takes snapshots by `Next`, and finishes them by `Ack`. */
  readonly asksForSnapshots?: true;
}

/** The names are part of each run's `troupe.spec` label. */
const RUNNERS = {
  /** A container or a warm worker for each snapshot, run to its end. */
  batch: { attempt: 'command', isConcurrent: true, commitsAtExit: true },
  /** A container for each snapshot, until the next replaces it. */
  server: { attempt: 'run', runsUntilReplaced: true },
  /** One long-lived container, which asks for snapshots if the task has inputs. */
  custom: { attempt: 'offer', executor: 'run', asksForSnapshots: true },
  /** A built-in type, once for each snapshot. */
  step: { attempt: 'step', builtIn: 'step', isConcurrent: true },
  /** A built-in type that makes values by itself. */
  source: { executor: 'source', builtIn: 'source' },
  /** Nothing runs: values are only pushed to it. */
  passive: {},
} satisfies Record<string, Runner>;

export type TaskMode = keyof typeof RUNNERS;

export function runnerOf({ mode }: { readonly mode: TaskMode }): Runner {
  return RUNNERS[mode];
}

export function modeOf(task: TaskSpec): TaskMode {
  const { executor, inputs, launchPolicy } = task;
  if (isFileDrop(task)) return 'passive';
  if (executor === undefined) return inputs.length === 0 ? 'source' : 'step';
  if (launchPolicy === 'Custom') return 'custom';
  if (inputs.length === 0) return 'passive';
  return launchPolicy === 'Restart' ? 'server' : 'batch';
}
