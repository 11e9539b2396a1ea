import { OWN_LABEL, type Sighting, sightingOf } from '../../machines/application/placement.ts';
import type { Workload } from '../../machines/workload.ts';
import type { ApplicationsDeps } from './deps.ts';

/** A listed workload, with what has restarted since it ran if it has exited. */
export async function sight(
  deps: ApplicationsDeps,
  workload: Workload,
  signal: AbortSignal,
): Promise<Sighting> {
  const sighting = sightingOf(workload);
  if (workload.state !== 'exited') return sighting;
  if (workload.interrupted) return { ...sighting, interruptedBy: 'machine' };

  const runtime = deps[sighting.place];
  const upSince = Date.parse((await runtime.upSince?.(signal)) ?? '');
  // After the clock is set back, the engine's start would seem to follow every end.
  if (upSince <= deps.environment.now()) {
    const { finishedAt = '' } = (await runtime.inspect(workload.id, signal)) ?? {};
    if (Date.parse(finishedAt) <= upSince) return { ...sighting, interruptedBy: 'engine' };
  }
  const { [OWN_LABEL.boot]: boot = deps.environment.bootId } = workload.labels;
  return boot === deps.environment.bootId ? sighting : { ...sighting, interruptedBy: 'boot' };
}
