import { Gauge, Registry } from 'prom-client';
import type { FleetStatus } from '../../actors/ports/fleet-control.ts';
import { APPLICATION_STATES } from './states.ts';

const STATES = [...APPLICATION_STATES, 'absent'];
const ROLLOUT_STATES = ['active', 'paused', 'completed', 'failed', 'aborted', 'superseded'];

/** A hub's series. No label is a device's name or its word, so neither a large fleet nor one device adds any. */
export function fleetSeries({ fleet, revision, declared, devices, rollouts }: FleetStatus): Promise<string> {
  const registry = new Registry();
  registry.setDefaultLabels({ fleet });
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `troupe_fleet_${name}`, help, labelNames, registers: [registry] });
  const online = devices.filter((device) => device.online);
  gauge('revision', 'Of the desired state').set(revision);
  const counted = gauge('devices', 'Devices that are known', 'state');
  counted.set({ state: 'online' }, online.length);
  counted.set({ state: 'offline' }, devices.length - online.length);
  gauge('device_errors', 'Online devices that report an error').set(
    online.filter(({ errors }) => errors.length > 0).length,
  );

  const copies = gauge(
    'application_devices',
    'Online devices on which it is in this state',
    'application',
    'state',
  );
  const names = [...declared.filter(({ kind }) => kind === 'Application'), ...rollouts].map(
    ({ name }) => name,
  );
  for (const application of new Set(names)) {
    const states = online.map(
      ({ applications }) => applications.find(({ name }) => name === application)?.state,
    );
    for (const state of STATES)
      copies.set({ application, state }, states.filter((each) => each === state).length);
  }
  const rolloutState = gauge('rollout_state', '1 for the state of its last rollout', 'application', 'state');
  const rolloutDevices = gauge(
    'rollout_devices',
    'Devices of a rollout that is under way',
    'application',
    'stage',
  );
  for (const { name: application, state: current, passed, trying } of rollouts) {
    for (const state of ROLLOUT_STATES) rolloutState.set({ application, state }, Number(state === current));
    rolloutDevices.set({ application, stage: 'passed' }, passed.length);
    rolloutDevices.set({ application, stage: 'trying' }, trying.length);
  }
  return registry.metrics();
}
