import type { V1HostAlias, V1Service } from '@kubernetes/client-node';
import type { ServiceSpec } from '../../../actors/ports/runtime.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { carries, LABEL, type Labels, type WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import { childController, pause } from '../shared/signals.ts';
import { type Api, SERVICES, tolerate } from './api/api.ts';
import {
  ANNOTATION,
  clusterLabels,
  givenLabels,
  isDnsLabel,
  metadataOf,
  NETWORK_LABEL,
  SERVICE_LABEL,
  selectorOf,
  serviceName,
} from './names.ts';
import type { Pods } from './pods/pods.ts';

/** The Services of tasks, and the headless ones through which an application's Pods find each other. */
export class ClusterServices {
  readonly #api: Api;
  readonly #pods: Pods;
  /** By a Service's name, the latest call that exposes it. */
  readonly #exposed = new Map<string, AbortSignal>();

  constructor(api: Api, pods: Pods) {
    this.#api = api;
    this.#pods = pods;
  }

  /** The Service goes on serving after `signal` aborts, so that it outlives the agent. `tidy` removes it. */
  async expose(
    { hostname, labels, selector, ports, ...service }: ServiceSpec,
    signal: AbortSignal,
  ): Promise<string> {
    const name = serviceName(hostname.replace(/\.[^.]+\.svc$/, ''));
    this.#exposed.set(name, signal);
    onAbort(signal, () => this.#exposed.get(name) === signal && this.#exposed.delete(name));
    const metadata = metadataOf(name, labels, {
      labels: { [SERVICE_LABEL]: service.name },
      annotations: { [ANNOTATION.hostname]: hostname },
    });
    const spec = {
      selector: clusterLabels(selector),
      ports: ports.map(({ port, targetPort }) => ({ name: `tcp-${port}`, port, targetPort })),
    };
    await this.#ensure({ metadata, spec }, signal);
    void this.#guard({ metadata, spec }, signal);
    return hostname;
  }

  /** Makes the Service again if someone deletes it, since its clients would wait for ever. */
  async #guard(service: V1Service, signal: AbortSignal): Promise<void> {
    const name = service.metadata?.name ?? '';
    const scope = childController(signal, this.#api.closed).signal;
    for (;;) {
      await pause(this.#api.settings.pollMs, scope);
      if (scope.aborted || this.#exposed.get(name) !== signal) return;
      await this.#api
        .json({ what: `look for the Service ${name}`, kind: SERVICES, name, signal: scope })
        .catch(tolerate(404))
        .then((found) => found ?? this.#ensure(service, scope))
        .catch(() => {});
    }
  }

  async ensureNetwork({ network }: WorkloadSpec, signal?: AbortSignal): Promise<void> {
    if (network?.kind !== 'named') return;
    const selector = clusterLabels({ [NETWORK_LABEL]: network.name });
    const spec = { clusterIP: 'None', publishNotReadyAddresses: true, selector };
    await this.#ensure({ metadata: metadataOf(serviceName(network.name), network.labels), spec }, signal);
  }

  /** Hosts entries for names that the cluster's DNS lacks, as when a manifest names another namespace. */
  async aliasesFor(
    { name, labels, reaches = [], peers = [] }: WorkloadSpec,
    signal?: AbortSignal,
  ): Promise<V1HostAlias[]> {
    const aliases: V1HostAlias[] = [];
    for (const wanted of reaches) {
      const owner = { [LABEL.agent]: labels[LABEL.agent] ?? '' };
      const [service] = await this.#list({ ...owner, [SERVICE_LABEL]: wanted }, signal);
      if (!service) throw new Unavailable(`${name} waits for the service ${wanted} to be exposed`);
      const { metadata, spec } = service;
      const hostname = metadata?.annotations?.[ANNOTATION.hostname];
      if (hostname && hostname !== `${metadata?.name}.${metadata?.namespace}.svc`)
        aliases.push({ ip: spec?.clusterIP ?? '', hostnames: [hostname] });
    }
    for (const peer of peers) {
      const ip = (await this.#pods.find(peer.id, signal))?.status?.podIP;
      if (!ip) throw new Unavailable(`${name} waits for ${peer.name} to have an address`);
      // For any other name Kubernetes would refuse the whole Pod.
      const hostname = peer.name.toLowerCase();
      if (hostname.split('.').every(isDnsLabel)) aliases.push({ ip, hostnames: [hostname] });
    }
    return aliases;
  }

  async tidy(labels: Labels, signal?: AbortSignal): Promise<void> {
    const services = await this.#list(labels, signal);
    const pods = services.length > 0 ? await this.#pods.list({}, signal) : [];
    for (const { metadata: { name = '', uid } = {}, spec: { selector = {}, clusterIP } = {} } of services) {
      const isUsed = pods.some(
        ({ metadata, spec }) =>
          carries(metadata?.labels ?? {}, selector) || spec?.hostAliases?.some(({ ip }) => ip === clusterIP),
      );
      if (isUsed || this.#exposed.has(name)) continue;
      const call = { what: `remove the Service ${name}`, kind: SERVICES, name, signal };
      await this.#api
        .json({ ...call, method: 'DELETE', body: { preconditions: { uid } } })
        .catch(tolerate(404, 409));
    }
  }

  async #list(labels: Labels, signal?: AbortSignal): Promise<V1Service[]> {
    const call = {
      what: 'list Services',
      kind: SERVICES,
      query: { labelSelector: selectorOf(labels) },
      signal,
    };
    return (await this.#api.list<V1Service>(call)).items;
  }

  async #ensure(service: V1Service, signal?: AbortSignal): Promise<void> {
    const name = service.metadata?.name;
    const call = { what: `make the Service ${name}`, kind: SERVICES, signal };
    const old = await this.#api.json<V1Service>({ ...call, name }).catch(tolerate(404));
    if (!old) {
      const made = await this.#api.json({ ...call, method: 'POST', body: service }).catch(tolerate(409));
      return made ? undefined : this.#ensure(service, signal);
    }
    if (!carries(givenLabels(old) ?? {}, givenLabels(service) ?? {}))
      throw new Refused(`cannot ${call.what}: the name is taken by a Service of someone else's`);
    await this.#api.json({ ...call, name, method: 'PATCH', body: service });
  }
}
