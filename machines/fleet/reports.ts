/** What a device says of itself, and what follows from that. */
import { Refused } from '../kit/errors.ts';
import type { Labels } from '../workloads/workload.ts';
import { isMeant } from './assignment.ts';
import { FLEET_FORMAT, type FleetEntry, type Stamped } from './records.ts';

const OUTCOMES = ['pending', 'reached', 'failed', 'rolled-back'] as const;

export interface ApplicationReport {
  readonly name: string;
  readonly state: string;
  readonly version: string;
  /** Of the fleet's manifest that last got to run here, or was found not to be meant for this device. */
  readonly revision?: number | undefined;
  readonly restarts: number;
  readonly reason: string;
  /** The stamp of the fleet's entry that it works towards, and how that has gone. Absent for one of its own. */
  readonly wanted?: string | undefined;
  readonly outcome?: (typeof OUTCOMES)[number] | undefined;
  /** Why it failed, or last crashed after it had come to run. */
  readonly failure?: string | undefined;
}

export interface TaskTrouble {
  /** As `pipeline/task`. */
  readonly name: string;
  readonly state: string;
  readonly reason: string;
}

export interface DeviceRecord extends Stamped {
  readonly name: string;
  /** Differs between two agents that were given one name. */
  readonly id?: string | undefined;
  readonly labels: Labels;
  /** Of the desired state that it last read. */
  readonly revision: number;
  /** The public key that it obeys. */
  readonly key?: string | undefined;
  /** What it last read was altered, or older than what it had. */
  readonly refusesState?: boolean | undefined;
  readonly heartbeatMs: number;
  readonly applications: readonly ApplicationReport[];
  /** The tasks that it owns, as `pipeline/task`. */
  readonly tasks: readonly string[];
  readonly errors: readonly string[];
  /** The tasks of an enrolled device's own pipelines that are blocked or failing. */
  readonly troubles?: readonly TaskTrouble[] | undefined;
  /** Set by the hub that stored it. */
  readonly access?: 'enrolled' | 'revoked' | undefined;
  /** When it last took the place of a report by another agent, in milliseconds since 1970. */
  readonly twinAt?: number | undefined;
}

export const MISSED_REPORTS = 3;
const LONGEST_HEARTBEAT_MS = 3_600_000;
const LONGEST_TEXT = 2000;
const MOST_ITEMS = 2000;

/** Revisions begin again after a loss, so one alone does not tell two entries apart. */
export const stampOf = ({ revision, digest }: FleetEntry): string => `${revision}.${digest.slice(0, 8)}`;

type Loose = Readonly<Record<string, unknown>>;
const fields = (value: unknown): Loose => Object(value) as Loose;
const list = (value: unknown): unknown[] => (Array.isArray(value) ? value.slice(0, MOST_ITEMS) : []);
const maybeText = (value: unknown): string | undefined =>
  typeof value === 'string' ? value.slice(0, LONGEST_TEXT) : undefined;
const text = (value: unknown): string => maybeText(value) ?? '';
const count = (value: unknown): number => (Number.isSafeInteger(value) ? Math.max(0, value as number) : 0);

function applicationIn(value: unknown): ApplicationReport {
  const { name, state, version, revision, restarts, reason, wanted, outcome, failure } = fields(value);
  return {
    name: text(name),
    state: text(state),
    version: text(version),
    revision: revision === undefined ? undefined : count(revision),
    restarts: count(restarts),
    reason: text(reason),
    wanted: maybeText(wanted),
    outcome: OUTCOMES.find((each) => each === outcome),
    failure: maybeText(failure),
  };
}

function troubleIn(value: unknown): TaskTrouble {
  const { name, state, reason } = fields(value);
  return { name: text(name), state: text(state), reason: text(reason) };
}

/** Whatever a device sent, in the shape of a report under the name that it is known by. */
export function reportIn(value: unknown, name: string): DeviceRecord {
  const {
    format,
    id,
    labels,
    revision,
    key,
    refusesState,
    heartbeatMs,
    applications,
    tasks,
    errors,
    troubles,
  } = fields(value);
  if (format !== FLEET_FORMAT)
    throw new Refused(`the report of ${name} has a format that this Troupe does not read`);
  return {
    format,
    name,
    id: maybeText(id),
    labels: Object.fromEntries(
      Object.entries(fields(labels))
        .slice(0, MOST_ITEMS)
        .map(([label, given]) => [text(label), text(given)]),
    ),
    revision: count(revision),
    key: maybeText(key),
    refusesState: refusesState === true || undefined,
    heartbeatMs: Math.min(LONGEST_HEARTBEAT_MS, count(heartbeatMs)),
    applications: list(applications).map(applicationIn),
    tasks: list(tasks).map(text),
    errors: list(errors).map(text),
    troubles: troubles === undefined ? undefined : list(troubles).map(troubleIn),
  };
}

/** Notes it if another agent has reported under the same name. */
export function replacing(before: DeviceRecord | undefined, report: DeviceRecord, now: number): DeviceRecord {
  const isOther = before?.id !== undefined && before.id !== report.id && before.access !== 'revoked';
  const twinAt = isOther ? now : before?.twinAt;
  const isRecent = twinAt !== undefined && Math.abs(now - twinAt) < MISSED_REPORTS * report.heartbeatMs;
  return isRecent ? { ...report, twinAt } : report;
}

/** Where a device stands with an entry. One that is `aside` has followed, but shows nothing of whether the version works. */
export interface Standing {
  readonly kind: 'running' | 'aside' | 'behind' | 'failed' | 'rolled-back';
  readonly reason: string;
}

export function standingOf(
  device: Pick<DeviceRecord, 'name' | 'labels' | 'key' | 'applications' | 'errors'>,
  entry: FleetEntry,
  key: string | undefined,
): Standing {
  const found = device.applications.find(({ name }) => name === entry.name);
  if (!isMeant(entry, device) && found?.wanted === undefined && found?.state !== 'deleting')
    return { kind: 'aside', reason: '' };
  if (key !== undefined && device.key !== undefined && device.key !== key)
    return { kind: 'failed', reason: `it obeys another key, ${device.key}` };
  if (found?.wanted !== stampOf(entry))
    return { kind: 'behind', reason: device.errors[0] ?? 'it has not read the change' };
  const { outcome, state, reason, failure = '' } = found;
  if (outcome === 'failed' || outcome === 'rolled-back') return { kind: outcome, reason: failure };
  if (outcome === 'reached' && state === 'stopped') return { kind: 'aside', reason };
  const isUp = outcome === 'reached' && (state === 'running' || state === 'exited');
  return isUp ? { kind: 'running', reason } : { kind: 'behind', reason: reason || `it is ${state}` };
}

/** Why the entry's version has crashed there since it came to run, if it has. */
export function crashOf(
  { applications }: Pick<DeviceRecord, 'applications'>,
  entry: FleetEntry,
): string | undefined {
  return applications.find(({ name, wanted }) => name === entry.name && wanted === stampOf(entry))?.failure;
}
