import { randomBytes } from 'node:crypto';
import { chmod } from 'node:fs/promises';
import type { CoreV1Event, V1Pod } from '@kubernetes/client-node';
import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import {
  carries,
  flawOf,
  HeldUp,
  type Workload,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { makeFolders } from '../../shared/disk/basics.ts';
import type { AgentLocation } from './agent-location.ts';
import { type Api, ApiRefusal, EVENTS, PODS, SECRETS, tolerate } from './api/api.ts';
import { ANNOTATION, GATE, givenLabels, HELPER_LABEL } from './names.ts';
import { controllerOf } from './owner.ts';
import { amended, type Demands } from './pods/admission.ts';
import { needsNode, podFor, secretFor } from './pods/pod-spec.ts';
import {
  gateIndex,
  hasEnded,
  hasStarted,
  nameOf,
  obstacleOf,
  startFailureOf,
  workloadOf,
} from './pods/pod-state.ts';
import type { Pods } from './pods/pods.ts';
import { tolerationsOf } from './pods/tolerations.ts';
import { type Storage, volumesOf } from './pods/volumes.ts';
import type { ClusterServices } from './services.ts';

export interface Parts {
  readonly api: Api;
  readonly pods: Pods;
  readonly services: ClusterServices;
  readonly location: AgentLocation;
  readonly storage: Storage;
  readonly stopGraceMs: number;
  readonly agentName: string;
  readonly report: (notice: Notice) => void;
}

const REQUESTS = { memory: '32Mi', cpu: '10m', 'ephemeral-storage': '16Mi' };
/** Small, so that it fits into a quota beside the version that runs. */
const HELPER_LIMITS = { memory: '64Mi', cpu: '100m', 'ephemeral-storage': '16Mi' };

/** Creates, starts, stops and removes Pods. */
export class PodLifecycle {
  readonly #parts: Parts;
  readonly #names = new Turns();
  readonly #told = new Set<string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async create(spec: WorkloadSpec, signal?: AbortSignal): Promise<Workload> {
    const { api, pods } = this.#parts;
    const what = `create ${spec.name}`;
    const flaw = flawOf(spec) ?? (spec.image ? undefined : 'a Pod needs an image');
    if (flaw) throw new Refused(`cannot ${what}: ${flaw}`);

    return this.#names.take(spec.name, async () => {
      const pod = (await pods.holderOf(spec.name, signal)) ?? (await this.#createNew(spec, signal));
      const labels = givenLabels(pod);
      if (!labels || !carries(labels, spec.labels))
        throw new Refused(`cannot ${what}: the name is taken by a Pod with other labels`);
      // The Secret comes second, to be owned by the Pod. The gate holds the Pod until then.
      const body = gateIndex(pod) >= 0 && secretFor(spec, pod);
      if (body) {
        try {
          await api.json({ what, kind: SECRETS, method: 'POST', body, signal }).catch(tolerate(409));
        } catch (error) {
          if (error instanceof Refused) await this.#delete(pod, signal);
          throw error;
        }
      }
      return workloadOf(pod);
    });
  }

  async #createNew(spec: WorkloadSpec, signal?: AbortSignal): Promise<V1Pod> {
    const { api, pods, services, location, storage, stopGraceMs, agentName } = this.#parts;
    const volumes = volumesOf(spec, storage);
    const node = needsNode(spec, volumes) ? await location.node(signal) : location.knownNode;
    // An image must come to the node that will run it, and without a claim that is the agent's.
    const required = needsNode(spec, volumes) || (HELPER_LABEL in spec.labels && !storage.stateClaim);
    const inherited = (await location.ownPod(signal))?.spec?.tolerations ?? [];
    const body = podFor(spec, {
      // The Secret of an earlier Pod of this name may not have been collected yet.
      secret: `${spec.name}-${randomBytes(4).toString('hex')}`,
      volumes,
      serviceDomain: `${(await api.session()).namespace}.svc.${api.settings.clusterDomain}`,
      hostAliases: await services.aliasesFor(spec, signal),
      node: node ? { name: node, required } : undefined,
      tolerations: [...inherited, ...tolerationsOf(api.settings.tolerate)],
      controller: await controllerOf(api, agentName, (notice) => this.#tellOnce(notice), signal),
      agentHost: location.knownHost,
      stopGraceMs,
    });
    for (const folder of volumes.folders) {
      // Whichever user the image runs as must be able to write to a new volume.
      if (await makeFolders(folder)) await chmod(folder, 0o777);
    }
    await services.ensureNetwork(spec, signal);
    const what = `create ${spec.name}`;
    const made = await this.#submit(spec, body, signal).catch(tolerate(409));
    const pod = made ? pods.note(made) : await pods.holderOf(spec.name, signal);
    if (!pod) throw new Unavailable(`cannot ${what}: Kubernetes is still busy with a Pod of that name`);
    return pod;
  }

  /** The agent has no right to read a namespace's rules, so it learns them from the refusal. */
  async #submit(spec: WorkloadSpec, body: V1Pod, signal?: AbortSignal): Promise<V1Pod> {
    const { api } = this.#parts;
    const call = { what: `create ${spec.name}`, kind: PODS, query: { fieldValidation: 'Strict' }, signal };
    try {
      return await api.json<V1Pod>({ ...call, method: 'POST', body });
    } catch (error) {
      const isHelper = HELPER_LABEL in spec.labels;
      const { memoryLimit: memory, cpuLimit: cpu } = api.settings;
      const limits = isHelper ? HELPER_LIMITS : { memory, cpu, 'ephemeral-storage': '1Gi' };
      const defaults: Demands = { requests: REQUESTS, limits };
      const next = error instanceof ApiRefusal && amended(body, error.message, defaults);
      if (!next) throw error;
      const message = `a Pod gets ${next.gets}`;
      if (!isHelper) this.#tellOnce({ type: 'kubernetes.pod-amended', level: 'info', message });
      return this.#submit(spec, next.pod, signal);
    }
  }

  #tellOnce(notice: Notice): void {
    if (!this.#told.has(notice.message)) this.#parts.report(notice);
    this.#told.add(notice.message);
  }

  async start(id: string, signal?: AbortSignal): Promise<void> {
    const { api, pods } = this.#parts;
    const found = await pods.fetch(id, signal);
    if (!found) throw new NotFound(`cannot start ${id}: there is no such Pod`);
    if (hasStarted(found)) return;
    const name = nameOf(found);
    await this.#openGate(found, signal);
    const isDecided = (pod: V1Pod): boolean => hasStarted(pod) || obstacleOf(pod) !== undefined;
    const pod = await pods.until(found, isDecided, signal, api.settings.slowStartMs);
    if (!pod) throw new NotFound(`cannot start ${name}: its Pod was deleted`);
    if (!hasStarted(pod)) {
      const reason = obstacleOf(pod)?.reason ?? (await this.#latestEvent(pod, signal));
      throw new HeldUp(`its Pod is pending: ${reason}`);
    }
    const failure = startFailureOf(pod);
    if (failure === undefined) return;
    await pods.until(pod, hasEnded, signal, api.settings.callTimeoutMs);
    throw new Refused(`cannot start ${name}: ${failure}`);
  }

  async #openGate(pod: V1Pod, signal?: AbortSignal): Promise<void> {
    if (gateIndex(pod) < 0) return;
    const { api, pods } = this.#parts;
    const name = nameOf(pod);
    const gate = `/spec/schedulingGates/${gateIndex(pod)}`;
    const body = [
      { op: 'test', path: '/metadata/uid', value: pod.metadata?.uid },
      { op: 'test', path: `${gate}/name`, value: GATE },
      { op: 'remove', path: gate },
    ];
    try {
      pods.note(await api.json({ what: `start ${name}`, kind: PODS, name, method: 'PATCH', body, signal }));
    } catch (error) {
      // Another call may have opened the gate first.
      const now = await pods.fetch(workloadOf(pod).id, signal);
      if (now && gateIndex(now) >= 0) throw error;
    }
  }

  /** A volume that cannot be mounted, or a pull under way, shows nowhere else. */
  async #latestEvent(pod: V1Pod, signal?: AbortSignal): Promise<string> {
    const query = { fieldSelector: `involvedObject.uid=${pod.metadata?.uid}` };
    const call = { what: 'list events', kind: EVENTS, query, signal };
    const listing = await this.#parts.api.list<CoreV1Event>(call).catch(() => undefined);
    const event = listing?.items.findLast(({ type }) => type === 'Warning') ?? listing?.items.at(-1);
    return event ? `${event.reason}: ${event.message}` : 'Kubernetes gives no reason';
  }

  /**
   * A deadline in the past ends a Pod and, unlike a deletion, keeps its exit code and logs. The grace period is
   * the one that the Pod was made with, since Kubernetes lets nobody change it.
   */
  async stop(id: string, signal?: AbortSignal): Promise<void> {
    const { api, pods } = this.#parts;
    const found = await pods.fetch(id, signal);
    if (!found || hasEnded(found) || gateIndex(found) >= 0) return;
    // The deadline counts from the start on a node, so it would not keep this one from running later.
    if (!found.status?.startTime) return this.#delete(found, signal);
    const name = nameOf(found);
    const body = {
      metadata: { uid: found.metadata?.uid, annotations: { [ANNOTATION.stopped]: 'true' } },
      spec: { activeDeadlineSeconds: 1 },
    };
    await api
      .json({ what: `stop ${name}`, kind: PODS, name, method: 'PATCH', body, signal })
      .catch(tolerate(404));
    const patienceMs = (found.spec?.terminationGracePeriodSeconds ?? 0) * 1000 + api.settings.callTimeoutMs;
    const pod = await pods.until(found, hasEnded, signal, patienceMs);
    if (pod && !hasEnded(pod)) throw lingering('stop', pod);
  }

  async remove(id: string, signal?: AbortSignal): Promise<void> {
    const pod = await this.#parts.pods.fetch(id, signal);
    if (pod) await this.#delete(pod, signal);
  }

  async #delete(found: V1Pod, signal?: AbortSignal): Promise<void> {
    const { api, pods } = this.#parts;
    const name = nameOf(found);
    // Never 0: the Pod would leave every listing while its container may still run.
    const grace = found.metadata?.deletionTimestamp ? {} : { gracePeriodSeconds: 1 };
    const body = { ...grace, preconditions: { uid: found.metadata?.uid } };
    await api
      .json({ what: `remove ${name}`, kind: PODS, name, method: 'DELETE', body, signal })
      .catch(tolerate(404, 409));
    const left = await pods.fetch(workloadOf(found).id, signal);
    const pod = left && (await pods.until(left, () => false, signal, api.settings.callTimeoutMs));
    if (pod) throw lingering('remove', pod);
  }
}

function lingering(verb: string, pod: V1Pod): Unavailable {
  const finalizers = pod.metadata?.finalizers?.join(', ');
  const cause = finalizers
    ? `it waits for ${finalizers}`
    : `the node ${pod.spec?.nodeName} has not ended it yet`;
  return new Unavailable(`cannot ${verb} ${nameOf(pod)}: ${cause}`);
}
