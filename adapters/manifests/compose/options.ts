/** The settings of a service that go to the engine as they are. */
import { byName } from '../../../machines/kit/sorting.ts';
import type { ContainerOptions, PublishedPort } from '../../../machines/workloads/workload.ts';
import { stated } from '../fields.ts';
import type { ComposeDeviceRequest, ComposePort } from './model.ts';
import type { ServiceAtHand } from './service.ts';

const MOST_EXPOSED = 2048;

function portOf({ target, published = '', host_ip: hostIp, protocol }: ComposePort): PublishedPort {
  const [hostPort = 0, lastHostPort] = published.split('-').map(Number);
  return {
    hostPort,
    containerPort: target,
    protocol: protocol as PublishedPort['protocol'],
    ...stated({ hostIp, lastHostPort }),
  };
}

function exposedBy({ service, path, report }: ServiceAtHand): string[] {
  return (service.expose ?? []).flatMap((entry, index) => {
    const [, from, to = from, protocol = 'tcp'] = /^(\d+)(?:-(\d+))?(?:\/(\w+))?$/.exec(entry) ?? [];
    const length = Number(to) - Number(from) + 1;
    if (length >= 1 && length <= MOST_EXPOSED)
      return Array.from({ length }, (_, step) => `${Number(from) + step}/${protocol}`);
    return report.error([...path, 'expose', index], 'must be a port, or a range of at most 2,048') ?? [];
  });
}

function capabilities(names: readonly string[] = []): string[] {
  const spelled = names.map((name) => name.toUpperCase().replace(/^(?!CAP_|ALL$)/, 'CAP_'));
  return [...new Set(spelled)].sort();
}

function requestOf({ driver, count, device_ids: ids, capabilities = [] }: ComposeDeviceRequest): object {
  return { Driver: driver, Count: count ?? (ids ? 0 : -1), DeviceIDs: ids, Capabilities: [capabilities] };
}

function dockerOnly({ service, path, report }: ServiceAtHand): ContainerOptions['docker'] {
  const { limits, reservations } = service.deploy?.resources ?? {};
  for (const key of ['pid', 'ipc'] as const)
    if (service[key]?.startsWith('service:'))
      report.error([...path, key], "Troupe cannot honour another service's namespace here");
  const gpus = (service.gpus ?? []).map((each) => ({
    ...each,
    capabilities: [...(each.capabilities ?? []), 'gpu'],
  }));
  const tmpfs = (service.tmpfs ?? []).map(
    (entry) => /^([^:]*):?(.*)$/s.exec(entry)?.slice(1) as [string, string],
  );
  return stated({
    config: stated({
      Domainname: service.domainname,
      Tty: service.tty,
      OpenStdin: service.stdin_open,
      MacAddress: service.mac_address,
    }),
    hostConfig: stated({
      Runtime: service.runtime,
      GroupAdd: service.group_add,
      Dns: service.dns,
      DnsSearch: service.dns_search,
      DnsOptions: service.dns_opt,
      Tmpfs: Object.fromEntries(tmpfs),
      DeviceCgroupRules: service.device_cgroup_rules,
      DeviceRequests: [...(reservations?.devices ?? []), ...gpus].map(requestOf),
      PidMode: service.pid,
      IpcMode: service.ipc,
      UTSMode: service.uts,
      CpuShares: service.cpu_shares,
      CpusetCpus: service.cpuset,
      MemoryReservation: reservations?.memory ?? service.mem_reservation,
      MemorySwap: service.memswap_limit,
      PidsLimit: limits?.pids ?? service.pids_limit,
      OomScoreAdj: service.oom_score_adj,
    }),
  });
}

export function optionsOf(at: ServiceAtHand): ContainerOptions {
  const { service, path, report } = at;
  const { limits } = service.deploy?.resources ?? {};
  service.devices?.forEach(({ source }, index) => {
    if (!source.startsWith('/'))
      report.error([...path, 'devices', index], "Troupe honours only a device's path");
  });
  return stated({
    ports: service.network_mode === 'host' ? [] : service.ports?.map(portOf),
    exposed: exposedBy(at),
    extraHosts: service.extra_hosts?.map((entry) => entry.replace('=', ':')),
    hostname: service.hostname,
    user: service.user,
    workDir: service.working_dir,
    stopSignal: service.stop_signal,
    init: service.init,
    privileged: service.privileged,
    readOnlyRoot: service.read_only,
    capAdd: capabilities(service.cap_add),
    capDrop: capabilities(service.cap_drop),
    securityOpt: service.security_opt,
    sysctls: service.sysctls,
    ulimits: Object.entries(service.ulimits ?? {})
      .map(([name, limit]) =>
        typeof limit === 'number' ? { name, soft: limit, hard: limit } : { name, ...limit },
      )
      .sort(byName),
    devices: service.devices?.map(({ source, target = source, permissions }) => ({
      hostPath: source,
      containerPath: target,
      ...stated({ permissions }),
    })),
    memoryBytes: limits?.memory ?? service.mem_limit,
    cpus: limits?.cpus ?? service.cpus,
    shmBytes: service.shm_size,
    logging: stated({ driver: service.logging?.driver, config: service.logging?.options }),
    docker: dockerOnly(at),
  });
}
