import { checked } from '../../machines/fleet/records.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { applyToFleet, deleteFromFleet, type Editor } from '../fleet/changes.ts';
import type { DeviceStatus, FleetControl, FleetStatus } from '../ports/fleet.ts';

const MISSED_REPORTS = 3;

const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

async function statusOf({ desired, environment }: Editor, signal?: AbortSignal): Promise<FleetStatus> {
  const { item } = await desired.read(signal);
  const devices = new Map<string, DeviceStatus>();
  for await (const { item: record, storedAt } of desired.store.devices.all(signal)) {
    checked(record, `The report of the device ${record.name}`);
    const { format: _, heartbeatMs, ...device } = record;
    const online = environment.now() - Date.parse(storedAt) < MISSED_REPORTS * heartbeatMs;
    devices.set(device.name, { ...device, lastSeen: storedAt, online });
  }
  return {
    fleet: desired.store.name,
    revision: item?.revision ?? 0,
    declared: (item?.entries ?? [])
      .map(({ kind, name, revision, stopped }) => ({ kind, name, revision, ...(stopped && { stopped }) }))
      .toSorted(byName),
    devices: [...devices.values()].toSorted(byName),
  };
}

/** Without an editor it is the control of an agent that belongs to no fleet. */
export function fleetControl(editor?: Editor): FleetControl {
  function of(fleet: string): Editor {
    const own = editor?.desired.store.name;
    if (editor !== undefined && own === fleet) return editor;
    const place = own === undefined ? 'no fleet' : `the fleet ${own}`;
    throw new Refused(`this agent belongs to ${place}; add --nats URL to reach ${fleet} without an agent`);
  }
  return {
    fleetApply: async ({ fleet, files, ...options }, signal) =>
      applyToFleet(of(fleet), files, options, signal),
    fleetDelete: async ({ fleet, name, purge = false }, signal) =>
      deleteFromFleet(of(fleet), name, purge, signal),
    fleetStatus: async ({ fleet }, signal) => statusOf(of(fleet), signal),
  };
}
