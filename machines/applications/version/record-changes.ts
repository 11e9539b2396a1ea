/** How an application's record changes with what is listed, declared, fetched, stored and rolled back. */

import { belongsHere, hopeless, unwanted } from '../application/conditions.ts';
import type { ApplicationContext as Context, Update } from '../application/context.ts';
import { freshMembers, talliesOf } from '../application/members.ts';
import type { Survey } from '../effects.ts';
import type { ApplicationRecord, Release } from './record.ts';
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
  const untidy = doomed.length > 0 || (before.record.untidy && seen.length === 0);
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

/** Lets go of every version of an application that was withdrawn, or is scheduled elsewhere. */
export function retireIfUnwanted(context: Context): Update {
  if (belongsHere(context)) return {};
  const { record, spec } = context;
  const forgotten = { wanted: undefined, proposal: undefined, secretOutage: undefined, imageLost: false };
  if (spec && !record.current) return forgotten;
  const none = { current: undefined, fallback: undefined, rejected: undefined, proven: false, restarts: 0 };
  const stopped = spec !== undefined && record.stopped;
  const past = spec && pastWithCurrent(record, ranWell(context));
  return {
    ...forgotten,
    ...amend(context, { ...none, past, stopped, clearing: true, untidy: true }),
    members: [],
  };
}

/** Has every workload removed, so that the next run of each member is a first one. */
export function clear(context: Context, stopped: boolean): Update {
  return {
    ...amend(context, { stopped, clearing: true }),
    members: freshMembers(context.record.current),
    stale: true,
  };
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
  const changed = rejected !== record.rejected || fallback !== record.fallback;
  const stale = context.stale || declaredAs(record.current) === wanted.version;
  return { ...known, ...(changed && amend(context, { rejected, fallback })), stale };
}

/** The record with `release` as its current version. */
function succeeded(context: Context, release: Release): ApplicationRecord {
  const { record } = context;
  if (release.version === record.current?.version) return { ...record, current: release };
  // The same manifest gets another version only when its images are lost.
  const lost = declaredAs(release) === declaredAs(record.current);
  const good = ranWell(context) && !lost ? record.current : record.fallback;
  const returning = good?.version === release.version;
  return {
    ...record,
    current: release,
    proven: returning,
    fallback: release.spec.rollback && !returning ? good : undefined,
    past: pastWithCurrent(record, ranWell(context)),
    untidy: record.untidy || record.current !== undefined,
    usesEngine: record.usesEngine || release.spec.containers.length > 0,
    restarts: 0,
    tallies: [],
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
      record.proven !== written.proven,
  };
  if (proposal.version === context.record.current?.version) return promoted;
  return { ...promoted, members: freshMembers(proposal), launched: false };
}

export function rollBack(context: Context): Update {
  const { current, fallback } = context.record;
  const ending = hopeless(context);
  if (!current || !fallback || !ending) return {};
  return {
    ...amend(context, {
      current: fallback,
      proven: true,
      fallback: undefined,
      rejected: { version: current.version, ending },
      past: pastWithCurrent(context.record, false),
      untidy: true,
      usesEngine: context.record.usesEngine || fallback.spec.containers.length > 0,
      restarts: 0,
    }),
    members: freshMembers(fallback),
    proposal: context.proposal?.version === current.version ? undefined : context.proposal,
    imageLost: false,
    launched: false,
  };
}
