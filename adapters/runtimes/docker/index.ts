import { join } from 'node:path';
import type { Runtime, RuntimeDefinition } from '../../../actors/ports/runtime.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { classified } from '../shared/failures.ts';
import { attach, execIn } from './attach.ts';
import { caveatsOf } from './caveats.ts';
import { findContainer, fromInspection, fromListing, labelFilter, listContainers } from './containers.ts';
import { Engine } from './engine/engine.ts';
import { watchEvents } from './events.ts';
import { WorkloadFiles } from './files.ts';
import { ensureImage, removeImage } from './images/images.ts';
import { keepImages } from './images/keepers.ts';
import { ContainerMemoryKills, wasSignalled } from './kills.ts';
import { ContainerLifecycle } from './lifecycle.ts';
import { Networks } from './networks/networks.ts';
import { DockerServices } from './networks/services.ts';
import { addressOf, dialled, probeContainer, readLogs, scratchBytes, waitForExit } from './observing.ts';
import { type DockerSettings, defaultDockerSettings } from './settings.ts';
import { usageOf } from './usage.ts';
import { UnnamedVolumes } from './volumes.ts';

export { type DockerSettings, defaultDockerSettings };

export interface DockerOptions extends Partial<DockerSettings> {
  /** A `DOCKER_HOST` value. Without it, the engine that the `docker` command would use. */
  readonly host?: string;
  /** A private folder for the files that are bound into containers, and for notes on volumes. */
  readonly folder: string;
  /** What is mounted from here is the agent's own. Default: `folder`. */
  readonly stateFolder?: string;
  readonly report?: (notice: Notice) => void;
}

/** Runs workloads as Docker containers. Nothing is loaded or dialled before the first call. */
export function dockerRuntime(options: DockerOptions): Runtime {
  const { host, folder, stateFolder = folder, report = () => {}, ...settings } = options;
  const given = Object.entries(settings).filter(([, value]) => value !== undefined);
  const engine = new Engine(host, { ...defaultDockerSettings, ...Object.fromEntries(given) });
  const networks = new Networks(engine);
  const services = new DockerServices(engine, networks);
  const volumes = new UnnamedVolumes(engine, folder, report);
  const files = new WorkloadFiles(folder);
  const lifecycle = new ContainerLifecycle(engine, files, networks, services, volumes, stateFolder);
  const signalled = new Set<string>();
  const memoryKills = new ContainerMemoryKills(engine);

  return {
    kind: 'docker',
    isolated: true,
    stampsLogs: true,

    ensureImage: (request, signal) => ensureImage(engine, request, signal),
    removeImage: (id, signal) => removeImage(engine, id, signal),
    keepImages: (owner, ids, signal) => keepImages(engine, owner, ids, signal),

    create: (spec, signal) => classified(`create ${spec.name}`, () => lifecycle.create(spec, signal)),
    start: (id, signal) => lifecycle.start(id, signal),
    stop: (id, graceMs, signal) => lifecycle.stop(id, graceMs, signal),
    remove: (id, signal) => classified(`remove ${id}`, () => lifecycle.remove(id, signal)),
    tidy: (labels, signal) => classified('tidy', () => lifecycle.tidy(labels, signal)),
    hasVolumes: async (labels) => volumes.has(labels),
    removeVolumes: (labels, signal) => classified('remove volumes', () => volumes.remove(labels, signal)),
    handBack: (spec, signal) => lifecycle.projects.handBack(spec, signal),
    unlock: async (path, signal) => (await import('./unlocking.ts')).unlockFolder(engine, path, signal),

    async inspect(id, signal) {
      const container = await findContainer(engine, id, signal);
      return container && fromInspection(container);
    },
    async list(labels, signal) {
      const containers = await listContainers(engine, { label: labelFilter(labels) }, signal);
      await volumes.noteAll(containers, signal);
      return containers
        .map(fromListing)
        .map((workload) =>
          signalled.has(workload.id) ? { ...workload, stoppedFromOutside: true } : workload,
        );
    },
    wait: (id, signal) => waitForExit(engine, id, signal),
    watch: (labels, listener) => watchEvents(engine, labels, signalled, listener),
    logs: (id, request, signal) => readLogs(engine, id, request, signal),
    attach: (id, signal) => attach(engine, id, signal),
    exec: (id, request, signal) => execIn(engine, id, request, signal),
    usage: (id, signal) => usageOf(engine, id, signal),
    caveats: (signal) => caveatsOf(engine, signal),
    // Docker has no call for this, but makes its default bridge anew unless it took running containers over.
    // Podman's is as old as its service, which comes and goes while containers run.
    upSince: async (signal) =>
      (await engine.isPodman(signal)) ? undefined : (await networks.find('bridge', signal))?.Created,
    wasSignalled: (id, signal) => wasSignalled(engine, id, signal),
    killedForMemory: (name, signal) => memoryKills.struck(name, signal),
    scratchBytes: (id, signal) => scratchBytes(engine, id, signal),
    probe: (id, probe, timeoutMs, signal) => probeContainer(engine, id, probe, timeoutMs, signal),

    addressOf: (id, port, signal) => addressOf(engine, id, port, signal),
    dialled: (id, connection, signal) => dialled(engine, id, connection, signal),
    async agentHost(signal) {
      await networks.holdDefaultGateway(signal);
      return networks.defaultGateway(signal);
    },
    expose: (service, signal) => services.expose(service, signal),

    close: async () => engine.close(),
  };
}

export const definition: RuntimeDefinition<DockerSettings> = {
  defaults: defaultDockerSettings,
  create: ({ stateFolder, report }, settings) =>
    dockerRuntime({ folder: join(stateFolder, 'docker'), stateFolder, report, ...settings }),
};
