import { type DesiredState, type DeviceRecord, FLEET_FORMAT } from '../../machines/fleet/records.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { ApplicationControl } from '../ports/control.ts';
import type { DesiredControl } from '../ports/desired.ts';
import type { FleetMember } from './member.ts';

const MOST_ERRORS = 20;

/** The parts of an agent that its report is about. */
export interface DeviceControls {
  readonly applications: Pick<ApplicationControl, 'status' | 'settled'>;
  readonly desired: Pick<DesiredControl, 'errors'>;
}

/** Gives the function that describes this device to its fleet. `left` aborts when it is no longer called. */
export function presence(
  member: FleetMember,
  labels: Labels,
  { applications, desired }: DeviceControls,
  left: AbortSignal,
): () => DeviceRecord {
  /** By application, the revision that was last seen to run. A version is keyed, so it says nothing to others. */
  const reached = new Map<string, number>();
  const awaited = new Set<string>();

  function awaitRevision({ key, name, revision }: DesiredState['entries'][number]): void {
    if (reached.get(name) === revision || awaited.has(name)) return;
    awaited.add(name);
    const isStillWanted = (): boolean =>
      member.desired.declared?.entries.some((entry) => entry.key === key && entry.revision === revision) ===
      true;
    applications
      .settled(name, left)
      .then(() => isStillWanted() && reached.set(name, revision))
      // The failure is in the application's status.
      .catch(() => {})
      .finally(() => awaited.delete(name));
  }

  return () => {
    const { declared, store } = member.desired;
    const errors = desired.errors();
    const running = applications.status();
    const wanted = new Map(
      declared?.entries.flatMap((entry) => (entry.kind === 'Application' ? [[entry.name, entry]] : [])),
    );
    for (const name of reached.keys()) if (!wanted.has(name)) reached.delete(name);
    for (const entry of wanted.values()) {
      // With an error in its manifest, what runs here is an earlier one.
      if (!errors.some(({ file }) => file === `fleet:${store.name}/${entry.key}`)) awaitRevision(entry);
    }
    return {
      format: FLEET_FORMAT,
      name: member.me.name,
      labels,
      revision: declared?.revision ?? 0,
      heartbeatMs: member.times.heartbeatMs,
      applications: running.map((status) => ({ ...status, revision: reached.get(status.name) })),
      tasks: [...member.claims].flatMap(([task, claim]) => (claim === 'asked' ? [] : [task])).toSorted(),
      errors: errors.slice(0, MOST_ERRORS).map(({ file, message }) => `${file}: ${message}`),
    };
  };
}
