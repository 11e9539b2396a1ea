import type { ContainerCreateOptions, EndpointSettings, HostConfig, MountSettings, PortMap } from 'dockerode';
import { OWN_LABEL } from '../../../machines/applications/placement.ts';
import type {
  Attachment,
  Labels,
  Mount,
  PublishedPort,
  WorkloadSpec,
} from '../../../machines/workloads/workload.ts';

/** What the adapter has made ready for a container. */
export interface Prepared {
  readonly extraHosts: readonly string[];
  readonly labels: Labels;
}

const LOG_CAP = { 'max-size': '10m', 'max-file': '3' };

/** The body of `POST /containers/create`. */
export function containerConfig(spec: WorkloadSpec, prepared: Prepared): ContainerCreateOptions {
  const { network } = spec;
  const ports = network?.kind === 'host' ? [] : (spec.ports ?? []);
  const [first] =
    network?.kind === 'named' ? [network] : network?.kind === 'none' ? (spec.networks ?? []) : [];
  const graceMs = spec.labels[OWN_LABEL.graceMs];
  return {
    Image: spec.image,
    Entrypoint: copy(spec.entrypoint),
    ...(spec.interactive && { OpenStdin: true, StdinOnce: true }),
    Cmd: spec.args?.length ? [...spec.args] : undefined,
    Env: [...Object.entries(spec.env).map(([name, value]) => `${name}=${value}`), ...(spec.unset ?? [])],
    Labels: { ...spec.labels, ...prepared.labels },
    Hostname: spec.hostname,
    User: spec.user,
    WorkingDir: spec.workDir,
    // The engine stops containers by itself when the machine shuts down.
    StopTimeout: graceMs === undefined ? undefined : Math.ceil(Number(graceMs) / 1000),
    StopSignal: spec.stopSignal,
    ExposedPorts: Object.fromEntries(
      [...(spec.exposed ?? []), ...ports.map(portKey)].map((port) => [port, {}]),
    ),
    NetworkingConfig: first && { EndpointsConfig: { [first.name]: endpointOf(first) } },
    ...spec.docker?.config,
    HostConfig: {
      // The agent alone restarts, and needs the exit code and logs of what has ended.
      RestartPolicy: { Name: 'no' },
      AutoRemove: false,
      NetworkMode: first?.name ?? modeOf(network),
      PortBindings: portBindings(ports),
      ExtraHosts: [...prepared.extraHosts, ...(spec.extraHosts ?? [])],
      Init: spec.init,
      Binds: copy(spec.volumes),
      VolumeDriver: spec.volumeDriver,
      Mounts: (spec.mounts ?? []).map(mountConfig),
      Privileged: spec.privileged,
      ReadonlyRootfs: spec.readOnlyRoot,
      CapAdd: copy(spec.capAdd),
      CapDrop: copy(spec.capDrop),
      SecurityOpt: copy(spec.securityOpt),
      Sysctls: spec.sysctls,
      Ulimits: spec.ulimits?.map(({ name, soft, hard }) => ({ Name: name, Soft: soft, Hard: hard })),
      Devices: spec.devices?.map(({ hostPath, containerPath, permissions = 'rwm' }) => ({
        PathOnHost: hostPath,
        PathInContainer: containerPath,
        CgroupPermissions: permissions,
      })),
      DeviceRequests: spec.gpus
        ? [{ Count: spec.gpus === 'all' ? -1 : spec.gpus, Capabilities: [['gpu']] }]
        : undefined,
      Memory: spec.memoryBytes,
      NanoCpus: spec.cpus && Math.round(spec.cpus * 1e9),
      ShmSize: spec.shmBytes,
      LogConfig: logConfig(spec.logging),
      ...spec.docker?.hostConfig,
    },
  };
}

function modeOf(network: WorkloadSpec['network']): string {
  if (network?.kind === 'container') return `container:${network.id}`;
  return network?.kind === 'host' || network?.kind === 'none' ? network.kind : 'bridge';
}

export function endpointOf({ aliases, ipv4, ipv6 }: Attachment): EndpointSettings {
  return {
    Aliases: [...aliases],
    ...((ipv4 ?? ipv6) && { IPAMConfig: { IPv4Address: ipv4, IPv6Address: ipv6 } }),
  };
}

function copy(words: readonly string[] | undefined): string[] | undefined {
  return words && [...words];
}

function portKey({ containerPort, protocol }: PublishedPort): string {
  return `${containerPort}/${protocol}`;
}

function portBindings(ports: readonly PublishedPort[]): PortMap {
  const bindings: PortMap = {};
  for (const port of ports) {
    const choice = [port.hostPort, port.lastHostPort].filter(Boolean).join('-');
    (bindings[portKey(port)] ??= []).push({ HostIp: port.hostIp ?? '', HostPort: choice });
  }
  return bindings;
}

function logConfig({ driver = 'json-file', config }: WorkloadSpec['logging'] = {}): HostConfig['LogConfig'] {
  // Other drivers rotate by themselves or keep nothing here, and refuse these options.
  return { Type: driver, Config: driver === 'json-file' ? { ...LOG_CAP, ...config } : { ...config } };
}

/** The engine refuses an options block that does not fit the mount's type. */
function mountConfig(mount: Mount): MountSettings {
  const { type, bindOptions: bind, tmpfsOptions: tmpfs, volumeOptions: volume } = mount;
  const driver = volume?.driverConfig;
  return {
    Type: type,
    Source: type === 'tmpfs' ? undefined : mount.source,
    Target: mount.target,
    ReadOnly: mount.readOnly,
    ...(type === 'bind' && bind?.propagation && { BindOptions: { Propagation: bind.propagation } }),
    ...(type === 'tmpfs' && tmpfs && { TmpfsOptions: { SizeBytes: tmpfs.sizeBytes, Mode: tmpfs.mode } }),
    ...(type === 'volume' &&
      volume && {
        VolumeOptions: {
          NoCopy: volume.noCopy,
          Labels: volume.labels,
          DriverConfig: driver && { Name: driver.name, Options: driver.options },
        },
      }),
  } as MountSettings;
}
