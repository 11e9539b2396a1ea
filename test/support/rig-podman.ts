import { mkdirSync, writeFileSync } from 'node:fs';
import { answers, importBusybox } from './rig-docker.ts';
import { Daemon, runProgram } from './rig-programs.ts';
import { rigPath } from './rig-sandbox.ts';

export const PODMAN_PROGRAMS = [
  'podman',
  'runc',
  'catatonit',
  'busybox',
  'iptables',
  'tar',
  '/usr/lib/podman/netavark',
  '/usr/lib/podman/aardvark-dns',
];

const path = (name: string): string => rigPath('podman', name);
const socketPath = rigPath('podman.sock');
const env = {
  CONTAINERS_CONF: path('containers.conf'),
  CONTAINERS_STORAGE_CONF: path('storage.conf'),
  CONTAINERS_REGISTRIES_CONF: path('registries.conf'),
  DOCKER_CONFIG: path(''),
};

/** This test file's own Podman, as root, with its Docker API at `host`. */
export const podmanService = Object.assign(
  new Daemon({
    program: 'podman',
    args: () => ['system', 'service', '--time=0', `unix://${socketPath}`],
    env,
    logFile: rigPath('podman.log'),
    ready: () => answers({ socketPath, path: '/_ping' }),
  }),
  { socketPath, host: `unix://${socketPath}` },
);

/** Runs Podman's own client on the rig's containers, and gives its trimmed output. */
export function podman(...args: string[]): Promise<string> {
  return runProgram('env', [...Object.entries(env).map((pair) => pair.join('=')), 'podman', ...args]);
}

let prepared: Promise<void> | undefined;

export async function providePodman(): Promise<void> {
  await (prepared ??= prepare());
  await podmanService.start();
}

async function prepare(): Promise<void> {
  mkdirSync(path('networks'), { recursive: true });
  writeFileSync(
    env.CONTAINERS_STORAGE_CONF,
    `[storage]
     driver = "overlay"
     graphroot = "${path('storage')}"
     runroot = "/run/containers/storage"`,
  );
  writeFileSync(
    env.CONTAINERS_REGISTRIES_CONF,
    '[[registry]]\nlocation = "localhost:5001"\ninsecure = true\n',
  );
  writeFileSync(path('config.json'), '{}');
  // The sandbox has no systemd, and its root may not raise limits. Podman's locks would be the machine's.
  writeFileSync(
    env.CONTAINERS_CONF,
    `[containers]
     log_driver = "k8s-file"
     default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
     [engine]
     runtime = "runc"
     cgroup_manager = "cgroupfs"
     events_logger = "file"
     lock_type = "file"
     [network]
     network_backend = "netavark"
     network_config_dir = "${path('networks')}"
     default_subnet = "198.18.9.0/24"`,
  );
  await importBusybox('docker.io/library/busybox:latest', {}, podman);
}
