import type { Beside } from '../desired/beside.ts';
import type { Manifest } from '../desired/identity.ts';
import { Refused } from '../kit/errors.ts';
import type { FleetStamp, PipelineSpec } from '../pipelines/spec.ts';
import type { Labels } from '../workloads/workload.ts';

/** What the agents of a fleet store for each other. */

export const FLEET_FORMAT = 1;

export interface Stamped {
  readonly format: number;
}

export function checked<T extends Stamped>(record: T | undefined, what: string): T | undefined {
  if (record === undefined || record.format === FLEET_FORMAT) return record;
  throw new Refused(
    `${what} has format ${record.format}, and this Troupe reads ${FLEET_FORMAT}: upgrade Troupe`,
  );
}

export interface FleetEntry {
  readonly key: string;
  readonly kind: Manifest['kind'];
  readonly name: string;
  /** The revision of the desired state in which it last changed. */
  readonly revision: number;
  /** Of what it means, which tells a change from a repeat. */
  readonly digest: string;
  /** Names the file that holds it, among `files`. */
  readonly file: string;
  readonly stopped?: boolean;
}

/** One record, so that a change to many names is whole or absent. */
export interface DesiredState extends Stamped {
  /** Differs when the record was lost and made anew, and its revisions began again. */
  readonly origin: string;
  readonly revision: number;
  readonly entries: readonly FleetEntry[];
  /** Manifests as they were written, in base64 by their digest: each device fills in its own variables. */
  readonly files: Readonly<Record<string, string>>;
  /** By the same digests: the folder that a pipeline's manifest was applied from, and the files that it uses. */
  readonly beside?: Readonly<Record<string, Beside>>;
}

export interface DeviceRecord extends Stamped {
  readonly name: string;
  readonly labels: Labels;
  /** Of the desired state that it last read. */
  readonly revision: number;
  readonly heartbeatMs: number;
  readonly applications: readonly {
    readonly name: string;
    readonly state: string;
    readonly version: string;
    /** Of the fleet's manifest that last got to run here, or was found not to be meant for this device. */
    readonly revision?: number | undefined;
    readonly restarts: number;
    readonly reason: string;
  }[];
  /** The tasks that it owns, as `pipeline/task`. */
  readonly tasks: readonly string[];
  readonly errors: readonly string[];
}

export interface Party {
  /** Differs between two agents that were given one name. */
  readonly id: string;
  readonly name: string;
  /** How many other tasks it owns or has asked for. */
  readonly load: number;
}

/** What only a task's owner knows of it. */
export interface OwnerNews {
  readonly started: readonly number[];
  readonly trouble?: string | undefined;
  readonly fetchingImage: boolean;
  readonly launchFailure?: string | undefined;
}

export interface Lease extends Stamped {
  readonly holder: Party;
  /** Rises with every write of a holder. No clock is compared with another's. */
  readonly beat: number;
  /** A less busy agent that has asked for it. */
  readonly heir?: Party | undefined;
  readonly news?: OwnerNews | undefined;
}

export function pipelineEntry(state: DesiredState | undefined, name: string): FleetEntry | undefined {
  return state?.entries.find((entry) => entry.kind === 'Pipeline' && entry.name === name);
}

/** Whether a spec with this stamp is the one that the fleet wants. */
export function isCurrent(state: DesiredState | undefined, name: string, stamp?: FleetStamp): boolean {
  return stamp !== undefined && pipelineEntry(state, name)?.revision === stamp.revision;
}

/** Why `next` may not take the place of the spec that a pipeline's data was last opened with, if it may not. */
export function objectionToOpening(stored: PipelineSpec | undefined, next: PipelineSpec): string | undefined {
  if (stored === undefined) return undefined;
  const { name, fleet } = stored;
  if (fleet?.name !== next.fleet?.name) {
    const purge = `troupe delete --purge${fleet ? ` --fleet ${fleet.name}` : ''} ${name}`;
    const owner = fleet ? `the fleet ${fleet.name}` : 'an agent outside any fleet';
    return `this NATS holds a pipeline ${name} of ${owner}; use another name, or remove it with "${purge}"`;
  }
  return fleet && next.fleet && next.fleet.revision < fleet.revision
    ? `revision ${next.fleet.revision} of ${name} has been replaced by ${fleet.revision}`
    : undefined;
}
