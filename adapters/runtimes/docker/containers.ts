import type { ContainerInfo, ContainerInspectInfo } from 'dockerode';
import type { Labels, Workload, WorkloadState } from '../../../machines/workloads/workload.ts';
import { type Engine, tolerate } from './engine/engine.ts';

/** Labels under this prefix are the adapter's own notes, and are not shown to its callers. */
export const OWN_LABEL_PREFIX = 'troupe.docker.';

/** The states that Podman passes through, in Docker's words. */
const PODMAN_STATES = new Map([
  ['configured', 'created'],
  ['initialized', 'created'],
  ['stopping', 'running'],
  ['stopped', 'exited'],
]);

export function isContainerName(name: string): boolean {
  return /^[a-zA-Z0-9][\w.-]*$/.test(name);
}

export function labelFilter(labels: Labels): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

export function visibleLabels(labels: Labels | null | undefined): Labels {
  return Object.fromEntries(
    Object.entries(labels ?? {}).filter(([key]) => !key.startsWith(OWN_LABEL_PREFIX)),
  );
}

export function listContainers(
  engine: Engine,
  filters: Record<string, string[]>,
  signal?: AbortSignal,
): Promise<ContainerInfo[]> {
  return engine.call({ what: 'list containers', signal }, (docker, abortSignal) =>
    docker.listContainers({ all: true, filters, abortSignal }),
  );
}

export async function findContainer(
  engine: Engine,
  id: string,
  signal?: AbortSignal,
): Promise<ContainerInspectInfo | undefined> {
  if (!isContainerName(id)) return undefined;
  const found = await engine
    .call({ what: `inspect ${id}`, signal }, (docker, abortSignal) =>
      docker.getContainer(id).inspect({ abortSignal }),
    )
    .catch(tolerate(404));
  const Status = PODMAN_STATES.get(found?.State.Status ?? '');
  if (found && Status) Object.assign(found.State, { Status, Running: Status === 'running' });
  // The engine also takes a name such as "db" for the start of a stranger's id.
  return found && (found.Id === id || nameOf(found) === id) ? found : undefined;
}

/** Whether the engine can take this for nothing but a whole name. */
export function isOnlyAName(id: string): boolean {
  return isContainerName(id) && /[^0-9a-f]/.test(id);
}

export function nameOf({ Name }: ContainerInspectInfo): string {
  return Name.slice(1);
}

/** The network on which the host reaches a running container, and its address there. */
export function addressIn({
  NetworkSettings,
}: ContainerInfo | ContainerInspectInfo): { network: string; host: string } | undefined {
  const all = Object.entries(NetworkSettings?.Networks ?? {}).flatMap(([network, { IPAddress: host }]) =>
    host ? { network, host } : [],
  );
  // An executor may have joined an application's network too, where other executors do not reach it.
  return all.find(({ network }) => isDefaultNetwork(network)) ?? all[0];
}

export function isDefaultNetwork(name: string): boolean {
  return name === 'bridge' || name === 'podman';
}

export function hostOf(container: ContainerInfo | ContainerInspectInfo): string | undefined {
  // Podman's listings have no HostConfig.
  return (
    addressIn(container)?.host ?? (container.HostConfig?.NetworkMode === 'host' ? '127.0.0.1' : undefined)
  );
}

/** From the status word, since `State.Running` is also true while paused or restarting. */
function stateOf(status: string): WorkloadState {
  return status === 'created' || status === 'running' || status === 'exited' ? status : 'unknown';
}

function timeOf(stamp: string): string | undefined {
  return Date.parse(stamp) > 0 ? new Date(stamp).toISOString() : undefined;
}

export function fromInspection(container: ContainerInspectInfo): Workload {
  const { Status, ExitCode, OOMKilled, Error: failure, StartedAt, FinishedAt } = container.State;
  const state = stateOf(Status);
  const reason = failure || (state === 'unknown' ? Status : undefined);
  const startedAt = timeOf(StartedAt);
  return {
    id: container.Id,
    name: nameOf(container),
    labels: visibleLabels(container.Config.Labels),
    state,
    imageId: container.Image,
    ...(reason && { reason }),
    ...(startedAt && { startedAt }),
    ...(state === 'exited' && { exitCode: ExitCode, outOfMemory: OOMKilled, finishedAt: timeOf(FinishedAt) }),
  };
}

export function fromListing(container: ContainerInfo): Workload {
  const state = stateOf(PODMAN_STATES.get(container.State) ?? container.State);
  const exitCode = /^Exited \((-?\d+)\)/.exec(container.Status)?.[1];
  return {
    id: container.Id,
    // Further names, with a second slash, are other containers' links to this one.
    name: container.Names?.find((name) => name.lastIndexOf('/') === 0)?.slice(1) ?? container.Id,
    labels: visibleLabels(container.Labels),
    state,
    imageId: container.ImageID,
    ...(state === 'unknown' && { reason: container.State }),
    ...(state === 'exited' && exitCode !== undefined && { exitCode: Number(exitCode) }),
  };
}
