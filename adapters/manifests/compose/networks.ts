/** The networks that a service is on. */
import type { ContainerSpec } from '../../../machines/applications/spec.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { own } from '../../../machines/kit/own.ts';
import type { Attachment } from '../../../machines/workloads/workload.ts';
import { stated } from '../fields.ts';
import type { ComposeNetwork } from './model.ts';
import { resourceLabels, type ServiceAtHand } from './service.ts';

const MODES = new Map<string, ContainerSpec['networkMode']>([
  ['host', 'host'],
  ['none', 'none'],
  ['bridge', 'default'],
  ['default', 'default'],
]);

function settingsOf({
  driver,
  driver_opts,
  internal,
  attachable,
  enable_ipv6,
  ipam,
}: ComposeNetwork): Attachment['docker'] {
  const pools = ipam?.config?.map(({ subnet, gateway, ip_range, aux_addresses }) =>
    stated({ Subnet: subnet, Gateway: gateway, IPRange: ip_range, AuxiliaryAddresses: aux_addresses }),
  );
  const Driver = driver === 'bridge' ? undefined : driver;
  // The agent picks the addresses of a plain bridge, since the engine has room for few.
  const hasAddressing = Boolean(pools?.length || (ipam?.driver ?? 'default') !== 'default' || Driver);
  return stated({
    Driver,
    Options: driver_opts,
    Internal: internal,
    Attachable: attachable,
    EnableIPv6: enable_ipv6,
    IPAM: hasAddressing && { Driver: ipam?.driver ?? 'default', Config: pools ?? [] },
  });
}

/** The names that other services' `links` give this one. */
function linkedNames({ project, name }: ServiceAtHand): string[] {
  return Object.values(project.services).flatMap(({ links = [] }) =>
    links.flatMap((link) => (link.startsWith(`${name}:`) ? link.slice(name.length + 1) : [])),
  );
}

export function networkingOf(
  at: ServiceAtHand,
): Pick<ContainerSpec, 'networkMode' | 'joins'> & { networks: Attachment[] } {
  const { project, service, path, report } = at;
  const { network_mode: mode } = service;
  if (mode?.startsWith('service:'))
    return { networkMode: 'none', joins: mode.slice('service:'.length), networks: [] };
  if (mode !== undefined) {
    if (!MODES.has(mode))
      report.error([...path, 'network_mode'], 'Troupe honours host, none, bridge and service:NAME');
    return { networkMode: MODES.get(mode) ?? 'none', networks: [] };
  }
  const networks = Object.entries(service.networks ?? {})
    .sort(([a, one], [b, other]) => (other?.priority ?? 0) - (one?.priority ?? 0) || (a < b ? -1 : 1))
    .map(([key, attachment]): Attachment => {
      const network = certain(own(project.networks ?? {}, key));
      const made = {
        labels: resourceLabels(project, 'network', key, network.labels),
        docker: settingsOf(network),
      };
      return {
        name: network.name,
        aliases: [...(attachment?.aliases ?? []), ...linkedNames(at)],
        ...stated({ ipv4: attachment?.ipv4_address, ipv6: attachment?.ipv6_address }),
        ...(network.external ? { external: true } : stated(made)),
      };
    });
  return { networkMode: 'none', networks };
}
