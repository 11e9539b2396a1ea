/** How an executor's container reaches those of an application. */
import type { EndpointSettings, NetworkConnectOptions } from 'dockerode';
import { Unavailable } from '../../../../machines/kit/errors.ts';
import type { WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { addressIn, findContainer, hostOf, isDefaultNetwork } from '../containers.ts';
import { type Engine, tolerate } from '../engine/engine.ts';
import type { Networks } from './networks.ts';

/** The entries for its hosts file, and the networks that it must join besides the default bridge. */
export async function routesToPeers(
  engine: Engine,
  known: Networks,
  { name, peers = [] }: WorkloadSpec,
  signal?: AbortSignal,
): Promise<{ hosts: string[]; networks: string[] }> {
  const hosts: string[] = [];
  const networks = new Set<string>();
  for (const peer of peers) {
    const container = await findContainer(engine, peer.id, signal);
    const host = container?.State.Running ? hostOf(container) : undefined;
    if (!container || !host) throw new Unavailable(`${name} waits for ${peer.name} to run`);
    const network = addressIn(container)?.network;
    hosts.push(`${peer.name}:${network === undefined ? await known.defaultGateway(signal) : host}`);
    if (network !== undefined && !isDefaultNetwork(network)) networks.add(network);
  }
  return { hosts, networks: [...networks] };
}

export async function joinNetwork(
  engine: Engine,
  container: string,
  network: string,
  signal?: AbortSignal,
  endpoint?: EndpointSettings,
): Promise<void> {
  const body = { Container: container, EndpointConfig: endpoint };
  await engine
    .call(
      { what: `connect to the network ${network}`, signal, refusesWith500: endpoint !== undefined },
      (docker, abortSignal) =>
        docker.getNetwork(network).connect({ _query: {}, _body: body, abortSignal } as NetworkConnectOptions),
    )
    .catch((error: unknown) => {
      tolerate(404)(error);
      throw new Unavailable(`the network ${network} has just been removed`);
    });
}
