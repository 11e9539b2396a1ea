/** Which containers and execs wait for which. */
import { certain } from '../../kit/invariant.ts';
import type { Member } from '../container/context.ts';
import type { Ending } from '../container/restart.ts';
import { membersOf } from '../placement.ts';
import type { ContainerSpec, Dependency, ExecSpec } from '../spec.ts';
import type { ApplicationContext as Context } from './context.ts';

/** What keeps a pending member from being created. */
export interface Hindrance extends Dependency {
  readonly member: string;
  /** Why waiting will not help. */
  readonly never?: string;
}

const hasRun = ({ last }: Member): boolean => last !== undefined && last.kind !== 'refused';

function isMet({ condition }: Dependency, other: Member): boolean {
  const { phase, healthy, complaint, last } = other;
  if (condition === 'completed') return phase === 'staying' && last?.kind === 'exited';
  if (condition === 'healthy') return phase === 'running' && healthy === true && !complaint;
  return phase === 'running' || hasRun(other);
}

function whyNever({ condition }: Dependency, { phase, healthy, last }: Member): string | undefined {
  if (phase === 'staying') return last?.kind === 'exited' ? 'has ended' : 'has failed';
  return condition === 'healthy' && phase === 'running' && healthy === undefined
    ? 'has no health check'
    : undefined;
}

function hindrancesOf(
  { members }: Context,
  member: Member,
  spec: ExecSpec & Partial<ContainerSpec>,
): Hindrance[] {
  // Order holds for a start. A container that crashed comes back whatever the others do.
  const isHealing = hasRun(member) && !spec.schedule;
  return (spec.dependsOn ?? []).flatMap((dependency) => {
    const other = certain(members.find(({ name }) => name === dependency.name));
    const never = whyNever(dependency, other);
    const isExcused = isHealing || (dependency.optional && (never !== undefined || other.failures > 0));
    const lacksNetwork = spec.joins === other.name && other.phase !== 'running';
    return lacksNetwork || !(isExcused || isMet(dependency, other))
      ? { ...dependency, member: member.name, never }
      : [];
  });
}

/** A job that was done earlier stands for what it depends on. */
function withIndirect(
  specs: readonly ExecSpec[],
  { members }: Context,
  direct: readonly Dependency[],
): Dependency[] {
  const all = new Map(direct.map((each) => [`${each.name} ${each.condition}`, each]));
  for (const { name } of all.values()) {
    if (!members.some((each) => each.name === name && each.role === 'job' && each.phase === 'staying'))
      continue;
    for (const each of specs.find((spec) => spec.name === name)?.dependsOn ?? [])
      if (!all.has(`${each.name} ${each.condition}`)) all.set(`${each.name} ${each.condition}`, each);
  }
  return [...all.values()];
}

export function hindrances(context: Context): Hindrance[] {
  const { record, members } = context;
  const specs = record.current ? membersOf(record.current.spec) : [];
  return specs.flatMap((spec) => {
    const member =
      spec.dependsOn && members.find(({ name, phase }) => name === spec.name && phase === 'pending');
    return member
      ? hindrancesOf(context, member, {
          ...spec,
          dependsOn: withIndirect(specs, context, spec.dependsOn ?? []),
        })
      : [];
  });
}

/** The pending members that wait for no other. */
export function due(context: Context): Member[] {
  const waiting = new Set(hindrances(context).map(({ member }) => member));
  return context.members.filter(({ name, phase }) => phase === 'pending' && !waiting.has(name));
}

const AWAITED = { started: 'to start', healthy: 'to be healthy', completed: 'to complete' };

export function describeHindrance({ member, name, condition, never }: Hindrance): string {
  return `${member} waits for ${name} ${AWAITED[condition]}${never ? `, which ${never}` : ''}`;
}

/** A wait that nothing but the user can end. */
export function deadlock(context: Context): Ending | undefined {
  const found = hindrances(context).find(({ never }) => never);
  return found && { kind: 'refused', reason: describeHindrance(found), logTail: [] };
}
