/**
 * A task's warm workers. It gives each job to the first free one, so that those at the end fall idle and leave.
 * Parent: the task. Its jobs come straight from the snapshots' runners, and their answers go straight back.
 */
import { assertEvent, enqueueActions, setup } from 'xstate';
import type { TaskPlan } from '../plan.ts';
import type { PipelineSettings } from '../settings.ts';
import { type Job, type WorkerReport, workerMachine } from './worker.machine.ts';

export interface PoolInput {
  readonly plan: TaskPlan;
  /** The start of its workers' tags, which no earlier owner of the task has used. */
  readonly prefix: string;
  readonly settings: PipelineSettings;
}

export interface PoolContext extends PoolInput {
  readonly workers: readonly string[];
  readonly busy: readonly string[];
}

export type PoolRequest = { readonly type: 'job'; readonly job: Job } | { readonly type: 'job.pause' };

export function workerPrefix(writer: string): string {
  return `w${writer.slice(0, 6)}-`;
}

export function isWorkerTag(tag = ''): boolean {
  return /^w.{1,6}-\d+$/.test(tag);
}

export const poolMachine = setup({
  types: {
    input: {} as PoolInput,
    context: {} as PoolContext,
    events: {} as PoolRequest | WorkerReport,
  },
  actors: { worker: workerMachine },
  actions: {
    answer: (_, _report: WorkerReport) => {},
    assignJob: enqueueActions(({ context: { plan, prefix, settings, workers, busy }, event, enqueue }) => {
      const id = workers.find((worker) => !busy.includes(worker)) ?? `worker:${workers.length}`;
      if (!workers.includes(id)) {
        enqueue.spawnChild('worker', { id, input: { plan, settings, tag: `${prefix}${workers.length}` } });
        enqueue.assign({ workers: [...workers, id] });
      }
      enqueue.assign({ busy: [...busy, id] });
      enqueue.sendTo(id, event);
    }),
    pauseWorkers: enqueueActions(({ context, enqueue }) => {
      for (const id of context.busy) enqueue.sendTo(id, { type: 'pause' });
    }),
    freeWorker: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'job.done');
      enqueue.assign({ busy: context.busy.filter((worker) => worker !== event.worker) });
    }),
  },
}).createMachine({
  id: 'pool',
  description: "Gives each of a task's jobs to a free warm worker.",
  context: ({ input }) => ({ ...input, workers: [], busy: [] }),
  initial: 'open',
  states: {
    open: {
      on: {
        job: { actions: 'assignJob' },
        'job.pause': { actions: 'pauseWorkers' },
        'job.done': { actions: ['freeWorker', { type: 'answer', params: ({ event }) => event }] },
      },
    },
  },
});
