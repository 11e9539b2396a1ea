import { Refused } from '../kit/errors.ts';

export const defaultFleetSettings = {
  /** A lease that is seen not to change for this long may be taken. */
  leaseMs: 8000,
  renewMs: 2000,
  /** Between two looks at a lease that another agent holds. */
  lookMs: 1000,
  /** Short, so that a request lost with a NATS node is repeated well within a lease. */
  callMs: 3000,
  /** Between two reads of the desired state when no change is announced. */
  pollMs: 60_000,
  /** A device reports at least this often. */
  heartbeatMs: 30_000,
  /** Between two registrations of a task's agent with Koalja. */
  registerMs: 60_000,
  /** Between a device's checks of whether it has news to report. */
  checkMs: 1000,
  /** Between two looks of a rollout at its stage. */
  stageLookMs: 1000,
  /** The wait for a device's answer when it is asked how it stands. */
  answerMs: 3000,
  /** A rollout goes on without a device that has not answered for this long. */
  silenceMs: 10_000,
  /** Between a hub's looks at the desired state and the reports, when no change is announced. */
  surveyMs: 2000,
  /** The longest wait for the hub, and for one step of its own work. */
  hubCallMs: 60_000,
  /** A payload stays in a device's cache for this long after its last use. */
  cacheMs: 60 * 60_000,
};

export type FleetSettings = Readonly<typeof defaultFleetSettings>;

const LOOKS_PER_ROUND = 10;

/** Every agent of a fleet looks at this lease, and nothing waits for its work, so it goes at retention's own pace. */
export function retentionLeaseTimes(times: FleetSettings, intervalMs: number): FleetSettings {
  const slower = Math.max(1, intervalMs / LOOKS_PER_ROUND / times.lookMs);
  const { leaseMs, renewMs, lookMs } = times;
  return { ...times, leaseMs: leaseMs * slower, renewMs: renewMs * slower, lookMs: lookMs * slower };
}

export const AGENT_NAME = /^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i;
export const AGENT_NAME_RULE = 'up to 63 letters and digits, with "-", "_" or "." between them';

/** The name becomes part of the names of NATS streams and subjects. */
export function checkFleetName(name: string): string {
  if (/^[a-z0-9][a-z0-9-]{0,62}$/.test(name)) return name;
  throw new Refused(
    'a fleet\'s name is up to 63 lower-case letters, digits and "-", and does not start with "-"',
  );
}
