/** Questions about an application's context, which its guards and its status ask. */
import type { Member } from '../container/context.ts';
import type { Ending } from '../container/restart.ts';
import { membersOf, type Observation, whyNotHere } from '../placement.ts';
import type { Release } from '../version/record.ts';
import { declaredAs, earlierRelease } from '../version/releases.ts';
import type { ApplicationContext as Context } from './context.ts';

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
  return seen.find(({ member, version }) => member === name && version === record.current?.version);
}

/** Workloads that must be gone before anything else is done. */
export function unwanted(context: Context): readonly Observation[] {
  const { seen, record, members } = context;
  if (!shouldRun(context) || record.clearing) return seen;
  // With no record, what runs is left in peace until there is a version to put in its place.
  if (!record.current) return [];
  return seen.filter((observed) => !members.some((member) => observationOf(context, member) === observed));
}

/** A member that healed while a secret had another value carries that value under this version's label. */
export function holdsOtherSecrets({ identified, wanted, record, seen }: Context): boolean {
  if (!identified || !wanted || wanted.version !== declaredAs(record.current)) return false;
  return seen.some(({ secrets }) => secrets !== wanted.secrets);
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

export function down(context: Context): Member[] {
  return inPhase(context, 'examining', 'backingOff', 'staying');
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
        member.healthy !== false &&
        !member.complaint &&
        observationOf(context, member)?.state === 'running';
  return context.record.current !== undefined && shouldRun(context) && context.members.every(well);
}

/** An image's check may pass at once and say little, so only the manifest's spares a probation. */
export function allDeclareChecks({ record: { current } }: Context): boolean {
  return current !== undefined && membersOf(current.spec).every(({ healthCheck }) => healthCheck);
}

export function onTrial({ record }: Context): boolean {
  return !record.proven && record.fallback !== undefined;
}

/** How the current version is failing, if that is more than a passing crash. */
export function hopeless({ members, settings }: Context): Ending | undefined {
  return members.find(({ phase, last, failures }) =>
    phase === 'staying'
      ? last?.kind !== 'exited'
      : (phase === 'backingOff' || phase === 'deleting') &&
        (failures >= settings.trialFailures || last?.kind === 'unhealthy'),
  )?.last;
}

/** The declared version, if it is neither the current one nor one that was rolled back. */
export function successor({ wanted, record }: Context): string | undefined {
  const known =
    wanted?.version === declaredAs(record.current) || wanted?.version === declaredAs(record.rejected);
  return known ? undefined : wanted?.version;
}

/** The version that lacks images, with the pins that it has already. */
export function toFetch(context: Context): Release | undefined {
  const { spec, record, seen, proposal } = context;
  if (!spec || !belongsHere(context) || proposal) return undefined;
  const version = successor(context);
  if (version === undefined) return context.imageLost ? record.current : undefined;
  const adoptable = seen.filter((observed) => declaredAs(observed) === version);
  const pins = adoptable.flatMap(({ member, imageId }) => (imageId ? [{ container: member, imageId }] : []));
  return earlierRelease(record, spec, version) ?? { version: adoptable[0]?.version ?? version, spec, pins };
}

export function stillLatest(context: Context): boolean {
  const { batch, record } = context;
  return shouldRun(context) && !record.clearing && batch?.version === record.current?.version;
}

export function newerOnItsWay(context: Context): boolean {
  return !context.identified || (successor(context) !== undefined && !context.fetchOutage);
}
