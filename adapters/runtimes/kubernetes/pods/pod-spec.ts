/** Turns a workload into a Pod and its Secret. */
import type {
  V1Affinity,
  V1HostAlias,
  V1OwnerReference,
  V1Pod,
  V1PodSpec,
  V1Secret,
  V1Toleration,
} from '@kubernetes/client-node';
import { OWN_LABEL } from '../../../../machines/applications/placement.ts';
import { hostInUrl, type WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { registryOf } from '../../shared/registry.ts';
import { ANNOTATION, GATE, isDnsLabel, metadataOf, NETWORK_LABEL, serviceName } from '../names.ts';
import { containerFor, variableKey } from './container.ts';
import { imageNamed } from './pod-state.ts';
import { unsupported, type Volumes } from './volumes.ts';

export interface PodSurroundings {
  /** The name for the Pod's Secret, should it need one. */
  readonly secret: string;
  readonly volumes: Volumes;
  /** Such as `default.svc.cluster.local`. */
  readonly serviceDomain: string;
  readonly hostAliases: V1HostAlias[];
  readonly node?: { readonly name: string; readonly required: boolean };
  readonly tolerations?: V1Toleration[];
  readonly controller?: V1OwnerReference;
  readonly agentHost: string | undefined;
  /** For a workload whose labels give none. */
  readonly stopGraceMs: number;
}

const FILES_VOLUME = 'troupe-files';
const PULL_KEY = '.dockerconfigjson';

const fileKey = (index: number): string => `file-${index}`;
const base64 = (contents: string | Uint8Array): string => Buffer.from(contents).toString('base64');

/** Whether it uses the disk or the ports of the agent's machine. */
export function needsNode(spec: WorkloadSpec, { volumes }: Volumes): boolean {
  return (
    volumes.some(({ hostPath }) => hostPath) || Boolean(spec.ports?.length) || spec.network?.kind === 'host'
  );
}

function secretData({
  container,
  env,
  files = [],
  imageAuth,
  secretEnv = [],
  image = '',
}: WorkloadSpec): Record<string, string> {
  const data: Record<string, string> = {};
  Object.entries(env).forEach(([name, value], index) => {
    if (!container || secretEnv.includes(name)) data[variableKey(index)] = base64(value);
  });
  files.forEach(({ contents }, index) => (data[fileKey(index)] = base64(contents)));
  if (imageAuth) {
    const { username, password } = imageAuth;
    data[PULL_KEY] = base64(
      JSON.stringify({ auths: { [registryOf(imageNamed(image))]: { username, password } } }),
    );
  }
  return data;
}

/** The Secret that this Pod refers to, if any. Kubernetes removes it with the Pod. */
export function secretFor(spec: WorkloadSpec, { metadata = {} }: V1Pod): V1Secret | undefined {
  const name = metadata.annotations?.[ANNOTATION.secret];
  if (name === undefined) return undefined;
  const owner = { apiVersion: 'v1', kind: 'Pod', name: spec.name, uid: metadata.uid ?? '' };
  return {
    metadata: metadataOf(name, spec.labels, { owner }),
    type: spec.imageAuth ? 'kubernetes.io/dockerconfigjson' : 'Opaque',
    immutable: true,
    data: secretData(spec),
  };
}

/** Not `nodeName`, which would pass by the scheduler and its gate. */
export function affinityFor({ name, required }: NonNullable<PodSurroundings['node']>): V1Affinity {
  const term = { matchFields: [{ key: 'metadata.name', operator: 'In', values: [name] }] };
  return {
    nodeAffinity: required
      ? { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } }
      : { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: term }] },
  };
}

function networkFor({ network, hostname }: WorkloadSpec, serviceDomain: string): Partial<V1PodSpec> {
  if (network?.kind === 'host') return { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' };
  if (network?.kind !== 'named') {
    const plain = hostname?.toLowerCase().replace(/[^a-z0-9]+/g, '-');
    return { hostname: plain?.slice(0, 63).replace(/^-|-$/g, '') };
  }
  const [alias = '', other] = new Set(network.aliases.map((each) => each.toLowerCase()));
  if (other !== undefined)
    throw unsupported(
      'hostname',
      `its siblings can know a Pod by one name only, so name the container ${other}`,
    );
  if (!isDnsLabel(alias))
    throw unsupported(
      `the name ${alias}`,
      'its siblings can find only a name of letters, digits and hyphens',
    );
  const subdomain = serviceName(network.name);
  return { hostname: alias, subdomain, dnsConfig: { searches: [`${subdomain}.${serviceDomain}`] } };
}

function hostAliasOf(entry: string): V1HostAlias {
  const [host = '', ...address] = entry.split(':');
  if (address[0] === 'host-gateway') throw unsupported('host-gateway in extraHosts');
  return { ip: address.join(':').replace(/^\[|\]$/g, ''), hostnames: [host] };
}

/** The Pod waits behind a scheduling gate, which is what makes it `created` and not yet started. */
export function podFor(spec: WorkloadSpec, around: PodSurroundings): V1Pod {
  const { name, labels, network, files = [] } = spec;
  const { secret, volumes, agentHost } = around;
  const callsAgent =
    agentHost &&
    spec.container &&
    Object.values(spec.env).some((value) => value.startsWith(`${hostInUrl(agentHost)}:`));
  const container = containerFor(spec, secret);
  const fileMounts = files.map(({ path }, index) => ({
    name: FILES_VOLUME,
    mountPath: path,
    subPath: fileKey(index),
    readOnly: true,
  }));
  const items = files.map(({ executable, mode }, index) => ({
    key: fileKey(index),
    path: fileKey(index),
    ...(executable && { mode: 0o555 }),
    ...(mode !== undefined && { mode }),
  }));
  const filesVolume = { name: FILES_VOLUME, secret: { secretName: secret, defaultMode: 0o444, items } };
  const volumeMounts = [...(container.volumeMounts ?? []), ...volumes.mounts, ...fileMounts];
  const sysctls = Object.entries(spec.sysctls ?? {}).map(([key, value]) => ({ name: key, value }));
  return {
    metadata: metadataOf(name, labels, {
      owner: around.controller,
      labels: network?.kind === 'named' ? { [NETWORK_LABEL]: network.name } : {},
      annotations: {
        ...(Object.keys(secretData(spec)).length > 0 && { [ANNOTATION.secret]: secret }),
        ...(callsAgent && { [ANNOTATION.agentHost]: agentHost }),
      },
    }),
    spec: {
      schedulingGates: [{ name: GATE }],
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: Math.ceil(
        Number(labels[OWN_LABEL.graceMs] ?? around.stopGraceMs) / 1000,
      ),
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      affinity: around.node && affinityFor(around.node),
      tolerations: around.tolerations,
      hostAliases: [...around.hostAliases, ...(spec.extraHosts ?? []).map(hostAliasOf)],
      imagePullSecrets: spec.imageAuth && [{ name: secret }],
      securityContext: { sysctls },
      ...networkFor(spec, around.serviceDomain),
      containers: [Object.assign(container, { volumeMounts })],
      volumes: [...volumes.volumes, ...(files.length > 0 ? [filesVolume] : [])],
    },
  };
}
