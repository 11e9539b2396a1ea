/** How an application's record changes with what is listed, declared, fetched, stored and rolled back. */

import {
  belongsHere,
  hasPresentSecrets,
  hopeless,
  isDoneJob,
  observationOf,
  unwanted,
} from '../application/conditions.ts';
import type { ApplicationContext as Context, Update } from '../application/context.ts';
import { freshMembers, jobsDone, talliesOf } from '../application/members.ts';
import type { Survey } from '../effects.ts';
import { survivors } from './carrying.ts';
import type { ApplicationRecord, PastRelease, Release } from './record.ts';
import { declaredAs, pastWithCurrent } from './releases.ts';
import type { Identity } from './version.ts';

export function amend({ record }: Context, changes: Partial<ApplicationRecord>): Update {
  return { record: { ...record, ...changes }, unsaved: true };
}

export function load(record: ApplicationRecord): Update {
  return {
    record,
    loaded: true,
    storeOutage: undefined,
    members: freshMembers(record.current, record.tallies),
  };
}

/** Takes in a listing, and notes what has been seen to go. */
export function observe(before: Context, { seen, at, engine }: Survey): Update {
  const clearing = before.record.clearing && seen.length > 0;
  const doomed = unwanted({ ...before, seen, record: { ...before.record, clearing } });
  const untidy = doomed.length > 0 || before.record.untidy;
  const usesEngine =
    seen.some(({ place }) => place === 'containers') ||
    (before.record.usesEngine && (untidy || Boolean(before.record.current?.spec.containers.length)));
  const changed =
    clearing !== before.record.clearing ||
    untidy !== before.record.untidy ||
    usesEngine !== before.record.usesEngine;
  return {
    ...(changed && amend(before, { clearing, untidy, usesEngine })),
    seen,
    seenAt: at,
    engineObserved: before.engineObserved && (before.stale || !engine),
    listingOutage: undefined,
  };
}

function ranWell(context: Context): boolean {
  return context.record.proven && !hopeless(context);
}

function fateOf(context: Context): PastRelease['outcome'] {
  if (ranWell(context)) return 'superseded';
  const isFaultless = context.members.every(
    ({ phase, last, failures }) =>
      failures === 0 && (last === undefined || (phase === 'staying' && last.kind === 'exited')),
  );
  return context.launched && isFaultless && context.record.restarts === 0 && !hopeless(context)
    ? 'unproven'
    : 'failed';
}

/** The ids of the running workloads that `release` would make just as they are. */
function carriedInto(context: Context, release: Release): string[] {
  const { record, members } = context;
  if (!record.current || record.clearing) return [];
  const sound = members
    .flatMap((member) => (member.complaint ? [] : (observationOf(context, member) ?? [])))
    .filter((observed) => observed.state === 'running' && hasPresentSecrets(context, observed));
  const kept = survivors(
    record.current,
    release,
    sound.map(({ member }) => member),
  );
  return sound.flatMap(({ member, id }) => (kept.has(member) ? id : []));
}

/** Lets go of every version of an application that was withdrawn, or is scheduled elsewhere. */
export function retireIfUnwanted(context: Context): Update {
  if (belongsHere(context)) return {};
  const { record, spec } = context;
  const forgotten = { wanted: undefined, proposal: undefined, secretOutage: undefined, imageLost: false };
  if (spec && !record.current) return forgotten;
  const none = {
    current: undefined,
    fallback: undefined,
    rejected: undefined,
    chosen: undefined,
    carried: undefined,
    proven: false,
    restarts: 0,
  };
  const stopped = spec !== undefined && record.stopped;
  const past = spec && pastWithCurrent(record, fateOf(context));
  return {
    ...forgotten,
    ...amend(context, { ...none, past, stopped, clearing: true, untidy: true }),
    members: [],
  };
}

/** Has every workload removed, so that the next run of each member is a first one. A job that is done stays so. */
export function clear(context: Context, stopped: boolean): Update {
  return {
    ...amend(context, { stopped, clearing: true }),
    members: freshMembers(context.record.current, talliesOf(context.members.filter(isDoneJob))),
    stale: true,
  };
}

/** A login is no part of a version, so the current one takes the declared logins. */
function withLogins({ record: { current }, spec }: Context, wanted: Identity): Release | undefined {
  if (!current || !spec || declaredAs(current) !== wanted.version) return current;
  const loginsOf = ({ containers }: Release['spec']): string =>
    JSON.stringify(containers.map(({ auth }) => auth));
  return loginsOf(spec) === loginsOf(current.spec) ? current : { ...current, spec };
}

export function noteIdentity(context: Context, wanted: Identity): Update {
  const { record, spec, proposal } = context;
  const known: Update = {
    wanted,
    identified: true,
    secretOutage: undefined,
    proposal: spec && proposal && declaredAs(proposal) === wanted.version ? { ...proposal, spec } : undefined,
    // A write that was held up for this answer can go ahead.
    unsaved: context.unsaved || proposal !== undefined,
  };
  const rejected = declaredAs(record.rejected) === wanted.version ? record.rejected : undefined;
  const keepsFallback = spec?.rollback || declaredAs(record.current) !== wanted.version;
  const fallback = keepsFallback ? record.fallback : undefined;
  const chosen = record.chosen?.instead === wanted.version ? record.chosen : undefined;
  const current = withLogins(context, wanted);
  const changes = { rejected, fallback, chosen, current };
  const changed = Object.entries(changes).some(
    ([key, value]) => record[key as keyof typeof changes] !== value,
  );
  const stale = context.stale || declaredAs(record.current) === wanted.version;
  return { ...known, ...(changed && amend(context, changes)), stale };
}

/** The record with `release` as its current version. */
function succeeded(context: Context, release: Release): ApplicationRecord {
  const { record } = context;
  const rejected =
    declaredAs(record.rejected) === declaredAs(release) && !context.imageLost ? undefined : record.rejected;
  if (release.version === record.current?.version)
    return { ...record, rejected, current: { ...release, at: record.current.at } };
  const lost = context.imageLost && declaredAs(release) === declaredAs(record.current);
  const good = ranWell(context) && !lost ? record.current : record.fallback;
  const isChosen = record.chosen?.release.version === release.version;
  const returning = isChosen || good?.version === release.version;
  const ranBefore = record.past?.some(({ version, proven }) => version === release.version && proven);
  return {
    ...record,
    rejected,
    current: { ...release, at: context.seenAt },
    carried: carriedInto(context, release),
    proven: returning,
    fallback: release.spec.rollback && !returning ? good : undefined,
    past: pastWithCurrent(record, isChosen ? 'rolled-back' : fateOf(context)),
    untidy: record.untidy || record.current !== undefined,
    usesEngine: record.usesEngine || release.spec.containers.length > 0,
    restarts: 0,
    tallies: ranBefore ? jobsDone(release) : [],
  };
}

/** The record to write, and the version that writing it makes current. */
export function draft(context: Context): { record: ApplicationRecord; promotes?: Release } {
  const now = { ...context, record: { ...context.record, tallies: talliesOf(context.members) } };
  const promotes = context.identified ? context.proposal : undefined;
  return { record: promotes ? succeeded(now, promotes) : now.record, promotes };
}

export function promote(context: Context, written: ApplicationRecord): Update {
  const { proposal } = context;
  if (!proposal) return {};
  const record = succeeded(context, proposal);
  const promoted = {
    record,
    proposal: undefined,
    imageLost: false,
    stale: true,
    unsaved:
      context.unsaved ||
      record.fallback?.version !== written.fallback?.version ||
      record.carried?.join() !== written.carried?.join() ||
      record.proven !== written.proven,
  };
  if (proposal.version === context.record.current?.version) return promoted;
  return { ...promoted, members: freshMembers(proposal, record.tallies), launched: false };
}

export function rollBack(context: Context): Update {
  const { current, fallback } = context.record;
  const ending = hopeless(context);
  if (!current || !fallback || !ending) return {};
  return {
    ...amend(context, {
      current: { ...fallback, at: context.seenAt },
      carried: carriedInto(context, fallback),
      proven: true,
      fallback: undefined,
      rejected: { version: current.version, ending },
      past: pastWithCurrent(context.record, 'rolled-back'),
      untidy: true,
      usesEngine: context.record.usesEngine || fallback.spec.containers.length > 0,
      restarts: 0,
    }),
    members: freshMembers(fallback, jobsDone(fallback)),
    proposal: context.proposal?.version === current.version ? undefined : context.proposal,
    imageLost: false,
    launched: false,
  };
}

/** Goes back to `release` until the declared version changes. */
export function choose(context: Context, release: Release): Update {
  const { wanted } = context;
  if (!wanted) return {};
  return {
    ...amend(context, { chosen: { release, instead: wanted.version } }),
    proposal: undefined,
    refresh: undefined,
    stale: true,
  };
}

/** Has the declared manifest get its images afresh, which ends a rollback. */
export function refresh(context: Context, which: Context['refresh']): Update {
  const ended = context.record.chosen && amend(context, { chosen: undefined });
  return { ...ended, refresh: which, proposal: undefined, stale: true };
}
