/** An application's side of its containers: what it starts their actors with, and the batch that it brings up. */
import { certain } from '../../kit/invariant.ts';
import type { ContainerInput, Member } from '../container/context.ts';
import { membersOf } from '../placement.ts';
import type { Release, Tally } from '../version/record.ts';
import { inPhase } from './conditions.ts';
import type { ApplicationContext as Context, StartBatch, Update } from './context.ts';

export const containerId = (name: string): string => `container:${name}`;

export function freshMembers(release: Release | undefined, tallies: readonly Tally[] = []): Member[] {
  return (release ? membersOf(release.spec) : []).map(({ name }) => {
    const { retries = 0, ended } = tallies.find((tally) => tally.name === name) ?? {};
    return { name, phase: ended ? 'staying' : 'pending', failures: 0, retries, last: ended };
  });
}

function tallyOf({ name, retries, phase, last }: Member): Tally {
  return { name, retries, ended: phase === 'staying' ? last : undefined };
}

export function talliesOf(members: readonly Member[]): Tally[] {
  return members.map(tallyOf);
}

export function containerInput({ name, record, settings }: Context, member: Member): ContainerInput {
  const { spec, pins } = certain(record.current);
  const { restartPolicy, healthCheck } = certain(membersOf(spec).find((each) => each.name === member.name));
  const mayUseImageCheck =
    !healthCheck && spec.containers.some((each) => each.name === member.name && !each.ignoresImageCheck);
  const imageCheck = mayUseImageCheck ? pins.find((pin) => pin.container === member.name)?.check : undefined;
  return {
    application: name,
    member,
    policy: restartPolicy,
    check: healthCheck ?? imageCheck,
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
  const toCreate = inPhase(context, 'pending').map(({ name }) => name);
  return { version: certain(context.record.current).version, toCreate, toStart: [] };
}

/** An answer about a version that is no longer current, or is being cleared away, says nothing of the containers. */
export function batchIsCurrent({ batch, record }: Context): boolean {
  return batch?.version === record.current?.version && !record.clearing;
}
