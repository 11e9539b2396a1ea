/** What users may ask of a whole fleet. */
import type { DesiredState, FleetEntry, Rollout } from '../../machines/fleet/records.ts';
import type { DeviceRecord } from '../../machines/fleet/reports.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Applied, ApplyOptions, Declared } from './desired.ts';
import type { Invitation } from './fleet-keys.ts';
import type { ManifestFile } from './manifests.ts';
import type { Secret, SecretType } from './state.ts';

export interface DeviceStatus extends Omit<DeviceRecord, 'format' | 'heartbeatMs' | 'twinAt' | 'access'> {
  /** Absent for one that is enrolled, and has never reported. */
  readonly lastSeen?: string;
  /** False once it has missed three reports, or did not answer when it was last asked. */
  readonly online: boolean;
  readonly enrolled?: true;
}

export interface RolloutStatus extends Pick<Rollout, 'state' | 'stages' | 'passed' | 'trying'> {
  readonly name: string;
  readonly revision: number;
  /** The devices that the change concerns. */
  readonly devices: number;
  /** What it waits for, or why it ended. */
  readonly reason: string;
}

export interface FleetStatus {
  readonly fleet: string;
  readonly revision: number;
  /** The public key that signed the desired state. */
  readonly key?: string | undefined;
  /** Why the hub gives its devices nothing. */
  readonly held?: string | undefined;
  readonly declared: readonly Pick<FleetEntry, 'kind' | 'name' | 'revision' | 'stopped'>[];
  /** The last of each application that has had one. */
  readonly rollouts: readonly RolloutStatus[];
  readonly devices: readonly DeviceStatus[];
}

export type FleetChange = Applied['changes'][number] & {
  /** In which it last changed. */
  readonly revision: number;
  /** It goes out in stages. */
  readonly staged?: true;
  /** The devices on which an application would begin to run, and cease to. */
  readonly starts?: readonly string[];
  readonly stops?: readonly string[];
};

export interface FleetApplied extends Applied {
  readonly changes: readonly FleetChange[];
  readonly revision: number;
}

/** How far the devices have followed some changes. Each text begins with the device or application that it is about. */
export interface FleetProgress {
  /** Why waiting longer is of no use. */
  readonly verdicts: readonly string[];
  readonly failed: readonly string[];
  readonly behind: readonly string[];
  readonly warnings: readonly string[];
  /** The devices that are concerned and do not answer. */
  readonly offline: readonly string[];
  /** Of all devices. */
  readonly online: number;
  readonly restarted: readonly {
    readonly where: string;
    readonly restarts: number;
    readonly reason: string;
  }[];
}

export interface FleetVersion {
  /** The same for equal manifests. */
  readonly version: string;
  readonly revision: number;
  readonly images: readonly string[];
  readonly at?: string | undefined;
  readonly outcome: 'current' | 'rolling-out' | 'superseded' | 'failed' | 'aborted' | 'rolled-back';
  readonly reason?: string | undefined;
}

/** A desired state with the files that it names. */
export interface FleetExport extends Pick<DesiredState, 'fleet' | 'revision' | 'entries'> {
  readonly format: number;
  readonly files: Readonly<Record<string, string>>;
}

export interface RemoteTarget {
  readonly fleet: string;
  readonly device: string;
}

type Call<Request, Result> = (
  request: { readonly fleet: string } & Request,
  signal?: AbortSignal,
) => Promise<Result>;
type Name = { readonly name: string };

/** A change resolves once it is stored. Each device follows when it hears of it. */
export interface FleetControl {
  readonly fleetApply: Call<ApplyOptions & { readonly files: readonly ManifestFile[] }, FleetApplied>;
  readonly fleetDelete: Call<Name & { readonly purge?: boolean }, { deleted: Declared[]; purged: boolean }>;
  readonly fleetStatus: Call<object, FleetStatus>;
  /** Also takes back a version that every device has rolled back, if it has the key. */
  readonly fleetProgress: Call<
    { readonly changes: readonly Pick<FleetChange, 'kind' | 'name' | 'revision'>[] },
    FleetProgress
  >;
  /** Oldest first. */
  readonly fleetHistory: Call<Name, FleetVersion[]>;
  /** Without stages. `to` is a revision, or the start of a version. */
  readonly fleetRollback: Call<Name & { readonly to?: string }, Pick<FleetVersion, 'version' | 'revision'>>;
  readonly fleetRollout: Call<Name & { readonly verb: 'pause' | 'resume' | 'abort' }, void>;
  readonly fleetExport: Call<object, FleetExport>;
  /** Makes this the desired state, whatever NATS holds. Only with `force` does it replace what another key has signed. */
  readonly fleetImport: Call<
    { readonly state?: FleetExport; readonly force?: boolean },
    { revision: number; key: string }
  >;
}

/** What only a fleet's hub does. */
export interface HubControl {
  /** Without labels, the device has those of its first report. */
  readonly fleetEnrol: Call<
    { readonly device: string; readonly labels?: Labels; readonly addresses?: readonly string[] },
    Invitation
  >;
  readonly fleetLabel: Call<{ readonly device: string; readonly labels: Labels }, void>;
  /** Resolves once NATS has shut it out, with the names of the secrets that it may know. */
  readonly fleetRevoke: Call<{ readonly device: string }, string[]>;
  /** Lets a hub that was restored from a backup answer its devices. */
  readonly fleetResume: Call<object, void>;
  readonly fleetSetSecret: Call<Name & Secret, void>;
  readonly fleetRemoveSecret: Call<Name & { readonly force?: boolean }, void>;
  readonly fleetSecrets: Call<object, (Name & { readonly type?: SecretType })[]>;
}
