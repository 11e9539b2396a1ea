/** Questions about an application's context, which its guards and its status ask. */
import { certain } from '../../kit/invariant.ts';
import { own } from '../../kit/own.ts';
import type { Member } from '../container/context.ts';
import type { Ending } from '../container/restart.ts';
import { membersOf, type Observation, whyNotHere } from '../placement.ts';
import { pinsKept } from '../version/carrying.ts';
import type { Pin, Release } from '../version/record.ts';
import { declaredAs, earlierRelease } from '../version/releases.ts';
import type { ApplicationContext as Context } from './context.ts';
import { deadlock } from './order.ts';

export function belongsHere({ spec, device }: Context): boolean {
  return spec !== undefined && whyNotHere(spec, device) === undefined;
}

export function shouldRun(context: Context): boolean {
  return belongsHere(context) && !context.record.stopped;
}

export function asksEngine(context: Context): boolean {
  const { record, spec, engineObserved } = context;
  // With no record, containers of an earlier life may be there to adopt.
  const mayAdopt = !record.current && belongsHere(context) && spec?.containers.length !== 0;
  return record.usesEngine || engineObserved || mayAdopt;
}

export function observationOf({ seen, record }: Context, { name }: Member): Observation | undefined {
  return seen.find(
    ({ id, member, version }) =>
      member === name && (version === record.current?.version || record.carried?.includes(id)),
  );
}

/** Workloads that must be gone before anything else is done. */
export function unwanted(context: Context): readonly Observation[] {
  const { seen, record, members } = context;
  if (!shouldRun(context) || record.clearing) return seen;
  // With no record, what runs is left in peace until there is a version to put in its place.
  if (!record.current) return [];
  const wanted = new Set(members.map((member) => observationOf(context, member)));
  return seen.filter((observed) => !wanted.has(observed));
}

/** A workload's label may stand for its own secrets, or for all of its application's. */
export function hasPresentSecrets({ wanted }: Context, { member, secrets }: Observation): boolean {
  return secrets === wanted?.secrets || secrets === (own(wanted?.memberSecrets ?? {}, member) ?? '');
}

/** A member that healed while a secret had another value carries that value under this version's label. */
export function holdsOtherSecrets(context: Context): boolean {
  const { identified, wanted, record, seen } = context;
  if (!identified || !wanted || wanted.version !== declaredAs(record.current)) return false;
  return seen.some((observed) => !hasPresentSecrets(context, observed));
}

export function inPhase({ members }: Context, ...phases: Member['phase'][]): Member[] {
  return members.filter(({ phase }) => phases.includes(phase));
}

/** Workloads whose container is to be restarted now. */
export function spent(context: Context): Observation[] {
  return inPhase(context, 'deleting').flatMap((member) => observationOf(context, member) ?? []);
}

export function toRemove(context: Context): readonly Observation[] {
  const others = unwanted(context);
  return others.length > 0 ? others : spent(context);
}

/** Those that have ended, and were not meant to or did so badly. */
export function down(context: Context): Member[] {
  return inPhase(context, 'examining', 'backingOff', 'staying').filter(
    (each) => !(each.role && endedWell(each)),
  );
}

export function isDoneJob(member: Member): boolean {
  return member.role === 'job' && member.phase === 'staying' && endedWell(member);
}

export function jobsToCome({ members }: Context): Member[] {
  return members.filter((member) => member.role === 'job' && !isDoneJob(member));
}

/** A first start is not over yet. */
export function isComingUp(context: Context): boolean {
  return [unchecked(context), inPhase(context, 'pending'), jobsToCome(context)].some(
    ({ length }) => length > 0,
  );
}

export function endedWell({ endedAs, last }: Member): boolean {
  return (endedAs ?? last?.kind) === 'exited';
}

export function unchecked(context: Context): Member[] {
  return inPhase(context, 'running').filter(({ healthy }) => healthy === false);
}

/** Every member runs and passes its check, or has done its work. */
export function allWell(context: Context): boolean {
  const well = (member: Member): boolean =>
    member.phase === 'staying'
      ? endedWell(member)
      : member.phase === 'running' &&
        member.role !== 'job' &&
        member.healthy !== false &&
        !member.complaint &&
        observationOf(context, member)?.state === 'running';
  return context.record.current !== undefined && shouldRun(context) && context.members.every(well);
}

/** An image's check may pass at once and say little, so only the manifest's spares a probation. */
export function allDeclareChecks({ record: { current } }: Context): boolean {
  return (
    current !== undefined &&
    membersOf(current.spec).every(({ healthCheck, job, schedule }) => healthCheck ?? job ?? schedule)
  );
}

export function onTrial({ record }: Context): boolean {
  return !record.proven && record.fallback !== undefined;
}

/** How the current version is failing, if that is more than a passing crash. */
export function hopeless(context: Context): Ending | undefined {
  const { members, settings } = context;
  const failing = members.find(({ phase, last, failures }) =>
    phase === 'staying'
      ? last?.kind !== 'exited'
      : (phase === 'backingOff' || phase === 'deleting') &&
        (failures >= settings.trialFailures || last?.kind === 'unhealthy'),
  );
  return failing?.last ?? deadlock(context);
}

/** The version that the user has gone back to, while that holds. */
export function chosenRelease({ wanted, record: { chosen } }: Context): Release | undefined {
  return chosen && chosen.instead === wanted?.version ? chosen.release : undefined;
}

/** The version that is to take the current one's place: the declared one, unless it was rolled back. */
export function successor(context: Context): string | undefined {
  const { wanted, record, refresh } = context;
  const chosen = chosenRelease(context)?.version;
  if (chosen !== undefined) return chosen === record.current?.version ? undefined : chosen;
  const known =
    wanted?.version === declaredAs(record.current) || wanted?.version === declaredAs(record.rejected);
  return known && !refresh ? undefined : wanted?.version;
}

/** Tells one fetch from another. */
export function fetchWanted(context: Context): string | undefined {
  const { record, refresh, proposal, imageLost } = context;
  if (!belongsHere(context) || proposal) return undefined;
  const version = successor(context) ?? (imageLost ? record.current?.version : undefined);
  return version && refresh ? `${version} ${refresh}` : version;
}

/** The version that lacks images, with the pins that it has already. */
export function toFetch(context: Context): Release {
  const { record, seen, refresh } = context;
  const [spec, version] = [certain(context.spec), successor(context)];
  if (version === undefined) return certain(record.current);
  const chosen = chosenRelease(context);
  if (chosen) return chosen;
  const kept = pinsKept(record.current, spec);
  if (refresh) {
    const stays = ({ container }: Pin): boolean =>
      refresh === 'built' && !spec.containers.some(({ name, build }) => name === container && build);
    return { version, spec, pins: kept.filter(stays) };
  }
  const adoptable = seen.filter((observed) => declaredAs(observed) === version);
  const pins = adoptable.flatMap(({ member, imageId }) => (imageId ? [{ container: member, imageId }] : []));
  return (
    earlierRelease(record, spec, version) ?? {
      version: adoptable[0]?.version ?? version,
      spec,
      pins: [...pins, ...kept],
    }
  );
}

export function stillLatest(context: Context): boolean {
  const { batch, record } = context;
  return shouldRun(context) && !record.clearing && batch?.version === record.current?.version;
}

export function newerOnItsWay(context: Context): boolean {
  return !context.identified || (successor(context) !== undefined && !context.fetchOutage);
}
