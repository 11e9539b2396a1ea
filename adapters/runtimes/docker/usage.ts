import type { ResourceUse } from '../../../actors/ports/runtime.ts';
import { findContainer } from './containers.ts';
import { type Engine, tolerate } from './engine/engine.ts';

interface Sample {
  readonly cpu_stats?: { readonly cpu_usage?: { readonly total_usage?: number } };
  readonly memory_stats?: {
    readonly usage?: number;
    readonly limit?: number;
    /** Under cgroups 1 and 2. */
    readonly stats?: { readonly total_inactive_file?: number; readonly inactive_file?: number };
  };
  readonly pids_stats?: { readonly current?: number };
  readonly networks?: Readonly<Record<string, { readonly rx_bytes: number; readonly tx_bytes: number }>>;
}

export async function usageOf(
  engine: Engine,
  id: string,
  signal?: AbortSignal,
): Promise<ResourceUse | undefined> {
  // The engine answers at its next round of samples, which must not hold up other calls.
  const sample = await engine
    .callToStop(
      { what: `measure ${id}`, signal },
      (docker, abortSignal) =>
        docker
          .getContainer(id)
          .stats({ stream: false, 'one-shot': true, abortSignal } as { stream: false }) as Promise<Sample>,
    )
    .catch(tolerate(404, 409))
    .catch(async (error: unknown) => {
      // Podman fails without a word if the container ends meanwhile.
      if ((await findContainer(engine, id, signal))?.State.Running) throw error;
    });
  const nanoseconds = sample?.cpu_stats?.cpu_usage?.total_usage;
  if (!nanoseconds) return undefined;
  const { usage = 0, limit = 0, stats } = sample.memory_stats ?? {};
  const networks = Object.values(sample.networks ?? {});
  return {
    cpuSeconds: nanoseconds / 1e9,
    memoryBytes: Math.max(0, usage - (stats?.total_inactive_file ?? stats?.inactive_file ?? 0)),
    memoryLimitBytes: limit,
    processes: sample.pids_stats?.current ?? 0,
    receivedBytes: networks.reduce((sum, each) => sum + each.rx_bytes, 0),
    sentBytes: networks.reduce((sum, each) => sum + each.tx_bytes, 0),
  };
}
