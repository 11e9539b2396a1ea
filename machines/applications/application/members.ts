/** An application's side of its containers: what it starts their actors with, and the batch that it brings up. */
import { certain } from '../../kit/invariant.ts';
import type { ContainerInput, Member } from '../container/context.ts';
import type { Ending } from '../container/restart.ts';
import type { MadeWorkload, MemberOrder, WithOthers } from '../effects.ts';
import { membersOf } from '../placement.ts';
import type { Release, Tally } from '../version/record.ts';
import { observationOf } from './conditions.ts';
import type { ApplicationContext as Context, StartBatch, Update } from './context.ts';
import { due } from './order.ts';

/** So many calls fit in one deadline on a slow device. */
const AT_ONCE = 16;

export const containerId = (name: string): string => `container:${name}`;

const noRun = (reason: string): Ending => ({ kind: 'exited', reason, logTail: [] });

export function freshMembers(release: Release | undefined, tallies: readonly Tally[] = []): Member[] {
  return (release ? membersOf(release.spec) : []).map(({ name, job, schedule }) => {
    const first = { retries: 0, ended: schedule && noRun(`${name} has not run yet`) };
    const { retries, ended } = tallies.find((tally) => tally.name === name) ?? first;
    const role = job ? 'job' : schedule && 'scheduled';
    return { name, role, phase: ended ? 'staying' : 'pending', failures: 0, retries, last: ended };
  });
}

/** For a version that returns: an old migration may not know the data that a newer one has left. */
export function jobsDone({ spec }: Release): Tally[] {
  return membersOf(spec).flatMap(({ name, job }) =>
    job ? { name, retries: 0, ended: noRun(`${name} was done before`) } : [],
  );
}

function tallyOf({ name, retries, phase, last }: Member): Tally {
  return { name, retries, ended: phase === 'staying' ? last : undefined };
}

export function talliesOf(members: readonly Member[]): Tally[] {
  return members.map(tallyOf);
}

export function containerInput({ name, record, settings }: Context, member: Member): ContainerInput {
  const { spec, pins } = certain(record.current);
  const { restartPolicy, healthCheck, schedule } = certain(
    membersOf(spec).find((each) => each.name === member.name),
  );
  const container = spec.containers.find((each) => each.name === member.name);
  // An image's check is for the server that it usually runs.
  const mayUseImageCheck = !healthCheck && !member.role && container && !container.ignoresImageCheck;
  const imageCheck = mayUseImageCheck ? pins.find((pin) => pin.container === member.name)?.check : undefined;
  return {
    application: name,
    member,
    policy: restartPolicy,
    check: healthCheck ?? (imageCheck && { ...imageCheck, ...container?.imageCheck }),
    schedule,
    isImageCheck: imageCheck !== undefined,
    settings,
  };
}

export function noteMember({ members, unsaved }: Context, member: Member): Update {
  const before = tallyOf(certain(members.find(({ name }) => name === member.name)));
  const after = tallyOf(member);
  return {
    members: members.map((each) => (each.name === member.name ? member : each)),
    unsaved: unsaved || before.retries !== after.retries || before.ended !== after.ended,
  };
}

export function openBatch(context: Context): StartBatch {
  const toCreate = due(context).map(({ name }) => name);
  return { version: certain(context.record.current).version, toCreate, toStart: [] };
}

/** A manifest's containers come up in its order. A Compose project's have none but `depends_on`. */
function together<Order>({ record }: Context, waiting: readonly Order[] = []): WithOthers<Order> {
  return { ...certain(waiting[0]), others: record.current?.spec.compose ? waiting.slice(1, AT_ONCE) : [] };
}

export function nextToCreate(context: Context): WithOthers<MemberOrder> {
  const release = certain(context.record.current);
  const orders = context.batch?.toCreate.slice(0, AT_ONCE).map((member) => {
    const joined = release.spec.containers.find(({ name }) => name === member)?.joins;
    const host = context.members.find(({ name }) => name === joined);
    return { release, member, ...(host && { joins: observationOf(context, host)?.id }) };
  });
  return together(context, orders);
}

export function nextToStart(context: Context): WithOthers<MadeWorkload> {
  return together(context, context.batch?.toStart);
}

export function pastStart(context: Context, tried: readonly MadeWorkload[]): Update {
  const batch = certain(context.batch);
  return {
    batch: { ...batch, toStart: batch.toStart.filter(({ id }) => !tried.some((each) => each.id === id)) },
    launched: context.launched || batch.version === context.record.current?.version,
  };
}

/** The workload whose network it used has ended, and has taken that network with it. */
export function isStranded(context: Context, member: Member): boolean {
  const { joins, state } = observationOf(context, member) ?? {};
  if (joins === undefined || state !== 'running' || member.phase === 'deleting') return false;
  return !context.seen.some((other) => other.id === joins && other.state === 'running');
}

/** An answer about a version that is no longer current, or is being cleared away, says nothing of the containers. */
export function batchIsCurrent({ batch, record }: Context): boolean {
  return batch?.version === record.current?.version && !record.clearing;
}
