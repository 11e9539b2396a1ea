import type { BranchName } from '../../machines/agent/agent.machine.ts';
import type { Branch } from '../ports/branch.ts';
import type { DeviceGuard, LineRequest } from '../ports/fleet.ts';
import type { FleetControl, HubControl } from '../ports/fleet-control.ts';
import type { Source } from '../ports/source.ts';
import type { DeviceControls } from './devices/presence.ts';

export type RemoteCommands = (guard: DeviceGuard) => (request: LineRequest) => Promise<unknown>;

/** What an agent's place in a fleet adds to it: as one that shares its tasks, as an enrolled device, or as the hub. */
export interface FleetPlace {
  /** The fleet whose hub it is. */
  readonly hubOf?: string;
  /** To be one of the agent's sources. */
  readonly source?: Source;
  readonly control?: FleetControl & Partial<HubControl>;
  /** Given where every pipeline is the fleet's. */
  readonly objectionToPurging?: (pipeline: string) => string;
  branches(device: DeviceControls, stopped: AbortSignal): Partial<Record<BranchName, Branch<void>>>;
}
