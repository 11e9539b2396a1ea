import { type Observation, OWN_LABEL, sightingOf } from '../../machines/applications/placement.ts';
import type { Workload } from '../../machines/workloads/workload.ts';
import type { ApplicationsDeps } from './deps.ts';

/** A listed workload, with what has restarted since it ran if it has exited. */
export async function sight(
  deps: ApplicationsDeps,
  workload: Workload,
  signal: AbortSignal,
): Promise<Observation> {
  const observed = sightingOf(workload);
  if (workload.state !== 'exited') return observed;
  if (workload.interrupted) return { ...observed, interruptedBy: 'machine' };

  const runtime = deps[observed.place];
  if (runtime.upSince) {
    const [since, found] = await Promise.all([runtime.upSince(signal), runtime.inspect(workload.id, signal)]);
    const upSince = Date.parse(since ?? '');
    // After the clock is set back, the engine's start would seem to follow every end.
    if (Date.parse(found?.finishedAt ?? '') <= upSince && upSince <= deps.environment.now())
      return { ...observed, interruptedBy: 'engine' };
  }
  const { [OWN_LABEL.boot]: boot = deps.environment.bootId } = workload.labels;
  return boot === deps.environment.bootId ? observed : { ...observed, interruptedBy: 'boot' };
}
