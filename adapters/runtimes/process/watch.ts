import type { RuntimeEvent } from '../../../actors/ports/runtime.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import { carries, type Labels, type Workload } from '../../../machines/workloads/workload.ts';
import { childController, pause } from '../shared/signals.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import type { Processes } from './processes.ts';

const RETRY_MS = 5000;

export function watchProcesses(
  processes: Processes,
  labels: Labels,
  listener: (event: RuntimeEvent) => void,
  closed: AbortSignal,
): () => void {
  const watching = childController(closed);
  const { signal } = watching;
  // Apart from the call that caused it, so that a listener's bug cannot fail that call.
  const emit = (event: RuntimeEvent): void =>
    queueMicrotask(() => {
      if (!signal.aborted) listener(event);
    });
  const changed = (workload: Pick<Workload, 'id' | 'labels'>): void => {
    if (carries(workload.labels, labels)) emit({ type: 'changed', id: workload.id, labels: workload.labels });
  };

  /** Nothing tells us when a process that an earlier agent started ends, so each is waited for. */
  async function adopt(): Promise<void> {
    while (!signal.aborted) {
      try {
        for (const workload of await processes.list(labels)) {
          if (workload.state !== 'running' || processes.isFollowed(workload.id)) continue;
          const hint = (): void => changed(workload);
          processes.wait(workload.id, signal).then(hint, hint);
        }
        return emit({ type: 'connected' });
      } catch (error) {
        emit({ type: 'disconnected', reason: messageOf(error) });
        await pause(RETRY_MS, signal);
      }
    }
  }

  onAbort(signal, processes.onChange(changed));
  void adopt();
  return () => watching.abort();
}
