import { isUnderWay } from '../../../machines/fleet/assignment.ts';
import type { DesiredState, Rollout } from '../../../machines/fleet/records.ts';
import { PAUSED, someOf } from '../../../machines/fleet/rollouts/decide.ts';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { byName } from '../../../machines/kit/sorting.ts';
import { applyToFleet } from '../../fleet/desired/apply.ts';
import { type Editor, heldReason, readToEdit, signerOf } from '../../fleet/desired/editor.ts';
import { deleteFromFleet } from '../../fleet/desired/operations.ts';
import { exportFleet, importFleet } from '../../fleet/desired/transfer.ts';
import { fleetHistory, rollBackFleet, steerRollout } from '../../fleet/desired/versions.ts';
import { concernedBy } from '../../fleet/hub/rollout.effects.ts';
import { sign } from '../../fleet/signatures.ts';
import type { DeviceChannel } from '../../ports/fleet.ts';
import type { FleetControl, FleetStatus, RemoteTarget, RolloutStatus } from '../../ports/fleet-control.ts';
import { progressOf } from './progress.ts';

/** What a hub adds. */
interface Driver {
  readonly prepare?: () => Promise<void>;
  readonly doingOf?: (rollout: Rollout) => string | undefined;
}

function rolloutStatus(
  { roster }: Editor,
  { doingOf }: Driver,
  state: DesiredState,
  rollout: Rollout,
): RolloutStatus {
  const { candidate, stages, passed, trying } = rollout;
  const stored = trying.length > 0 ? `tries it on ${someOf(trying)}` : 'waits for the hub to choose a stage';
  const doing = rollout.state === 'paused' ? PAUSED : (doingOf?.(rollout) ?? stored);
  return {
    name: candidate.name,
    revision: candidate.revision,
    state: rollout.state,
    stages,
    passed,
    trying,
    devices: concernedBy(state, rollout, roster.devices()).length,
    reason: isUnderWay(rollout) ? doing : (rollout.reason ?? ''),
  };
}

async function statusOf(editor: Editor, driver: Driver, signal?: AbortSignal): Promise<FleetStatus> {
  const { item: state, signed } = await readToEdit(editor, signal);
  await editor.roster.refresh(signal);
  return {
    fleet: editor.desired.store.name,
    revision: state?.revision ?? 0,
    key: signed?.key,
    held: editor.isHeld ? heldReason(editor.desired.store.name) : undefined,
    declared: (state?.entries ?? [])
      .map(({ kind, name, revision, stopped }) => ({ kind, name, revision, ...(stopped && { stopped }) }))
      .toSorted(byName),
    rollouts:
      state?.rollouts.map((rollout) => rolloutStatus(editor, driver, state, rollout)).toSorted(byName) ?? [],
    devices: editor.roster.devices(),
  };
}

function editorOf(editor: Editor | undefined, fleet: string): Editor {
  const own = editor?.desired.store.name;
  if (editor !== undefined && own === fleet) return editor;
  const place = own === undefined ? 'operates no fleet' : `belongs to the fleet ${own}`;
  throw new Refused(
    `this agent ${place}. The hub of ${fleet} runs as "troupe fleet serve ${fleet}": name its folder with --state-dir, or add --nats URL to reach it without an agent`,
  );
}

/** Without an editor it is the control of an agent that operates no fleet. */
export function fleetControl(given?: Editor, driver: Driver = {}): FleetControl {
  function call<Request extends { fleet: string }, Result>(
    answer: (editor: Editor, request: Request, signal?: AbortSignal) => Promise<Result>,
  ) {
    return async (request: Request, signal?: AbortSignal): Promise<Result> => {
      const editor = editorOf(given, request.fleet);
      await driver.prepare?.();
      return answer(editor, request, signal);
    };
  }
  return {
    fleetApply: call((editor, { files, ...options }, signal) => applyToFleet(editor, files, options, signal)),
    fleetDelete: call((editor, { name, purge = false }, signal) =>
      deleteFromFleet(editor, name, purge, signal),
    ),
    fleetStatus: call((editor, _, signal) => statusOf(editor, driver, signal)),
    fleetProgress: call((editor, { changes }, signal) => {
      const describe = (state: DesiredState, rollout: Rollout): string => {
        const { passed, devices, reason } = rolloutStatus(editor, driver, state, rollout);
        return `${passed.length} of ${devices} devices have passed; ${reason}`;
      };
      return progressOf(editor, changes, describe, signal);
    }),
    fleetHistory: call((editor, { name }, signal) => fleetHistory(editor, name, signal)),
    fleetRollback: call((editor, { name, to }, signal) => rollBackFleet(editor, name, to, signal)),
    fleetRollout: call((editor, { name, verb }, signal) => steerRollout(editor, name, verb, signal)),
    fleetExport: call((editor, _, signal) => exportFleet(editor, signal)),
    fleetImport: call((editor, { state, force = false }, signal) =>
      importFleet(editor, state, force, signal),
    ),
  };
}

/** The way to one device, for whoever has the fleet's key. */
export async function channelTo(
  given: Editor | undefined,
  { fleet, device }: RemoteTarget,
  signal?: AbortSignal,
): Promise<DeviceChannel> {
  const editor = editorOf(given, fleet);
  const { roster } = editor;
  const { signed } = await readToEdit(editor, signal);
  await roster.refresh(signal);
  const found = roster.device(device);
  if (found === undefined)
    throw new NotFound(`the fleet has no device "${device}"; "troupe status --fleet ${fleet}" lists them`);
  if (found.enrolled && editor.role !== 'hub')
    throw new Refused(`${device} is enrolled, so only the hub reaches it: name that with --state-dir`);
  if (signed === undefined)
    throw new Refused(`the fleet has no key yet; the first "troupe apply --fleet ${fleet}" makes it`);
  const signer = await signerOf(editor, signed.key);
  return {
    ask: (request, withinMs, until) => roster.lineTo(device).ask(device, request, withinMs, until),
    revision: async (until) => (await editor.desired.read(until)).item?.revision ?? 0,
    sign: (body) => sign(signer, 'request', body),
  };
}
