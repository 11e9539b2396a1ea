import { isMeant, isUnderWay } from '../../../machines/fleet/assignment.ts';
import type { DesiredState, Rollout } from '../../../machines/fleet/records.ts';
import { crashOf, stampOf, standingOf } from '../../../machines/fleet/reports.ts';
import { NO_VIEW, type StageView, someOf } from '../../../machines/fleet/rollouts/decide.ts';
import type { RolloutId, StageLook, StageWrite } from '../../../machines/fleet/rollouts/rollout.machine.ts';
import {
  amended,
  canaryLabels,
  hasLabels,
  rolloutOf,
  stageSize,
} from '../../../machines/fleet/rollouts/stages.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import type { DeviceStatus } from '../../ports/fleet-control.ts';
import { change } from '../desired/editor.ts';
import { entryOf, withStep } from '../desired/versions.ts';
import type { Roster } from '../devices/roster.ts';
import type { Hub } from './hub.ts';

const LEAST_ASKED = 8;

function find(state: DesiredState | undefined, { key, stamp }: RolloutId): Rollout | undefined {
  const rollout = rolloutOf(state, key);
  return rollout && isUnderWay(rollout) && stampOf(rollout.candidate) === stamp ? rollout : undefined;
}

/** The devices on which the version would run, or the one before it would end. */
export function concernedBy(
  state: DesiredState,
  { candidate }: Rollout,
  devices: readonly DeviceStatus[],
): DeviceStatus[] {
  const settled = entryOf(state, candidate.key);
  return devices.filter((device) => isMeant(candidate, device) || isMeant(settled, device));
}

/** Asks until so many have answered. */
async function answering(
  roster: Roster,
  devices: readonly DeviceStatus[],
  wanted: number,
  signal: AbortSignal,
): Promise<string[]> {
  const left = devices.map(({ name }) => name);
  const found: string[] = [];
  while (found.length < wanted && left.length > 0) {
    const asked = left.splice(0, Math.max(LEAST_ASKED, wanted - found.length));
    await roster.call(asked, signal);
    found.push(...asked.filter((name) => roster.device(name)?.online));
  }
  return found.slice(0, wanted);
}

async function nextStage(
  { roster }: Hub,
  state: DesiredState,
  rollout: Rollout,
  takesAny: boolean,
  signal: AbortSignal,
): Promise<Partial<StageView>> {
  const all = roster.devices();
  const concerned = concernedBy(state, rollout, all);
  const passed = new Set(rollout.passed);
  const left = concerned
    .filter(({ name }) => !passed.has(name))
    .sort((a, b) => Number(b.online) - Number(a.online));
  const runners = left.filter((device) => isMeant(rollout.candidate, device));
  const isUnproven = rollout.stages === 0 && (runners.length > 0 || all.length === 0);
  // The application ends nowhere before its successor has run somewhere.
  const eligible = isUnproven
    ? runners
    : [...runners, ...left.filter((device) => !isMeant(rollout.candidate, device))];
  const labels = canaryLabels(rollout);
  const canaries = labels ? eligible.filter((device) => hasLabels(device, labels)) : [];
  let next = await answering(roster, canaries, canaries.length, signal);
  if (next.length === 0 && (canaries.length === 0 || takesAny))
    next = await answering(roster, eligible, stageSize(rollout, concerned.length), signal);
  return { next, missing: left.length - next.length, isUnproven };
}

async function presentStage(
  { roster }: Hub,
  { candidate, trying }: Rollout,
  key: string | undefined,
  asksAll: boolean,
  signal: AbortSignal,
): Promise<Partial<StageView>> {
  const standing = (name: string): ReturnType<typeof standingOf> | undefined => {
    const device = roster.device(name);
    return device?.online ? standingOf(device, candidate, key) : undefined;
  };
  await roster.call(
    asksAll ? trying : trying.filter((name) => (standing(name)?.kind ?? 'behind') === 'behind'),
    signal,
  );
  const standings = trying.map((name) => ({ name, ...standing(name) }));
  const behind = standings.find(({ kind }) => kind === 'behind');
  return {
    trying: trying.length,
    running: standings.filter(({ kind }) => kind === 'running').length,
    behind: behind && `${behind.name}: ${behind.reason}`,
    silent: standings.filter(({ kind }) => kind === undefined).map(({ name }) => name),
  };
}

/** Also on a device of an earlier stage. */
function failureOf(
  { roster }: Hub,
  { candidate, passed, trying }: Rollout,
  key: string | undefined,
): string | undefined {
  for (const name of [...trying, ...passed]) {
    const device = roster.device(name);
    if (device === undefined) continue;
    const { kind, reason } = standingOf(device, candidate, key);
    const failure = kind === 'failed' || kind === 'rolled-back' ? reason : crashOf(device, candidate);
    if (failure !== undefined) return `${name}: ${failure}`;
  }
  return undefined;
}

export async function lookAtStage(hub: Hub, look: StageLook, signal: AbortSignal): Promise<StageView> {
  const { item: state, signed } = await hub.desired.read(signal);
  const rollout = find(state, look);
  if (!state || !rollout) return { ...NO_VIEW, state: 'over' };
  await hub.roster.refresh(signal);
  const isPaused = rollout.state === 'paused';
  const began = hub.environment.now();
  const stage = isPaused
    ? {}
    : await (rollout.trying.length > 0
        ? presentStage(hub, rollout, signed?.key, look.asksAll, signal)
        : nextStage(hub, state, rollout, look.takesAny, signal));
  const { step, lost } = rollout;
  return {
    ...NO_VIEW,
    ...stage,
    step,
    lost,
    waitedMs: Math.max(0, Math.min(hub.times.answerMs, hub.environment.now() - began)),
    state: isPaused ? 'paused' : 'active',
    failure: failureOf(hub, rollout, signed?.key),
  };
}

function noticeOf({ candidate: { name, revision } }: Rollout, { amendment }: StageWrite): Notice | undefined {
  const about = (type: string, level: Notice['level'], what: string): Notice => ({
    type: `rollout.${type}`,
    level,
    application: name,
    message: `revision ${revision} of ${name} ${what}`,
  });
  if (amendment.type === 'admit') return about('stage', 'info', `goes to ${someOf(amendment.devices)}`);
  if (amendment.type === 'drop')
    return about('silent', 'warn', `goes on without ${someOf(amendment.devices)}, which fell silent`);
  if (amendment.type === 'revert')
    return about('failed', 'error', `has failed, and is taken back: ${amendment.reason}`);
  return amendment.type === 'settle'
    ? about('completed', 'info', 'is now what the whole fleet wants')
    : undefined;
}

export async function amendRollout(hub: Hub, write: StageWrite, signal: AbortSignal): Promise<void> {
  const { answer: notice } = await change(hub, signal, async (state, drafting) => {
    const rollout = find(state, write);
    if (rollout?.step !== write.step) return { answer: undefined };
    return {
      next: await withStep(drafting, state, amended(rollout, write.amendment)),
      answer: noticeOf(rollout, write),
    };
  });
  if (notice) hub.environment.report(notice);
}
