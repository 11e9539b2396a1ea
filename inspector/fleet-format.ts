/** What the fleet's page is told. */
import type { DeviceStatus, FleetStatus } from '../actors/ports/fleet-control.ts';
import type { FleetTrouble } from '../actors/ports/fleet-troubles.ts';
import type { Excerpt } from './format.ts';

export interface FleetSummary extends Pick<FleetStatus, 'fleet' | 'revision' | 'rollouts'> {
  readonly online: number;
  readonly known: number;
  readonly troubleCount: number;
  readonly troubles: readonly FleetTrouble[];
  /** Each with the online devices that run each revision of it. */
  readonly applications: readonly {
    readonly name: string;
    readonly revision?: number | undefined;
    readonly running: readonly (readonly [revision: number, devices: number])[];
  }[];
  readonly devices: Excerpt<DeviceStatus>;
}
