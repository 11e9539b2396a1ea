import type { ActorRefFrom, AnyActorRef, SnapshotFrom } from 'xstate';
import { WORK } from '../../machines/fleet/lease.machine.ts';
import { reasonOf } from '../../machines/kit/outage.ts';
import { own } from '../../machines/kit/own.ts';
import { childOf, childrenOf, parentOf } from '../../machines/kit/tree.ts';
import { type pipelineMachine, taskId } from '../../machines/pipelines/pipeline.machine.ts';
import { pipelineId, type pipelinesMachine } from '../../machines/pipelines/pipelines.machine.ts';
import type { SlotRequest } from '../../machines/pipelines/run-slots.ts';
import type { Calling } from '../../machines/pipelines/settings.ts';
import { RUNNER } from '../../machines/pipelines/snapshot/snapshot.machine.ts';
import { POOL } from '../../machines/pipelines/task/children.ts';
import type { Ledger } from '../../machines/pipelines/task/ledger.ts';
import type { taskMachine } from '../../machines/pipelines/task/task.machine.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';

/** Typed ways down the live tree of pipeline actors. */

export type SupervisorRef = ActorRefFrom<typeof pipelinesMachine>;
export type PipelineRef = ActorRefFrom<typeof pipelineMachine>;
export type TaskView = SnapshotFrom<typeof taskMachine>;

export function declarationOf(
  root: SupervisorRef | undefined,
  name: string,
): SnapshotFrom<SupervisorRef>['context']['pipelines'][string] | undefined {
  return root && own(root.getSnapshot().context.pipelines, name);
}

export function declaredNames(root: SupervisorRef | undefined): string[] {
  return Object.keys(root?.getSnapshot().context.pipelines ?? {}).toSorted();
}

export function pipelineOf(root: SupervisorRef | undefined, name: string): PipelineRef | undefined {
  return childOf(root, pipelineId(name)) as PipelineRef | undefined;
}

function taskActorOf(pipeline: PipelineRef | undefined, task: string): AnyActorRef | undefined {
  const child = childOf(pipeline, taskId(task));
  // On a fleet that child is a lease, under which the task runs only on its owner.
  const isLeased = (child?.getSnapshot() as TaskView | undefined)?.context.plan.fleet !== undefined;
  return isLeased ? childOf(child, WORK) : child;
}

export function taskOf(pipeline: PipelineRef | undefined, task: string): TaskView | undefined {
  return taskActorOf(pipeline, task)?.getSnapshot() as TaskView | undefined;
}

export function runsHere(root: SupervisorRef | undefined, { pipeline, task }: TaskAddress): boolean {
  return taskOf(pipelineOf(root, pipeline), task)?.matches('superseded') === false;
}

export function tasksOf(pipeline: PipelineRef | undefined): TaskView[] {
  return (pipeline?.getSnapshot().context.plans ?? []).flatMap(({ task }) => taskOf(pipeline, task) ?? []);
}

/** A superseded task's ledger will never be saved, so it holds on to nothing. */
export function liveLedgers(root: SupervisorRef | undefined): Ledger[] {
  return declaredNames(root).flatMap((name) =>
    tasksOf(pipelineOf(root, name)).flatMap((task) =>
      task.matches('superseded') ? [] : [task.context.ledger],
    ),
  );
}

/** The pool that a snapshot's runner gives its jobs to. */
export function poolOf(runner: AnyActorRef): AnyActorRef | undefined {
  return childOf(parentOf(parentOf(runner)), POOL);
}

/** The runner that made this request, if it still waits for the answer. */
export function requesterOf(root: SupervisorRef | undefined, request: SlotRequest): AnyActorRef | undefined {
  const runner = runnerAt(taskActorOf(pipelineOf(root, request.pipeline), request.task), request.snapshot);
  return childOf(runner, 'runSlot')?.sessionId === request.id ? runner : undefined;
}

export function runnerAt(task: AnyActorRef | undefined, snapshot: number): AnyActorRef | undefined {
  const id = (task?.getSnapshot() as TaskView | undefined)?.context.actors[snapshot];
  return id === undefined ? undefined : childOf(childOf(task, id), RUNNER);
}

function descendantsOf({ children }: Pick<TaskView, 'children'>): AnyActorRef[] {
  const below = (actor: AnyActorRef | undefined): AnyActorRef[] =>
    actor ? [actor, ...Object.values(childrenOf(actor)).flatMap(below)] : [];
  return Object.values<AnyActorRef | undefined>(children).flatMap(below);
}

/** The outage that a task, or the first actor below it, is waiting out. */
export function outageIn(task: TaskView): string | undefined {
  const contexts = descendantsOf(task).map((actor) => (actor.getSnapshot() as { context?: Calling }).context);
  const outages = [task.context, ...contexts].map((context) => reasonOf(context?.outage));
  return outages.find((reason) => reason !== undefined) ?? task.context.serviceOutage?.reason;
}

/** Whether one of the task's runs waits for its image. */
export function isFetchingImage(task: TaskView): boolean {
  return descendantsOf(task).some(({ id }) => id === 'fetchImage');
}
