import { createHash } from 'node:crypto';
import type { ServiceSpec } from '../../../../actors/ports/runtime.ts';
import { Unavailable } from '../../../../machines/kit/errors.ts';
import { LABEL, type Labels, type WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { Forwarders } from '../../shared/forwarder.ts';
import type { Prepared } from '../config.ts';
import { hostOf, labelFilter, listContainers, OWN_LABEL_PREFIX } from '../containers.ts';
import type { Engine } from '../engine/engine.ts';
import { gatewayOf, type Networks, reachesLabel } from './networks.ts';

const HOSTNAME_LABEL = `${OWN_LABEL_PREFIX}hostname`;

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

  constructor(engine: Engine, networks: Networks) {
    this.#engine = engine;
    this.#networks = networks;
    this.#forwarders = new Forwarders(engine.closed);
  }

  isServed(network: string): boolean {
    return this.#forwarders.serves(network);
  }

  expose(service: ServiceSpec, signal: AbortSignal): Promise<string> {
    const name = serviceNetwork(service.name, service.labels);
    const labels = { ...service.labels, [HOSTNAME_LABEL]: service.hostname };
    return this.#networks.holding([name], async () => {
      const old = await this.#networks.find(name, signal);
      const oldHostname = old?.Labels?.[HOSTNAME_LABEL];
      if (old && oldHostname && oldHostname !== service.hostname) await this.#networks.remove(old, signal);
      const network = await this.#networks.ensure({ name, labels, prefix: 29, internal: true }, signal);
      await this.#forwarders.serve(
        name,
        service,
        gatewayOf(network),
        this.#locator(service.selector),
        signal,
      );
      return service.hostname;
    });
  }

  /** What a container needs to dial the services that it reaches. Call it while holding their networks. */
  async routesFor(spec: WorkloadSpec, signal?: AbortSignal): Promise<Omit<Prepared, 'fileMounts'>> {
    const extraHosts: string[] = [];
    const labels: Record<string, string> = {};
    for (const service of spec.reaches ?? []) {
      const network = await this.#networks.find(serviceNetwork(service, spec.labels), signal);
      if (!network) throw new Unavailable(`${spec.name} waits for the service ${service} to be exposed`);
      extraHosts.push(`${network.Labels?.[HOSTNAME_LABEL]}:${gatewayOf(network)}`);
      labels[reachesLabel(network.Name)] = '1';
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
