import { createHash } from 'node:crypto';
import { isIPv4 } from 'node:net';
import type { NetworkInspectInfo } from 'dockerode';
import type { ServiceSpec } from '../../../../actors/ports/runtime.ts';
import { backoffMs } from '../../../../machines/kit/backoff.ts';
import { Unavailable } from '../../../../machines/kit/errors.ts';
import { onAbort } from '../../../../machines/kit/waiting.ts';
import { LABEL, type Labels, type WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { Forwarders } from '../../shared/forwarder.ts';
import { pause } from '../../shared/signals.ts';
import type { Prepared } from '../config.ts';
import { hostOf, labelFilter, listContainers, OWN_LABEL_PREFIX } from '../containers.ts';
import type { Engine } from '../engine/engine.ts';
import { chunksOf, messagesOf } from '../engine/streams.ts';
import type { EngineEvent } from '../events.ts';
import { ensureAnchor } from './anchors.ts';
import { gatewayOf, type Networks, reachesLabel } from './networks.ts';

const HOSTNAME_LABEL = `${OWN_LABEL_PREFIX}hostname`;
const PREFIX = 29;

interface Exposure {
  readonly service: ServiceSpec;
  readonly signal: AbortSignal;
  /** Where the agent listens. */
  gateway: string | undefined;
}

/** Agents that share an engine may each have a service of one name. */
export function serviceNetwork(name: string, labels: Labels): string {
  const owner = createHash('sha256').update(labels[LABEL.agent] ?? '');
  return `${name}-service-${owner.digest('hex').slice(0, 8)}`;
}

/**
 * A service is an empty network whose gateway is its address: the engine keeps that address on the host while
 * agents and servers come and go. The agent listens there, and clients find it in their hosts file.
 */
export class DockerServices {
  readonly #engine: Engine;
  readonly #networks: Networks;
  readonly #forwarders: Forwarders;
  /** By the network's name. */
  readonly #exposed = new Map<string, Exposure>();
  #isGuarding = false;

  constructor(engine: Engine, networks: Networks) {
    this.#engine = engine;
    this.#networks = networks;
    this.#forwarders = new Forwarders(engine.closed);
  }

  isServed(network: string): boolean {
    return this.#exposed.has(network) || this.#forwarders.serves(network);
  }

  async expose(service: ServiceSpec, signal: AbortSignal): Promise<string> {
    const name = serviceNetwork(service.name, service.labels);
    const exposure: Exposure = { service, signal, gateway: undefined };
    await this.#networks.holdDefaultGateway(signal);
    await this.#networks.holding([name], async () => {
      const old = await this.#networks.find(name, signal);
      const oldHostname = old?.Labels?.[HOSTNAME_LABEL];
      if (old && oldHostname && oldHostname !== service.hostname) await this.#networks.remove(old, signal);
      await this.#provide(name, exposure);
      this.#exposed.set(name, exposure);
    });
    onAbort(signal, () => this.#exposed.get(name) === exposure && this.#exposed.delete(name));
    if (!this.#isGuarding) void this.#guard();
    this.#isGuarding = true;
    return service.hostname;
  }

  /** Makes the network and the listeners, as far as they are missing. Call it while holding the network. */
  async #provide(name: string, exposure: Exposure): Promise<NetworkInspectInfo> {
    const { service, signal } = exposure;
    const labels = { ...service.labels, [HOSTNAME_LABEL]: service.hostname };
    // Clients that run have the old address in their hosts file.
    const former = exposure.gateway ?? (await this.#knownToClients(name, signal));
    const subnet = former && `${former}/${PREFIX}`;
    const network = await this.#networks.ensure(
      { name, labels, prefix: PREFIX, subnet, internal: true },
      signal,
    );
    await ensureAnchor(this.#engine, name, signal);
    const gateway = gatewayOf(network);
    if (gateway !== exposure.gateway)
      await this.#forwarders.serve(name, service, gateway, this.#locator(service.selector), signal);
    exposure.gateway = gateway;
    return network;
  }

  async #knownToClients(name: string, signal: AbortSignal): Promise<string | undefined> {
    const label = reachesLabel(name);
    const clients = await listContainers(this.#engine, { label: [label], status: ['running'] }, signal);
    return clients.map(({ Labels }) => Labels[label] ?? '').find((address) => isIPv4(address));
  }

  /** `docker system prune` takes a service's network for unused, so each is made again when it goes. */
  async #guard(): Promise<void> {
    const engine = this.#engine;
    const { reconnectMs } = engine.settings;
    const filters = { type: ['network', 'pod'], event: ['destroy', 'remove', 'stop'] };
    const request = { method: 'GET', path: '/events', query: { filters } } as const;
    for (let failures = 1; !engine.closed.aborted; failures++) {
      await engine
        .scoped(undefined, async (scope) => {
          const reply = await engine.open({ what: 'watch networks' }, scope, request);
          await this.#mend([...this.#exposed.keys()]);
          failures = 1;
          for await (const { Actor } of messagesOf<EngineEvent>(chunksOf(reply, scope.signal)))
            await this.#mend(
              [...this.#exposed.keys()].filter((name) => Actor?.Attributes?.name?.endsWith(name)),
            );
        })
        .catch(() => {});
      await pause(backoffMs({ firstMs: reconnectMs, longestMs: 20 * reconnectMs }, failures), engine.closed);
    }
  }

  /** Tries them all before it rejects. */
  async #mend(names: readonly string[]): Promise<void> {
    const mending = names.map((name) => this.#networks.holding([name], () => this.#find(name)));
    await Promise.allSettled(mending);
    await Promise.all(mending);
  }

  #find(name: string, signal?: AbortSignal): Promise<NetworkInspectInfo | undefined> {
    const exposure = this.#exposed.get(name);
    return exposure ? this.#provide(name, exposure) : this.#networks.find(name, signal);
  }

  /** What a container needs to dial the services that it reaches. Call it while holding their networks. */
  async routesFor(spec: WorkloadSpec, signal?: AbortSignal): Promise<Prepared> {
    const extraHosts: string[] = [];
    const labels: Record<string, string> = {};
    for (const service of spec.reaches ?? []) {
      const network = await this.#find(serviceNetwork(service, spec.labels), signal);
      if (!network) throw new Unavailable(`${spec.name} waits for the service ${service} to be exposed`);
      extraHosts.push(`${network.Labels?.[HOSTNAME_LABEL]}:${gatewayOf(network)}`);
      labels[reachesLabel(network.Name)] = gatewayOf(network);
    }
    return { extraHosts, labels };
  }

  #locator(selector: Labels): (signal: AbortSignal) => Promise<string | undefined> {
    const filters = { label: labelFilter(selector), status: ['running'] };
    let host: string | undefined;
    return async (signal) => {
      try {
        const [newest] = await listContainers(this.#engine, filters, signal);
        host = newest && hostOf(newest);
      } catch {
        // Containers outlive an outage of the engine, so the last address is the best guess.
      }
      return host;
    };
  }
}
