/** The keys of a Compose project that Troupe honours. Any other is refused by its name. */
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { ComposeProject } from './model.ts';

/** `true` takes a value whole, and `*` stands for each key of a map. A list's shape is that of its items. */
type Shape = true | { readonly [key: string]: Shape };

const keys = (names: string): Record<string, Shape> =>
  Object.fromEntries(names.split(' ').map((name) => [name, true]));

const DEVICE_REQUEST = keys('driver count device_ids capabilities');
const GRANT = keys('source target uid gid mode');
const CONTENT = keys('name file environment content external');

const SERVICE: Shape = {
  ...keys('image pull_policy platform runtime container_name hostname domainname command entrypoint'),
  ...keys(
    'environment labels label_file user group_add working_dir profiles restart scale stop_signal stop_grace_period',
  ),
  ...keys('init tty stdin_open expose network_mode links mac_address extra_hosts dns dns_search dns_opt'),
  ...keys('tmpfs device_cgroup_rules read_only privileged cap_add cap_drop security_opt sysctls ulimits'),
  ...keys(
    'pid ipc uts cpus cpu_shares cpuset mem_limit mem_reservation memswap_limit pids_limit shm_size oom_score_adj',
  ),
  build: keys('context dockerfile target args labels network no_cache pull'),
  deploy: {
    ...keys('mode replicas'),
    restart_policy: keys('condition max_attempts'),
    resources: {
      limits: keys('cpus memory pids'),
      // Without Swarm, Compose reserves no CPU either.
      reservations: { ...keys('cpus memory'), devices: DEVICE_REQUEST },
    },
  },
  depends_on: { '*': keys('condition required restart') },
  healthcheck: keys('test interval timeout retries start_period start_interval disable'),
  ports: keys('target published host_ip protocol mode name app_protocol'),
  networks: { '*': keys('aliases ipv4_address ipv6_address priority') },
  volumes: {
    ...keys('type source target read_only consistency'),
    bind: keys('propagation create_host_path selinux'),
    volume: keys('nocopy'),
    tmpfs: keys('size mode'),
  },
  secrets: GRANT,
  configs: GRANT,
  devices: keys('source target permissions'),
  gpus: DEVICE_REQUEST,
  logging: keys('driver options'),
};

const PROJECT: Shape = {
  name: true,
  services: { '*': SERVICE },
  networks: {
    '*': {
      ...keys('name external driver driver_opts internal attachable enable_ipv6 labels'),
      ipam: { driver: true, config: keys('subnet gateway ip_range aux_addresses') },
    },
  },
  volumes: { '*': keys('name external driver driver_opts labels') },
  secrets: { '*': CONTENT },
  configs: { '*': CONTENT },
};

const isEmpty = (value: unknown): boolean =>
  value === null || (typeof value === 'object' && Object.keys(value).length === 0);

function check(value: unknown, shape: Shape, path: Path, report: Report): void {
  if (shape === true || typeof value !== 'object' || value === null) return;
  if (Array.isArray(value))
    return value.forEach((item, index) => check(item, shape, [...path, index], report));
  for (const [key, part] of Object.entries(value)) {
    const inner = Object.hasOwn(shape, key) ? shape[key] : shape['*'];
    if (inner) check(part, inner, [...path, key], report);
    else if (!key.startsWith('x-') && part !== undefined && !isEmpty(part))
      report.error([...path, key], `Troupe cannot honour "${key}"; remove it`);
  }
}

export function refuseUnhonoured(project: ComposeProject, report: Report): void {
  check(project, PROJECT, [], report);
}
