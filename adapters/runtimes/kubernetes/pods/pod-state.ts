/** Reads a Pod as a workload. */
import type { V1Container, V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import type { Workload } from '../../../../machines/workloads/workload.ts';
import { ANNOTATION, CONTAINER, GATE, givenLabels } from '../names.ts';

/** A name can be used again, so an id holds the uid as well. */
export function idOf({ metadata }: V1Pod): string {
  return `${metadata?.name}.${metadata?.uid}`;
}

export function nameOf({ metadata }: V1Pod): string {
  return metadata?.name ?? '';
}

function containerOf({ spec }: V1Pod): V1Container | undefined {
  return spec?.containers.find(({ name }) => name === CONTAINER);
}

export function statusOf({ status }: V1Pod): V1ContainerStatus | undefined {
  return status?.containerStatuses?.find(({ name }) => name === CONTAINER);
}

export function gateIndex({ spec }: V1Pod): number {
  return (spec?.schedulingGates ?? []).findIndex(({ name }) => name === GATE);
}

/** The container's own end is not enough: an eviction shows only with the Pod's last phase, a moment later. */
export function hasEnded({ status }: V1Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

export function hasStarted(pod: V1Pod): boolean {
  const state = statusOf(pod)?.state;
  return hasEnded(pod) || state?.running !== undefined || state?.terminated !== undefined;
}

const joined = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join(': ');

/** What the scheduler or the kubelet gives as the reason why it does not start. */
export function obstacleOf(pod: V1Pod): { readonly ofImage: boolean; readonly reason: string } | undefined {
  const scheduled = pod.status?.conditions?.find(({ type }) => type === 'PodScheduled');
  if (scheduled?.reason === 'Unschedulable')
    return { ofImage: false, reason: joined(scheduled.reason, scheduled.message) };
  const { reason, message } = statusOf(pod)?.state?.waiting ?? {};
  if (reason === undefined || reason === 'ContainerCreating' || reason === 'PodInitializing')
    return undefined;
  return { ofImage: /Image|Registry/.test(reason), reason: joined(reason, message) };
}

/** Why the container was made and its command could not be run. */
export function startFailureOf(pod: V1Pod): string | undefined {
  const { reason, message = '' } = statusOf(pod)?.state?.terminated ?? {};
  if (reason !== 'StartError' && reason !== 'ContainerCannotRun') return undefined;
  const missing = /exec: "(.*)": (?:executable file not found|stat .*no such file)/.exec(message)?.[1];
  return missing === undefined ? message || reason : `the command ${missing} was not found in the image`;
}

/** How something other than the agent cut the Pod short. */
function disruptionOf({ metadata, status }: V1Pod): string | undefined {
  const target = status?.conditions?.find(
    ({ type, status }) => type === 'DisruptionTarget' && status === 'True',
  );
  const isOurStop = status?.reason === 'DeadlineExceeded' && metadata?.annotations?.[ANNOTATION.stopped];
  if (target) return `its Pod was evicted (${joined(target.reason, target.message)})`;
  if (status?.reason && !isOurStop) return `its Pod was ended (${joined(status.reason, status.message)})`;
  return metadata?.deletionTimestamp ? 'its Pod was deleted' : undefined;
}

/** It had to make way, as in a drain. The kubelet's own evictions are left out: those may be for what the Pod did. */
export function wasEvicted({ status }: V1Pod): boolean {
  return (status?.conditions ?? []).some(
    ({ type, status, reason }) =>
      type === 'DisruptionTarget' && status === 'True' && reason !== 'TerminationByKubelet',
  );
}

/** The kubelet ended it to shut its node down, or came up and found its container gone. */
function wentWithNode(pod: V1Pod): boolean {
  return pod.status?.reason === 'Terminated' || statusOf(pod)?.state?.terminated?.reason === 'Unknown';
}

/** Marks the id of an image that was loaded onto a node by hand: only its tag finds it again. */
const LOADED = 'loaded:';

/** The image that the Pod got. The id ends in its digest. */
export function imageIdOf(pod: V1Pod): string | undefined {
  const [, repository, digest] =
    /^(?:[\w-]+:\/\/)?(?:(.+)@)?(sha256:\w+)$/.exec(statusOf(pod)?.imageID ?? '') ?? [];
  if (digest === undefined) return undefined;
  const asked = containerOf(pod)?.image ?? '';
  const isFromRegistry = `/${repository}`.endsWith(`/${asked.replace(/(:[\w.-]+)?(@.*)?$/, '')}`);
  return `${isFromRegistry ? repository : LOADED + asked}@${digest}`;
}

/** What a Pod asks for, to get the image of this id or name. */
export function imageNamed(id: string): string {
  return id.startsWith(LOADED) && id.includes('@') ? id.slice(LOADED.length, id.lastIndexOf('@')) : id;
}

/** A container that never ran is given the start of 1970. */
function isoTime(time: Date | string | undefined): string | undefined {
  const date = new Date(time ?? 0);
  return date.getTime() > 0 ? date.toISOString() : undefined;
}

export function workloadOf(pod: V1Pod): Workload {
  const status = statusOf(pod);
  const { running, terminated } = status?.state ?? {};
  const common = {
    id: idOf(pod),
    name: nameOf(pod),
    labels: givenLabels(pod) ?? {},
    imageId: imageIdOf(pod),
    startedAt: isoTime((running ?? terminated)?.startedAt) ?? isoTime(terminated?.finishedAt),
  };
  const disruption = disruptionOf(pod);
  if (hasEnded(pod)) {
    return {
      ...common,
      state: 'exited',
      // A program that is told to end may well exit with 0, halfway through its work.
      exitCode: disruption && terminated?.exitCode === 0 ? undefined : terminated?.exitCode,
      outOfMemory: terminated?.reason === 'OOMKilled',
      reason: disruption ?? startFailureOf(pod),
      finishedAt: isoTime(terminated?.finishedAt),
      ...(wentWithNode(pod) && { interrupted: true }),
      ...(wasEvicted(pod) && { evicted: true }),
      ...(disruption && { stoppedFromOutside: true }),
    };
  }
  if (pod.metadata?.deletionTimestamp) return { ...common, state: 'unknown', reason: disruption };
  if (hasStarted(pod)) return { ...common, state: 'running' };
  return { ...common, state: 'created', reason: obstacleOf(pod)?.reason };
}
