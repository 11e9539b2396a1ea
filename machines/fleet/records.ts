import type { RolloutPolicy, Scheduling } from '../applications/spec.ts';
import type { Beside } from '../desired/beside.ts';
import type { Manifest } from '../desired/identity.ts';
import { Refused } from '../kit/errors.ts';
import type { FleetStamp, PipelineSpec } from '../pipelines/spec.ts';

/** What the agents of a fleet store for each other. */

/** Of reports and leases. */
export const FLEET_FORMAT = 1;
export const SIGNED_FORMAT = 2;

export interface Stamped {
  readonly format: number;
}

export function checked<T extends Stamped>(
  record: T | undefined,
  what: string,
  newest = FLEET_FORMAT,
): T | undefined {
  if (record === undefined || record.format <= newest) return record;
  throw new Refused(
    `${what} has format ${record.format}, and this Troupe reads up to ${newest}: upgrade Troupe`,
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
  /** Names the fleet's file that holds it, as it was written: each device fills in its own variables. */
  readonly file: string;
  readonly stopped?: boolean;
  /** When it was applied, in ISO 8601. */
  readonly at?: string;
  /** Of an application. With these, nobody need read its file to know who gets what. */
  readonly scheduling?: Scheduling;
  readonly secrets?: readonly string[];
}

/** The last staged change of an application. Its `candidate` becomes the entry only when it is complete. */
export interface Rollout {
  readonly candidate: FleetEntry;
  readonly policy?: RolloutPolicy;
  readonly state: 'active' | 'paused' | 'completed' | 'failed' | 'aborted' | 'superseded';
  /** Rises with each change, so that one which was decided on older news is not made. */
  readonly step: number;
  /** The stages in which some device ran it well. */
  readonly stages: number;
  /** The devices of those stages, and of the present one. Only they are given the candidate. */
  readonly passed: readonly string[];
  readonly trying: readonly string[];
  /** Stages in a row whose devices all fell silent. */
  readonly lost: number;
  readonly reason?: string;
}

/** An index of the fleet's files. It is one record, so that a change to many names is whole or absent. */
export interface DesiredState {
  readonly fleet: string;
  /** Rises with each change that a user makes. */
  readonly revision: number;
  /**
   * Rises with each signature, and is never behind the signer's clock. So it also goes on rising after a loss or a
   * restore, when revisions begin again.
   */
  readonly serial: number;
  readonly entries: readonly FleetEntry[];
  readonly rollouts: readonly Rollout[];
  /** The keys that were deleted last. A device keeps whatever is merely missing. */
  readonly removed: readonly string[];
  /** By key, the file that lists an application's earlier versions. */
  readonly histories: Readonly<Record<string, string>>;
  /** A hub drives this fleet's rollouts. */
  readonly hasHub?: true;
}

export interface Signed {
  /** JSON. */
  readonly text: string;
  readonly signature: string;
}

/** Stops, starts and restarts of pipelines since the last signature. Any agent that shares their tasks may give them. */
export interface PipelineOrders {
  readonly revision: number;
  readonly pipelines: readonly Pick<FleetEntry, 'name' | 'revision' | 'stopped'>[];
}

export interface SignedState extends Stamped, Signed {
  /** The public half. */
  readonly key: string;
  readonly orders?: PipelineOrders;
}

/** Format 1, which holds the files themselves, in base64 by their digest. */
export interface UnsignedState extends Stamped, Pick<DesiredState, 'revision' | 'entries'> {
  readonly files: Readonly<Record<string, string>>;
  readonly beside?: Readonly<Record<string, Beside>>;
}

export function emptyState(fleet: string): DesiredState {
  return { fleet, revision: 0, serial: 0, entries: [], rollouts: [], removed: [], histories: {} };
}

/** Orders are not signed, so nothing is taken from them but a flag and numbers. */
export function withOrders(state: DesiredState, orders: PipelineOrders | undefined): DesiredState {
  if (orders === undefined) return state;
  const atLeast = (least: number, given: number): number =>
    given > least && given < 2 ** 40 ? Math.floor(given) : least;
  const entries = state.entries.map((entry) => {
    const order = entry.kind === 'Pipeline' && orders.pipelines.find(({ name }) => name === entry.name);
    return order
      ? { ...entry, stopped: order.stopped === true, revision: atLeast(entry.revision, order.revision) }
      : entry;
  });
  return { ...state, entries, revision: atLeast(state.revision, orders.revision) };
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
