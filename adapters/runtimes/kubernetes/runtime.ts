import type { Runtime } from '../../../actors/ports/runtime.ts';
import { messageOf, NotFound } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { classified } from '../shared/failures.ts';
import { AgentLocation } from './agent-location.ts';
import { Api } from './api/api.ts';
import { attach, execIn } from './api/sockets.ts';
import { Images } from './images.ts';
import { PodLifecycle } from './lifecycle.ts';
import { PodMemoryKills } from './memory-kills.ts';
import { ANNOTATION } from './names.ts';
import { addressOf, probePod, readLogs } from './observing.ts';
import { containerFor } from './pods/container.ts';
import { onOneNetwork } from './pods/network.ts';
import { hasEnded, nameOf, wasEvicted, workloadOf } from './pods/pod-state.ts';
import { Pods } from './pods/pods.ts';
import { tolerationsOf } from './pods/tolerations.ts';
import { type Storage, unnamedVolumes, volumesOf } from './pods/volumes.ts';
import { ClusterServices } from './services.ts';
import type { ClusterOptions } from './settings.ts';
import { unlockFolder } from './unlocking.ts';

export interface KubernetesOptions extends ClusterOptions, Storage {
  readonly agentName: string;
  /** The node that the agent runs on. Default: the one that has an address of this machine. */
  readonly node?: string;
  /** The grace period of Pods other than applications', which bring their own. */
  readonly stopGraceMs: number;
  readonly report?: (notice: Notice) => void;
}

/** Runs workloads as Pods. Nothing is loaded or dialled before the first call. */
export function kubernetesRuntime(options: KubernetesOptions): Runtime {
  const { agentName, stopGraceMs, report = () => {} } = options;
  const api = new Api(options);
  // A mistake is refused at the start, and not with the first Pod.
  tolerationsOf(api.settings.tolerate);
  const pods = new Pods(api);
  const services = new ClusterServices(api, pods);
  const location = new AgentLocation(api, options.node);
  const parts = { api, pods, services, location, storage: options, stopGraceMs, agentName, report };
  const lifecycle = new PodLifecycle(parts);
  const volumes = unnamedVolumes(options.stateFolder);
  const images = new Images(parts, lifecycle);
  const memoryKills = new PodMemoryKills(parts);

  return {
    kind: 'kubernetes',
    isolated: true,
    stampsLogs: true,

    ensureImage: (request, signal) => images.ensure(request, signal),
    // The kubelet collects unused images.
    removeImage: async () => true,

    objectionTo(spec) {
      try {
        volumesOf(spec, { stateFolder: '/' });
        containerFor(spec, '');
        return undefined;
      } catch (error) {
        return messageOf(error);
      }
    },
    create: (spec, signal) =>
      classified(`create ${spec.name}`, async () => {
        if (spec.image && LABEL.application in spec.labels) await images.confirm(spec.image, signal);
        return lifecycle.create(onOneNetwork(spec), signal);
      }),
    start: (id, signal) => lifecycle.start(id, signal),
    stop: (id, _, signal) => lifecycle.stop(id, signal),
    remove: (id, signal) => lifecycle.remove(id, signal),
    tidy: (labels, signal) => services.tidy(labels, signal),
    hasVolumes: async (labels) => volumes.has(labels),
    removeVolumes: (labels, signal) =>
      classified('remove volumes', async () => {
        if (process.geteuid?.() !== 0) await unlockFolder(parts, lifecycle, volumes.groupOf(labels), signal);
        await volumes.remove(labels);
      }),
    unlock: (folder, signal) => unlockFolder(parts, lifecycle, folder, signal),

    async inspect(id, signal) {
      const pod = await pods.find(id, signal);
      const workload = pod && workloadOf(pod);
      const told = workload?.state === 'running' && pod?.metadata?.annotations?.[ANNOTATION.agentHost];
      // An agent in a new Pod has a new address, so this workload can never finish.
      const isStranded = told && told !== (location.knownHost ?? (await location.host(signal)));
      return isStranded
        ? { ...workload, state: 'unknown', reason: `it calls an agent at ${told}` }
        : workload;
    },
    list: async (labels, signal) => (await pods.list(labels, signal)).map(workloadOf),
    async wait(id, signal) {
      let last = await pods.find(id, signal);
      const pod = last && (await pods.until(last, (now) => hasEnded((last = now)), signal));
      if (pod || !last || !wasEvicted(last)) return pod && workloadOf(pod);
      // An evicted Pod goes the moment that it has ended.
      return workloadOf(
        Object.assign({}, last, { status: Object.assign({}, last.status, { phase: 'Failed' }) }),
      );
    },
    killedForMemory: (name, signal) => memoryKills.struck(name, signal),
    watch: (labels, listener) => pods.watch(labels, listener),
    logs: (id, request, signal) => readLogs(parts, id, request, signal),
    async attach(id, signal) {
      const pod = await pods.find(id, signal);
      if (!pod) throw new NotFound(`cannot attach to ${id}: there is no such Pod`);
      // Whoever sees the lines end will ask how the Pod ended, and the kubelet takes a moment to say.
      const settle = (): Promise<unknown> => pods.until(pod, hasEnded, signal, 2 * api.settings.pollMs);
      return attach(api, nameOf(pod), settle, signal);
    },
    async exec(id, request, signal) {
      const pod = await pods.find(id, signal);
      if (!pod) throw new NotFound(`cannot run a command in ${id}: there is no such Pod`);
      return execIn(api, nameOf(pod), request, signal);
    },
    probe: (id, probe, timeoutMs, signal) => probePod(parts, id, probe, timeoutMs, signal),

    addressOf: (id, port, signal) => addressOf(parts, id, port, signal),
    agentHost: (signal) => location.host(signal),
    expose: (service, signal) => services.expose(service, signal),

    close: async () => api.close(),
  };
}
