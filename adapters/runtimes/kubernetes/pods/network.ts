import { ownerLabels } from '../../../../machines/applications/placement.ts';
import { LABEL, type WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { serviceName } from '../names.ts';
import { unsupported } from './volumes.ts';

/** A Pod is on one network, so of a project's networks it can have only a single plain one. */
export function onOneNetwork(spec: WorkloadSpec): WorkloadSpec {
  const { network, networks = [], labels, containerName } = spec;
  if (network?.kind !== 'none' && network?.kind !== 'container' && networks.length === 0) return spec;
  const [only, other] = networks;
  if (network?.kind !== 'none' || !only)
    throw unsupported(
      only ? 'networks' : 'network_mode',
      'Pods of other applications are reached through a Service',
    );
  if (other || only.external || only.ipv4 || only.ipv6 || only.docker)
    throw unsupported('networks', 'a Pod is on one network, which has no settings');
  const aliases = only.aliases.filter((alias, index) => index === 0 || alias !== containerName);
  const owner = ownerLabels(labels[LABEL.agent] ?? '', labels[LABEL.application] ?? '');
  return {
    ...spec,
    network: {
      kind: 'named',
      name: serviceName(`${labels[LABEL.agent]}_${only.name}`),
      labels: owner,
      aliases,
    },
  };
}
