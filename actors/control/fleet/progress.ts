/** How far a fleet's devices have followed a change. */
import { isMeant, isUnderWay } from '../../../machines/fleet/assignment.ts';
import type { DesiredState, FleetEntry, Rollout } from '../../../machines/fleet/records.ts';
import { crashOf, standingOf } from '../../../machines/fleet/reports.ts';
import { rolloutOf } from '../../../machines/fleet/rollouts/stages.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { type Editor, heldReason, readToEdit } from '../../fleet/desired/editor.ts';
import { applicationKey, entryOf, takeBackRejected } from '../../fleet/desired/versions.ts';
import type { DeviceStatus, FleetChange, FleetProgress } from '../../ports/fleet-control.ts';

type Change = Pick<FleetChange, 'kind' | 'name' | 'revision'>;
type Findings = { [Field in Exclude<keyof FleetProgress, 'online'>]: FleetProgress[Field][number][] };

async function judgeDevices(
  { roster }: Editor,
  entry: FleetEntry,
  key: string | undefined,
  found: Findings,
  signal?: AbortSignal,
): Promise<void> {
  const isBehind = (device: DeviceStatus): boolean => standingOf(device, entry, key).kind === 'behind';
  // A stored report does not show that a device has gone, or come back, a moment ago.
  await roster.call(
    roster
      .devices()
      .filter((device) => isBehind(device) && device.online)
      .map(({ name }) => name),
    signal,
  );
  for (const device of roster.devices()) {
    const where = `${device.name}: ${entry.name}`;
    const { kind, reason } = standingOf(device, entry, key);
    if (!device.online)
      found.offline.push(...(isMeant(entry, device) || isBehind(device) ? [device.name] : []));
    else if (kind === 'behind') found.behind.push(`${where}: ${reason}`);
    else if (kind === 'failed' || kind === 'rolled-back') found.failed.push(`${where}: ${reason}`);
    else if (kind === 'running' && reason) found.warnings.push(`${where}: ${reason}`);
    const { restarts = 0 } = device.applications.find(({ name }) => name === entry.name) ?? {};
    if (device.online && restarts > 0)
      found.restarted.push({ where, restarts, reason: crashOf(device, entry) ?? 'it was restarted' });
  }
  if (!roster.devices().some((device) => isMeant(entry, device)))
    found.warnings.push(`${entry.name}: no device is meant to run it`);
}

async function judgePipeline(
  { roster }: Editor,
  { revision }: Change,
  found: Findings,
  signal?: AbortSignal,
): Promise<void> {
  const lagging = (): DeviceStatus[] =>
    roster.devices().filter((device) => !device.enrolled && device.revision < revision);
  await roster.call(
    lagging().flatMap(({ name, online }) => (online ? name : [])),
    signal,
  );
  for (const { name, online, errors } of lagging())
    if (online) found.behind.push(`${name}: ${errors[0] ?? 'it has not read the change'}`);
    else found.offline.push(name);
}

export async function progressOf(
  editor: Editor,
  changes: readonly Change[],
  describe: (state: DesiredState, rollout: Rollout) => string,
  signal?: AbortSignal,
): Promise<FleetProgress> {
  const { roster, desired } = editor;
  if (editor.isHeld) throw new Refused(`the change is stored, but ${heldReason(desired.store.name)}`);
  const { item: state, signed } = await readToEdit(editor, signal);
  await roster.refresh(signal);
  const found: Findings = { verdicts: [], failed: [], behind: [], warnings: [], offline: [], restarted: [] };
  for (const change of changes) {
    const { kind, name, revision } = change;
    if (kind === 'Pipeline') await judgePipeline(editor, change, found, signal);
    if (kind !== 'Application') continue;
    const [entry, last] = [
      state && entryOf(state, applicationKey(name)),
      rolloutOf(state, applicationKey(name)),
    ];
    const rollout = last?.candidate.revision === revision ? last : undefined;
    if (state && rollout && isUnderWay(rollout)) found.behind.push(`${name}: ${describe(state, rollout)}`);
    else if (entry?.revision === revision) await judgeDevices(editor, entry, signed?.key, found, signal);
    else found.verdicts.push(`${name}: ${rollout?.reason ?? 'a later change took its place'}`);
  }
  if (state && found.failed.length > 0) {
    const taken = await takeBackRejected(editor, state, signal).catch((error: unknown) => {
      // This command has no key.
      if (error instanceof Refused) return [];
      throw error;
    });
    found.verdicts.push(...taken);
  }
  return {
    ...found,
    offline: [...new Set(found.offline)],
    online: roster.devices().filter(({ online }) => online).length,
  };
}
