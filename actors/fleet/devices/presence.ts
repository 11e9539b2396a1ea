/** What a device tells its fleet of itself. */
import { titleOf } from '../../../machines/desired/identity.ts';
import { FLEET_FORMAT, type FleetEntry } from '../../../machines/fleet/records.ts';
import { type ApplicationReport, type DeviceRecord, stampOf } from '../../../machines/fleet/reports.ts';
import { Hopeless, NotFound, Refused } from '../../../machines/kit/errors.ts';
import type { ApplicationControl, ApplicationStatus, PipelineControl } from '../../ports/control.ts';
import type { DesiredControl } from '../../ports/desired.ts';
import type { FleetSource } from './source.ts';

const MOST_ERRORS = 20;

export const DELETED_HERE = 'was deleted on this device; "troupe apply --fleet" brings it back';

/** The parts of an agent that its report is about. */
export interface DeviceControls {
  readonly applications: Pick<ApplicationControl, 'status' | 'isUnseen' | 'settled' | 'why'>;
  readonly desired: Pick<DesiredControl, 'errors' | 'declared'>;
  readonly pipelines: Pick<PipelineControl, 'reports'>;
}

/** How one entry has fared here. A version is keyed, so it says nothing to others. */
interface Pursuit {
  readonly stamp: string;
  /** How the application stood before. */
  readonly from: ApplicationStatus | undefined;
  outcome: NonNullable<ApplicationReport['outcome']>;
  failure?: string | undefined;
  isAwaited?: boolean;
  /** The restarts that `failure` accounts for. */
  explained?: number;
}

/** Gives the function that describes this device. `left` aborts when it is no longer called. */
export function presence(
  source: FleetSource,
  { applications, desired }: DeviceControls,
  about: () => Pick<DeviceRecord, 'name' | 'id' | 'labels' | 'key' | 'heartbeatMs' | 'tasks' | 'troubles'>,
  left: AbortSignal,
): () => Promise<DeviceRecord> {
  const pursuits = new Map<string, Pursuit>();
  /** By application, the revision that was last seen to run. */
  const reached = new Map<string, number>();
  let earlier = new Map<string, ApplicationStatus>();

  function awaitOutcome(entry: FleetEntry, pursuit: Pursuit): void {
    const { name, revision } = entry;
    const isStillWanted = (): boolean =>
      source.declared()?.entries.some((each) => each.key === entry.key && stampOf(each) === pursuit.stamp) ===
      true;
    pursuit.isAwaited = true;
    void applications
      .settled(name, left)
      .then(
        () => {
          if (!isStillWanted()) return;
          reached.set(name, revision);
          Object.assign(pursuit, { outcome: 'reached', failure: undefined, explained: 0 });
        },
        (error: unknown) => {
          if (!isStillWanted() || !(error instanceof Refused) || error instanceof NotFound) return;
          pursuit.outcome = error instanceof Hopeless ? 'rolled-back' : 'failed';
          pursuit.failure = error.message.slice(`${name}: `.length);
        },
      )
      .finally(() => (pursuit.isAwaited = false));
  }

  async function pursue(entry: FleetEntry, status: ApplicationStatus): Promise<Partial<ApplicationReport>> {
    const { name, state, version, restarts } = status;
    const stamp = stampOf(entry);
    const known = pursuits.get(name);
    const pursuit: Pursuit =
      known?.stamp === stamp ? known : { stamp, from: earlier.get(name), outcome: 'pending' };
    pursuits.set(name, pursuit);
    const isSettled = pursuit.outcome === 'reached' && ['running', 'stopped', 'exited'].includes(state);
    if (!isSettled && !pursuit.isAwaited) awaitOutcome(entry, pursuit);
    const crashes = restarts - (pursuit.from?.version === version ? pursuit.from.restarts : 0);
    if (pursuit.outcome === 'reached' && crashes > 0 && pursuit.explained !== crashes) {
      const why = await applications.why(name).catch(() => []);
      const { reason = 'it was restarted' } = why.find(({ logTail }) => logTail) ?? why.at(-1) ?? {};
      Object.assign(pursuit, { failure: reason, explained: crashes });
    }
    // A soak proves nothing while a crash would go unnoticed.
    const outcome =
      pursuit.outcome === 'reached' && applications.isUnseen(name) ? 'pending' : pursuit.outcome;
    return { wanted: stamp, outcome, failure: pursuit.failure };
  }

  return async () => {
    const { entries = [], revision = 0 } = source.declared() ?? {};
    const problems = desired.errors();
    const declared = new Set(desired.declared().map(titleOf));
    const running = new Map(applications.status().map((status) => [status.name, status]));
    const errorIn = ({ key }: FleetEntry): string | undefined =>
      problems.find(({ file }) => file === `${source.name}/${key}`)?.message;
    const deleted = entries.filter((entry) => !declared.has(titleOf(entry)) && errorIn(entry) === undefined);
    const wanted = new Map(
      entries.flatMap((entry) => (entry.kind === 'Application' ? [[entry.name, entry]] : [])),
    );
    for (const map of [pursuits, reached])
      for (const name of map.keys()) if (!wanted.has(name)) map.delete(name);

    const reports = [...new Set([...running.keys(), ...wanted.keys()])]
      .sort()
      .map(async (name): Promise<ApplicationReport> => {
        const [entry, status] = [wanted.get(name), running.get(name)];
        // With an error in its manifest, what runs here is an earlier one.
        const failure = entry && (deleted.includes(entry) ? `it ${DELETED_HERE}` : errorIn(entry));
        const absent = {
          name,
          state: failure ? 'absent' : 'pending',
          version: '',
          restarts: 0,
          reason: failure ?? '',
        };
        const shown = { ...(status ?? absent), revision: reached.get(name) };
        if (entry && failure) return { ...shown, wanted: stampOf(entry), outcome: 'failed', failure };
        return entry && status ? { ...shown, ...(await pursue(entry, status)) } : shown;
      });
    earlier = running;
    const errors = [
      ...problems.map(({ file, message }) => `${file}: ${message}`),
      ...deleted.map((entry) => `${titleOf(entry)} ${DELETED_HERE}`),
    ];
    return {
      format: FLEET_FORMAT,
      ...about(),
      revision,
      refusesState: source.isRefusing() || undefined,
      applications: await Promise.all(reports),
      errors: errors.slice(0, MOST_ERRORS),
    };
  };
}
