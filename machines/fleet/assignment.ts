/** What a desired state means for one device. */
import { type Device, whyNotHere } from '../applications/placement.ts';
import type { DesiredState, FleetEntry, Rollout } from './records.ts';

export interface Assignment {
  readonly revision: number;
  readonly entries: readonly FleetEntry[];
  /** The keys that it is to give up, if they are not among the entries. Absent: all. */
  readonly removed?: readonly string[];
  /** The hub has chosen the entries for this device, whatever labels that claims. */
  readonly isPlaced?: true;
}

export const isUnderWay = ({ state }: Rollout): boolean => state === 'active' || state === 'paused';

export function isMeant(entry: FleetEntry | undefined, device: Device): boolean {
  return entry?.kind === 'Application' && whyNotHere(entry, device) === undefined;
}

/** A hub asks for each of its devices. */
const admittedTo = new WeakMap<Rollout, ReadonlySet<string>>();

function admits(rollout: Rollout, device: string): boolean {
  const admitted = admittedTo.get(rollout) ?? new Set([...rollout.passed, ...rollout.trying]);
  admittedTo.set(rollout, admitted);
  return isUnderWay(rollout) && admitted.has(device);
}

/** For an agent that reads the desired state itself. */
export function assignmentOf(state: DesiredState, device: string): Required<Omit<Assignment, 'isPlaced'>> {
  const entries = new Map(state.entries.map((entry) => [entry.key, entry]));
  for (const rollout of state.rollouts)
    if (admits(rollout, device)) entries.set(rollout.candidate.key, rollout.candidate);
  return {
    revision: state.revision,
    entries: [...entries.values()],
    removed: [...state.removed, ...state.rollouts.map(({ candidate }) => candidate.key)],
  };
}

/** For an enrolled device, which learns nothing but the names of what is not meant for it. */
export function placedAssignment(state: DesiredState, device: Device): Assignment {
  const { revision, entries, removed } = assignmentOf(state, device.name);
  return {
    revision,
    entries: entries.filter((entry) => isMeant(entry, device)),
    removed: [...removed, ...entries.filter((entry) => !isMeant(entry, device)).map(({ key }) => key)],
    isPlaced: true,
  };
}

/** Also those of the version that a failed rollout would bring back. */
export function secretsFor(state: DesiredState, device: Device): string[] {
  const entries = [...state.entries, ...assignmentOf(state, device.name).entries];
  return [...new Set(entries.flatMap((entry) => (isMeant(entry, device) && entry.secrets) || []))].sort();
}
