import type { ContainerInfo, NetworkInspectInfo } from 'dockerode';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { type Attachment, carries, LABEL, type Labels } from '../../../../machines/workloads/workload.ts';
import { Turns } from '../../../../machines/kit/turns.ts';
import { labelFilter, listContainers, OWN_LABEL_PREFIX } from '../containers.ts';
import { type Engine, EngineRefusal, tolerate } from '../engine/engine.ts';
import { ANCHOR_LABEL, announceChanges, ensureAnchor, removeAnchor } from './anchors.ts';
import { firstHostOf, freeSubnet, hostSubnets } from './subnets.ts';

export interface NetworkPlan {
  readonly name: string;
  readonly labels: Labels;
  readonly prefix: number;
  /** The subnet that it had before, which it gets again if that is still free. */
  readonly subnet?: string;
  readonly internal?: boolean;
  readonly docker?: Attachment['docker'];
}

const ALLOCATION_ATTEMPTS = 32;
/** Room for 253 containers. */
const USERS_PREFIX = 24;

function sharedBy(owner: Labels): Labels {
  return { [LABEL.agent]: owner[LABEL.agent] ?? '', [`${OWN_LABEL_PREFIX}shared`]: '1' };
}

/** The label on a container that has this network's gateway in its hosts file. Its value is that gateway. */
export function reachesLabel(network: string): string {
  return `${OWN_LABEL_PREFIX}reaches.${network}`;
}

export function gatewayOf({ Name, IPAM }: NetworkInspectInfo): string {
  for (const { Subnet = '', Gateway } of IPAM?.Config ?? []) {
    // The engine leaves the gateway out when it chose it itself.
    const first = firstHostOf(Subnet);
    if (first) return Gateway || first;
  }
  throw new Refused(`the Docker network ${Name} has no IPv4 address`);
}

export class Networks {
  readonly #engine: Engine;
  readonly #turns = new Turns();
  readonly #allocations = new Turns();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Keeps `tidy` off these networks while `job` runs. Taking them in order rules out a deadlock. */
  holding<T>(names: readonly string[], job: () => Promise<T>): Promise<T> {
    const [first, ...rest] = [...new Set(names)].sort();
    return first === undefined ? job() : this.#turns.take(first, () => this.holding(rest, job));
  }

  async find(name: string, signal?: AbortSignal): Promise<NetworkInspectInfo | undefined> {
    // Podman lists its default network as "bridge", and filters by another name.
    const filters: Record<string, string[]> = name === 'bridge' ? { driver: [name] } : { name: [name] };
    return (await this.#list(filters, signal)).find(({ Name }) => Name === name);
  }

  /** The host's address on the network that containers are on unless they are given another. */
  async defaultGateway(signal?: AbortSignal): Promise<string> {
    const bridge = await this.find('bridge', signal);
    if (!bridge) throw new Refused('Docker has no default bridge, so containers cannot reach the agent');
    return gatewayOf(bridge);
  }

  /** Sees to it that the host has that address, and that containers go on reaching it. */
  async holdDefaultGateway(signal?: AbortSignal): Promise<void> {
    if (!(await this.#engine.isPodman(signal))) return;
    await this.holding(['bridge'], () => ensureAnchor(this.#engine, 'bridge', signal));
    await announceChanges(await this.defaultGateway(signal));
  }

  /** Call it while `holding` the network. */
  async ensure(plan: NetworkPlan, signal?: AbortSignal): Promise<NetworkInspectInfo> {
    if (!/^[a-zA-Z0-9][\w.-]*$/.test(plan.name)) {
      throw new Refused(`${JSON.stringify(plan.name)} is not a valid network name`);
    }
    const network =
      (await this.find(plan.name, signal)) ??
      (await this.#allocations.take('', () => this.#create(plan, signal)));
    if (!carries(network.Labels ?? {}, plan.labels)) {
      throw new Refused(`the network name ${plan.name} is taken by a network that is not ours`);
    }
    return network;
  }

  /** Makes the network unless it exists. `owner` labels the application. Call it while `holding` the network. */
  async provide(
    { name, external, shared, labels, docker }: Attachment,
    owner: Labels,
    signal?: AbortSignal,
  ): Promise<void> {
    if (await this.find(name, signal)) return;
    if (external) throw new Refused(`the external network ${name} does not exist`);
    const ours = shared ? sharedBy(owner) : owner;
    const plan = { name, labels: { ...labels, ...ours }, prefix: USERS_PREFIX, docker };
    await this.#allocations.take('', () => this.#create(plan, signal));
  }

  async remove({ Id, Name }: NetworkInspectInfo, signal?: AbortSignal): Promise<void> {
    await removeAnchor(this.#engine, Name, signal);
    await this.#engine
      .call({ what: `remove the network ${Name}`, signal }, (docker, abortSignal) =>
        docker.getNetwork(Id).remove({ abortSignal }),
      )
      // Somebody may have attached a container since we looked. Podman says so with status 500.
      .catch((error: unknown) => /is being used/.test(messageOf(error)) || tolerate(403, 404, 409)(error));
  }

  async tidy(labels: Labels, isServed: (name: string) => boolean, signal?: AbortSignal): Promise<void> {
    // A shared network goes with the last application that uses it.
    const ours = (await this.#list({ label: labelFilter(MADE_BY_US) }, signal)).filter(
      ({ Labels: own = {} }) =>
        carries(own, labels) || (LABEL.application in labels && carries(own, sharedBy(labels))),
    );
    for (const network of ours) {
      await this.holding([network.Name], async () => {
        if (isServed(network.Name)) return;
        // The engine would let us remove a network from under a container that is not running.
        const members = (await listContainers(this.#engine, { network: [network.Name] }, signal)).filter(
          ({ Labels: own }) => !(ANCHOR_LABEL in (own ?? {})),
        );
        // An executor is only a guest in an application's network.
        const isGuest = ({ Labels: own }: ContainerInfo): boolean =>
          LABEL.application in (network.Labels ?? {}) && LABEL.task in (own ?? {});
        if (!members.every(isGuest)) return;
        if ((await listContainers(this.#engine, { label: [reachesLabel(network.Name)] }, signal)).length > 0)
          return;
        for (const { Id } of members) await this.#disconnect(network, Id, signal);
        await this.remove(network, signal);
      });
    }
  }

  async #disconnect(
    { Id, Name }: NetworkInspectInfo,
    container: string,
    signal?: AbortSignal,
  ): Promise<void> {
    const body = { Container: container, Force: true };
    await this.#engine
      .call({ what: `disconnect from the network ${Name}`, signal }, (docker, abortSignal) =>
        docker.getNetwork(Id).disconnect({ _query: {}, _body: body, abortSignal }),
      )
      .catch(tolerate(403, 404, 409));
  }

  #list(filters: Record<string, string[]>, signal?: AbortSignal): Promise<NetworkInspectInfo[]> {
    return this.#engine.call({ what: 'list networks', signal }, (docker, abortSignal) =>
      docker.listNetworks({ filters, abortSignal }),
    );
  }

  async #create(plan: NetworkPlan, signal?: AbortSignal): Promise<NetworkInspectInfo> {
    const { subnetPools } = this.#engine.settings;
    const what = `create the network ${plan.name}`;
    const lost: string[] = [];
    while (lost.length < ALLOCATION_ATTEMPTS) {
      const existing = await this.#list({}, signal);
      const taken = existing.flatMap(({ IPAM }) =>
        (IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []),
      );
      const pools = plan.subnet ? [plan.subnet, ...subnetPools] : subnetPools;
      const subnet = freeSubnet(pools, plan.prefix, [...taken, ...lost, ...hostSubnets()]);
      if (!subnet)
        throw new Refused(`cannot ${what}: no subnet is free in ${subnetPools.join(', ')} (--subnet-pool)`);
      const body = {
        Name: plan.name,
        CheckDuplicate: true,
        Driver: 'bridge',
        Internal: plan.internal,
        Labels: { ...plan.labels, ...MADE_BY_US },
        IPAM: { Driver: 'default', Config: [{ Subnet: subnet, Gateway: firstHostOf(subnet) }] },
        ...plan.docker,
      };
      try {
        await this.#engine.call({ what, signal, refusesWith500: true }, (docker, abortSignal) =>
          docker.createNetwork({ _query: {}, _body: body, abortSignal } as never),
        );
      } catch (error) {
        if (!(error instanceof EngineRefusal)) throw error;
        // Another agent on this engine took the subnet first, or our own earlier call has made the network.
        if (!(plan.docker?.IPAM ? /already exists/i : /overlap|already (exists|used)/i).test(error.said))
          throw error;
      }
      const made = await this.find(plan.name, signal);
      if (made) return made;
      lost.push(subnet);
    }
    throw new Unavailable(`cannot ${what}: others took each subnet that was tried`);
  }
}

const MADE_BY_US: Labels = { [`${OWN_LABEL_PREFIX}network`]: '1' };
