/** How an application's members change with what is seen and done. */

import {
  absent,
  casualty,
  imageCheckOf,
  observationOf,
  specOf,
  unaccounted,
  unwanted,
} from '../application/conditions.ts';
import type { ApplicationContext as Context, Member, Update } from '../application/context.ts';
import type { Findings, Survey } from '../effects.ts';
import { membersOf, type Place } from '../placement.ts';
import type { Release, Tally } from '../version/record.ts';
import { resumeInterrupted } from './interruptions.ts';
import { type Ending, judge } from './restart.ts';

export function freshMembers(release: Release | undefined, tallies: readonly Tally[] = []): Member[] {
  return (release ? membersOf(release.spec) : []).map(({ name }) => {
    const { retries = 0, ended } = tallies.find((tally) => tally.name === name) ?? {};
    return { name, phase: ended ? 'ended' : 'absent', failures: 0, retries, last: ended };
  });
}

export function talliesOf(members: readonly Member[]): Tally[] {
  return members.map(({ name, retries, phase, last }) => ({
    name,
    retries,
    ended: phase === 'ended' ? last : undefined,
  }));
}

function change({ members }: Context, which: (member: Member) => boolean, to: Partial<Member>): Update {
  return { members: members.map((member) => (which(member) ? { ...member, ...to } : member)) };
}

/** Takes in a listing: adopts what runs, and notes what has been seen to go. */
export function observe(earlier: Context, { seen, at, engine }: Survey): Update {
  const before = { ...earlier, ...resumeInterrupted({ ...earlier, seen }) };
  const clearing = before.record.clearing && seen.length > 0;
  const context = { ...before, seen, record: { ...before.record, clearing } };
  const doomed = unwanted(context);
  let { restarts } = before.record;

  const members = before.members.map((member): Member => {
    const observed = observationOf(context, member);
    if (member.phase === 'due' && !observed) {
      if (member.id !== undefined || member.last) restarts += 1;
      const { name, failures, retries, last } = member;
      return { name, phase: 'absent', failures, retries, last };
    }
    if (!observed || doomed.includes(observed)) return member;
    const ran = observed.state === 'running' || observed.state === 'exited';
    if (member.phase === 'absent' && ran) return { ...member, phase: 'started', id: observed.id, since: at };
    return member.phase === 'started' ? { ...member, id: observed.id, since: member.since ?? at } : member;
  });

  const untidy = doomed.length > 0 || (before.record.untidy && seen.length === 0);
  const usesEngine =
    seen.some(({ place }) => place === 'containers') ||
    (before.record.usesEngine && (untidy || Boolean(before.record.current?.spec.containers.length)));
  const record = { ...context.record, restarts, untidy, usesEngine };
  const changed = (['clearing', 'restarts', 'untidy', 'usesEngine'] as const).some(
    (key) => record[key] !== before.record[key],
  );
  return {
    seen,
    seenAt: at,
    members,
    record,
    unsaved: before.unsaved || changed,
    launched: before.launched || members.some(({ phase }) => phase === 'started'),
    engineObserved: before.engineObserved && (before.stale || !engine),
    listingOutage: undefined,
  };
}

/** Words the end of the casualty's run. `findings` is missing when the runtime would not say more. */
export function endingOf(context: Context, findings?: Findings): Ending | undefined {
  const fallen = casualty(context);
  if (!fallen) return undefined;
  const { member } = fallen;
  const { outOfMemory, exitCode = observationOf(context, member)?.exitCode, reason } = findings ?? {};
  const kind = fallen.kind === 'crashed' && outOfMemory ? 'out-of-memory' : fallen.kind;
  const words = {
    exited: 'exited with code 0',
    crashed: `${exitCode === undefined ? 'ended' : `exited with code ${exitCode}`}${reason ? `: ${reason}` : ''}`,
    'out-of-memory': 'ran out of memory',
    vanished: 'was removed from outside',
    unhealthy: `failed its ${imageCheckOf(context, member.name) ? "image's " : ''}health check: ${member.complaint?.reason}`,
    refused: `could not start: ${member.complaint?.reason}`,
  }[kind];
  const hasCode = kind === 'exited' || kind === 'crashed' || kind === 'out-of-memory';
  return {
    kind,
    reason: `${member.name} ${words}`,
    exitCode: hasCode ? exitCode : undefined,
    logTail: findings?.logTail ?? [],
    ...(observationOf(context, member)?.stoppedFromOutside && { stoppedFromOutside: true }),
  };
}

export function applyRestartPolicy(context: Context, findings?: Findings): Update {
  const member = casualty(context)?.member;
  const policy = member && specOf(context, member.name)?.restartPolicy;
  const last = endingOf(context, findings);
  if (!member || !policy || !last) return {};
  const watchedMs = member.since === undefined ? 0 : (context.seenAt ?? 0) - member.since;
  // A run that never passed its check was not stable, however long it took to fail.
  const neverHealthy = last.kind === 'unhealthy' && member.healthy === undefined;
  const ranMs = neverHealthy ? 0 : (findings?.ranMs ?? watchedMs);
  const verdict = judge(
    policy,
    member,
    { kind: last.kind, ranMs, luck: findings?.luck ?? 0 },
    context.settings,
  );
  const waitMs = verdict.stay ? undefined : verdict.waitMs;
  const phase = verdict.stay ? 'ended' : waitMs === 0 ? 'due' : 'waiting';
  const { failures, retries } = verdict;
  return {
    ...change(context, (other) => other === member, { phase, failures, retries, last, waitMs }),
    unsaved: true,
  };
}

export function endBackoff(context: Context, name: string): Update {
  return change(context, (member) => member.name === name && member.phase === 'waiting', { phase: 'due' });
}

export function condemnUnaccounted(context: Context): Update {
  const strays = unaccounted(context);
  return change(context, (member) => strays.includes(member), { phase: 'due' });
}

/** Gives members that are down a new start, whatever their policy and backoff say. */
export function revive(context: Context, which: (member: Member) => boolean = () => true): Update {
  const isDown = (member: Member): boolean => ['waiting', 'ended'].includes(member.phase) && which(member);
  if (!context.members.some(isDown)) return {};
  return {
    ...change(context, isDown, { phase: 'due', failures: 0, retries: 0 }),
    unsaved: true,
    stale: true,
  };
}

export function reviveRefused(context: Context): Update {
  return revive(context, ({ last }) => last?.kind === 'refused');
}

export function noteHealth(context: Context, id: string, problem?: string): Update {
  const members = context.members.map((member): Member => {
    if (member.id !== id || member.phase !== 'started') return member;
    return problem === undefined
      ? { ...member, healthy: true, complaint: undefined }
      : { ...member, complaint: { kind: 'unhealthy', reason: problem } };
  });
  return { members, stale: true };
}

export function openBatch(context: Context): Update {
  const version = context.record.current?.version ?? '';
  return { batch: { version, toCreate: absent(context).map(({ name }) => name), toStart: [] } };
}

export function noteCreated(
  { batch }: Context,
  made: { readonly id: string; readonly place: Place },
): Update {
  const [member, ...toCreate] = batch?.toCreate ?? [];
  if (!batch || member === undefined) return {};
  return { batch: { ...batch, toCreate, toStart: [...batch.toStart, { member, ...made }] } };
}

/** An answer about a version that is no longer current, or is being cleared away, says nothing of the members. */
function noteRun(context: Context, name: string | undefined, run: Partial<Member>): Update {
  const { batch, record } = context;
  if (batch?.version !== record.current?.version || record.clearing) return {};
  return change(context, (member) => member.name === name, { phase: 'started', ...run });
}

export function noteCreateRefused(context: Context, reason: string): Update {
  const { batch } = context;
  return {
    ...noteRun(context, batch?.toCreate[0], { complaint: { kind: 'refused', reason } }),
    batch: batch && { ...batch, toCreate: batch.toCreate.slice(1) },
  };
}

export function noteStart(context: Context, refusal?: string): Update {
  const { batch } = context;
  const [first, ...toStart] = batch?.toStart ?? [];
  const complaint = refusal === undefined ? undefined : { kind: 'refused' as const, reason: refusal };
  return {
    ...noteRun(context, first?.member, { id: first?.id, complaint }),
    batch: batch && { ...batch, toStart },
    launched: context.launched || batch?.version === context.record.current?.version,
    outage: undefined,
  };
}
