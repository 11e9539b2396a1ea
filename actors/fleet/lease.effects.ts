import type { EventObject } from 'xstate';
import type { LeaseWrite } from '../../machines/fleet/lease.machine.ts';
import type { LeaseObservation, Stance } from '../../machines/fleet/lease-rules.ts';
import {
  checked,
  isCurrent,
  type Lease,
  type OwnerNews,
  pipelineEntry,
} from '../../machines/fleet/records.ts';
import type { TaskPlan } from '../../machines/pipelines/plan.ts';
import { runnerOf } from '../../machines/pipelines/runners/index.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import { pathOf } from '../pipelines/stage.ts';
import { isFetchingImage, outageIn, type TaskView } from '../pipelines/tree.ts';
import type { Revisioned } from '../ports/fleet.ts';
import type { FleetMember } from './member.ts';

/** No task has this key, since it has no slash. */
const RETENTION = 'retention';

const keyOf = (task: TaskAddress | undefined): string => (task ? pathOf(task) : RETENTION);

export function isForOthers({ tasks }: FleetMember, plan: TaskPlan | undefined): boolean {
  if (typeof tasks === 'string') return tasks === 'none';
  return plan !== undefined && pathOf(plan) !== pathOf(tasks);
}

function stanceOf(member: FleetMember, plan: TaskPlan | undefined): Stance {
  if (!member.isRegistered()) return 'never';
  if (plan === undefined) return 'ifFree';
  if (!isCurrent(member.desired.known, plan.pipeline, plan.fleet)) return 'never';
  if (member.tasks !== 'all') return 'ifFree';
  // A service is reached only from its own machine, so the whole pipeline follows the first task that has one.
  const leader = plan.services[0]?.task;
  if (leader === undefined) return 'fair';
  if (leader === plan.task) return 'ifFree';
  return member.claims.get(pathOf({ ...plan, task: leader })) === 'held' ? 'always' : 'never';
}

function noteClaim({ claims, me }: FleetMember, plan: TaskPlan | undefined, lease: Lease | undefined): void {
  if (plan === undefined) return;
  if (lease?.holder.id === me.id) claims.set(pathOf(plan), lease.heir ? 'leaving' : 'held');
  else if (lease?.heir?.id === me.id) claims.set(pathOf(plan), 'asked');
  else claims.delete(pathOf(plan));
}

function isStopped({ desired }: FleetMember, plan: TaskPlan | undefined): boolean {
  return plan !== undefined && pipelineEntry(desired.known, plan.pipeline)?.stopped === true;
}

function newsOf(task: TaskView): OwnerNews {
  const { started, launchFailure } = task.context;
  return {
    started,
    trouble: outageIn(task),
    fetchingImage: isFetchingImage(task),
    launchFailure,
  };
}

export async function readLease(
  { desired }: FleetMember,
  task: TaskAddress | undefined,
  signal?: AbortSignal,
): Promise<Revisioned<Lease>> {
  const slot = await desired.store.leases.get(keyOf(task), signal);
  checked(slot.item, `The lease on ${keyOf(task)}`);
  return slot;
}

export async function look(
  member: FleetMember,
  plan: TaskPlan | undefined,
  work: () => TaskView | undefined,
  signal: AbortSignal,
): Promise<LeaseObservation> {
  const { revision, item: lease } = await readLease(member, plan, signal);
  signal.throwIfAborted();
  noteClaim(member, plan, lease);
  const others = [...member.claims].filter(([key, claim]) => key !== keyOf(plan) && claim !== 'leaving');
  const task = plan && work();
  const isRunning =
    task !== undefined && !runnerOf(task.context.plan).runsUntilReplaced && task.context.started.length > 0;
  return {
    revision,
    lease,
    me: { ...member.me, load: others.length },
    stance: stanceOf(member, plan),
    stopped: isStopped(member, plan),
    fenced: task?.matches('superseded') === true,
    atRest: !isRunning && task?.context.ledger === task?.context.saved,
    news: task && newsOf(task),
  };
}

export async function write(
  member: FleetMember,
  { plan, revision, lease }: LeaseWrite,
  signal: AbortSignal,
): Promise<boolean> {
  // Beforehand, so that a look at another lease meanwhile counts it. The next look at this one puts it right.
  noteClaim(member, plan, lease);
  return member.desired.store.leases.swap(keyOf(plan), revision, lease, signal);
}

export function followStop(
  member: FleetMember,
  plan: TaskPlan | undefined,
  tell: (event: EventObject) => void,
): () => void {
  const relay = (): void => tell({ type: isStopped(member, plan) ? 'stop' : 'start' });
  relay();
  return member.desired.follow(relay);
}
