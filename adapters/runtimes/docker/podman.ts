/** Keeps a run that was cut short from passing for a success, where Podman does not tell. */
import type { ContainerInspectInfo } from 'dockerode';
import { Refused } from '../../../machines/kit/errors.ts';
import { LABEL, type WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { pause } from '../shared/signals.ts';
import { getJson } from './client/client.ts';
import { findContainer, nameOf } from './containers.ts';
import { type Engine, tolerate } from './engine/engine.ts';
import { POLL_MS } from './observing.ts';

export async function fitToPodman(
  engine: Engine,
  spec: WorkloadSpec,
  signal?: AbortSignal,
): Promise<WorkloadSpec> {
  const major = LABEL.task in spec.labels ? await engine.podmanMajor(signal) : undefined;
  if (major === undefined) return spec;
  if (spec.memoryBytes && major < 5)
    throw new Refused(
      'Podman before version 5 does not tell when a process is killed for memory, so an executor cannot have a memory limit',
    );
  // `podman stop` often leaves no event, so it must not let an executor exit with 0.
  return { ...spec, stopSignal: 'SIGKILL' };
}

/** Gives such an executor its image's own signal and its time. Answers whether it has ended. */
export async function askToEnd(
  engine: Engine,
  container: ContainerInspectInfo,
  graceMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  if (!(LABEL.task in (container.Config.Labels ?? {})) || !(await engine.isPodman(signal))) return false;
  const call = { what: `stop ${nameOf(container)}`, signal, refusesWith500: true };
  await engine
    .call(call, async (docker, abortSignal) => {
      const path = `/images/${container.Image}/json`;
      const { Config } = await getJson<{ Config?: { StopSignal?: string } }>(docker, path, abortSignal);
      await docker.getContainer(container.Id).kill({ signal: Config?.StopSignal || 'SIGTERM', abortSignal });
    })
    // It has just ended.
    .catch(tolerate(404, 409, 500));
  for (
    const deadline = performance.now() + graceMs;
    performance.now() < deadline;
    await pause(POLL_MS, signal)
  )
    if (!(await findContainer(engine, container.Id, signal))?.State.Running) return true;
  return false;
}
