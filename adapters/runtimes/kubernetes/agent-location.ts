import { hostname, networkInterfaces } from 'node:os';
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { Refused } from '../../../machines/kit/errors.ts';
import { type Api, NODES, PODS, tolerate } from './api/api.ts';

/** Where the agent is, as the cluster sees it. */
export class AgentLocation {
  readonly #api: Api;
  #node: string | undefined;
  #pod: { readonly found: V1Pod | undefined } | undefined;
  /** What `host` last gave. */
  knownHost: string | undefined;

  constructor(api: Api, node: string | undefined) {
    this.#api = api;
    this.#node = node;
  }

  get knownNode(): string | undefined {
    return this.#node;
  }

  async node(signal?: AbortSignal): Promise<string> {
    this.#node ??= (await this.#ownNode(signal))?.name;
    if (this.#node !== undefined) return this.#node;
    throw new Refused(
      "it needs the agent's disk or ports, and the agent is on no node of the cluster; " +
        'run it in the cluster, or give --node or --state-claim',
    );
  }

  /** The Pod that the agent runs in, if that is in the namespace of its workloads. */
  async ownPod(signal?: AbortSignal): Promise<V1Pod | undefined> {
    if (!process.env.KUBERNETES_SERVICE_HOST) return undefined;
    const call = { what: "look for the agent's Pod", kind: PODS, name: hostname(), signal };
    return (this.#pod ??= { found: await this.#api.json<V1Pod>(call).catch(tolerate(404)) }).found;
  }

  /** The address by which we reach the API server is the one by which the cluster can reach us. */
  async host(signal?: AbortSignal): Promise<string> {
    if (this.#api.localAddress === undefined)
      await this.#api.json({ what: 'reach the cluster', kind: PODS, query: { limit: 1 }, signal });
    const local = this.#api.localAddress;
    const isLoopback = local === undefined || /^(127\.|::1$)/.test(local);
    const host = isLoopback ? (await this.#ownNode(signal))?.address : local;
    if (host === undefined) throw new Refused('Pods cannot reach this machine; run the agent in the cluster');
    return (this.knownHost = host);
  }

  async #ownNode(signal?: AbortSignal): Promise<{ name?: string; address: string } | undefined> {
    const what = "find the agent's node (--node names it)";
    const { items } = await this.#api.list<V1Node>({ what, kind: NODES, signal });
    const own = new Set(
      Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address)),
    );
    return items
      .flatMap(({ metadata, status }) =>
        (status?.addresses ?? []).map(({ address }) => ({ name: metadata?.name, address })),
      )
      .find(({ address }) => own.has(address));
  }
}
