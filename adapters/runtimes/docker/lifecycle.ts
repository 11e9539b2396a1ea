import type { ContainerInspectInfo } from 'dockerode';
import { ownerLabels } from '../../../machines/applications/placement.ts';
import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import {
  carries,
  flawOf,
  LABEL,
  type Labels,
  type Workload,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { pause } from '../shared/signals.ts';
import { proxyVariables } from './client/config.ts';
import { ComposeProjects } from './compose.ts';
import { containerConfig, endpointOf } from './config.ts';
import { findContainer, fromInspection, nameOf } from './containers.ts';
import { type Engine, tolerate } from './engine/engine.ts';
import { explained } from './engine/refusals.ts';
import type { WorkloadFiles } from './files.ts';
import type { Networks } from './networks/networks.ts';
import { joinNetwork, routesToPeers } from './networks/peers.ts';
import { type DockerServices, serviceNetwork } from './networks/services.ts';
import { POLL_MS } from './observing.ts';
import { askToEnd, fitToPodman } from './podman.ts';
import { withProxies, withSelinuxLabels } from './surroundings.ts';
import type { UnnamedVolumes } from './volumes.ts';

/** Room for 61 containers. */
const NETWORK_PREFIX = 26;

/** An executor for which nothing is made beside its container. */
function isBareRun({ labels, files = [], peers = [], reaches = [], network }: WorkloadSpec): boolean {
  return LABEL.task in labels && files.length + peers.length + reaches.length === 0 && network === undefined;
}

function ownerOf({ labels }: WorkloadSpec): Labels {
  return ownerLabels(labels[LABEL.agent] ?? '', labels[LABEL.application] ?? '');
}

/** Creates, starts, stops and removes containers, together with what each needs beside it. */
export class ContainerLifecycle {
  readonly projects: ComposeProjects;
  readonly #engine: Engine;
  readonly #files: WorkloadFiles;
  readonly #networks: Networks;
  readonly #services: DockerServices;
  readonly #volumes: UnnamedVolumes;
  readonly #stateFolder: string;
  readonly #names = new Turns();
  readonly #starts = new Turns();

  constructor(
    engine: Engine,
    files: WorkloadFiles,
    networks: Networks,
    services: DockerServices,
    volumes: UnnamedVolumes,
    stateFolder: string,
  ) {
    this.#stateFolder = stateFolder;
    this.#engine = engine;
    this.#files = files;
    this.#networks = networks;
    this.#services = services;
    this.#volumes = volumes;
    this.projects = new ComposeProjects(engine, volumes, this);
  }

  async create(given: WorkloadSpec, signal?: AbortSignal): Promise<Workload> {
    const spec = { ...given, name: given.containerName ?? given.name };
    const what = `create ${spec.name}`;
    const flaw = flawOf(given) ?? (spec.image ? undefined : 'a container needs an image');
    if (flaw) throw new Refused(`cannot ${what}: ${flaw}`);
    await this.projects.makeWayFor(spec, signal);

    return this.#names.take(spec.name, async () => {
      // Looking first keeps a repeated call from touching the files of a container that exists.
      const found = isBareRun(spec) ? undefined : await findContainer(this.#engine, spec.name, signal);
      const isNew = found === undefined || found.State.Status === 'created';
      const peers = isNew
        ? await routesToPeers(this.#engine, this.#networks, spec, signal)
        : { hosts: [], networks: [] };
      const container = found ?? (await this.#createNew(spec, peers.hosts, signal));
      const workload = fromInspection(container);
      if (!carries(workload.labels, spec.labels)) {
        // A fixed name outlasts versions, so a late call for the last one can have taken it.
        if (given.containerName && carries(workload.labels, ownerOf(spec)))
          throw new Unavailable(`cannot ${what}: another version of it is still there`);
        throw new Refused(`cannot ${what}: the name is taken by a container with other labels`);
      }
      for (const attachment of isNew ? (spec.networks ?? []) : [])
        if (!Object.hasOwn(container.NetworkSettings.Networks, attachment.name))
          await joinNetwork(this.#engine, container.Id, attachment.name, signal, endpointOf(attachment));
      for (const network of peers.networks)
        if (!Object.hasOwn(container.NetworkSettings.Networks, network))
          await joinNetwork(this.#engine, container.Id, network, signal);
      if (spec.files?.length) this.#files.recordOwner(workload);
      return workload;
    });
  }

  async #createNew(
    spec: WorkloadSpec,
    peerHosts: readonly string[],
    signal?: AbortSignal,
  ): Promise<ContainerInspectInfo> {
    const { name, network, reaches = [] } = spec;
    const what = `create ${name}`;
    const networks = reaches.map((service) => serviceNetwork(service, spec.labels));
    if (network?.kind === 'named') networks.push(network.name);
    networks.push(...(spec.networks ?? []).map((each) => each.name));
    try {
      await this.#networks.holding(networks, async () => {
        const routes = await this.#services.routesFor(spec, signal);
        if (network?.kind === 'named')
          await this.#networks.ensure({ ...network, prefix: NETWORK_PREFIX }, signal);
        for (const attachment of spec.networks ?? [])
          await this.#networks.provide(attachment, ownerOf(spec), signal);
        await this.#volumes.checkExternal(spec, signal);
        const named = await this.#volumes.name(spec, signal);
        const extraHosts = [...routes.extraHosts, ...peerHosts];
        const mounts = [...(named.mounts ?? []), ...this.#files.write(spec)];
        const fitted = await this.#fit({ ...named, mounts }, extraHosts, signal);
        const body = containerConfig(fitted, { ...routes, extraHosts });
        await this.#engine
          .call({ what, signal, refusesWith500: true }, (docker, abortSignal) =>
            // Given plain options, dockerode copies them all into the URL, secrets included.
            docker.createContainer({ _query: { name }, _body: body, abortSignal } as never),
          )
          // 409: an earlier call, whose reply we never saw, got there first.
          .catch(tolerate(409));
      });
    } catch (error) {
      if (error instanceof Refused) await this.#files.remove(name);
      throw explained(what, error);
    }
    const container = await findContainer(this.#engine, name, signal);
    if (!container)
      throw new Unavailable(`cannot ${what}: Docker is still busy with a container of that name`);
    return container;
  }

  async #fit(
    given: WorkloadSpec,
    extraHosts: readonly string[],
    signal?: AbortSignal,
  ): Promise<WorkloadSpec> {
    let spec = await fitToPodman(this.#engine, given, signal);
    const proxies = proxyVariables(this.#engine.endpoint.host);
    if (Object.keys(proxies).length > 0) {
      const agent = LABEL.task in spec.labels ? [await this.#networks.defaultGateway(signal)] : [];
      spec = withProxies(spec, proxies, [...agent, ...extraHosts.map((entry) => entry.replace(/:.*/, ''))]);
    }
    const isLabelled =
      spec.mounts?.some(({ type }) => type === 'bind') && (await this.#engine.hasSelinux(signal));
    return isLabelled ? withSelinuxLabels(spec, this.#stateFolder) : spec;
  }

  async start(id: string, signal?: AbortSignal): Promise<void> {
    const exactId = /^[0-9a-f]{64}$/.test(id) ? id : (await findContainer(this.#engine, id, signal))?.Id;
    // The engine would run an exited container again, so look and start in one turn.
    await this.#starts.take(exactId ?? id, async () => {
      const container = exactId && (await findContainer(this.#engine, exactId, signal));
      if (!container) throw new NotFound(`cannot start ${id}: there is no such container`);
      if (container.State.Status !== 'created') return;
      const what = `start ${nameOf(container)}`;
      try {
        await this.#engine
          .call({ what, signal, refusesWith500: true }, (docker, abortSignal) =>
            docker.getContainer(container.Id).start({ abortSignal }),
          )
          .catch(tolerate(304));
      } catch (error) {
        throw explained(what, error);
      }
    });
  }

  async stop(id: string, graceMs: number, signal?: AbortSignal): Promise<void> {
    const container = await findContainer(this.#engine, id, signal);
    if (!container?.State.Running) return;
    if (await askToEnd(this.#engine, container, graceMs, signal)) return;
    const t = Math.ceil(graceMs / 1000);
    const timeoutMs = t * 1000 + this.#engine.settings.callTimeoutMs;
    await this.#engine
      .callToStop({ what: `stop ${nameOf(container)}`, signal, timeoutMs }, (docker, abortSignal) =>
        docker.getContainer(container.Id).stop({ t, abortSignal }),
      )
      .catch(tolerate(304, 404));
    await this.#until(container, (now) => !now?.State.Running, 'stop', signal);
  }

  async remove(id: string, signal?: AbortSignal): Promise<void> {
    const container = await findContainer(this.#engine, id, signal);
    if (!container) {
      const owner = this.#files.owners().find((each) => each.id === id || each.name === id);
      if (owner) await this.#dropOrphanedFiles(owner.name, signal);
      return;
    }
    const name = nameOf(container);
    await this.#names.take(name, async () => {
      await this.#volumes.release(container);
      const removed = await this.#engine
        .call({ what: `remove ${name}`, signal }, async (docker, abortSignal) => {
          // An image's VOLUME gives each container a new unnamed volume. An executor's would pile up run by run.
          const v = Object.hasOwn(container.Config.Labels ?? {}, LABEL.task);
          await docker.getContainer(container.Id).remove({ force: true, v, abortSignal });
          return true;
        })
        // 409: an earlier removal is still under way.
        .catch(tolerate(404, 409));
      if (removed) return this.#files.remove(name);
      await this.#until(container, (now) => !now, 'remove', signal);
      if (!(await findContainer(this.#engine, name, signal))) await this.#files.remove(name);
    });
  }

  async tidy(labels: Labels, signal?: AbortSignal): Promise<void> {
    for (const owner of this.#files.owners()) {
      if (carries(owner.labels, labels)) await this.#dropOrphanedFiles(owner.name, signal);
    }
    await this.#networks.tidy(labels, (network) => this.#services.isServed(network), signal);
  }

  #dropOrphanedFiles(name: string, signal?: AbortSignal): Promise<void> {
    return this.#names.take(name, async () => {
      if (!(await findContainer(this.#engine, name, signal))) await this.#files.remove(name);
    });
  }

  async #until(
    container: ContainerInspectInfo,
    done: (now: ContainerInspectInfo | undefined) => boolean,
    verb: string,
    signal?: AbortSignal,
  ): Promise<void> {
    const deadline = performance.now() + this.#engine.settings.callTimeoutMs;
    while (!done(await findContainer(this.#engine, container.Id, signal))) {
      if (performance.now() > deadline) {
        throw new Unavailable(`cannot ${verb} ${nameOf(container)}: Docker has not finished doing so`);
      }
      await pause(POLL_MS, signal);
    }
  }
}
