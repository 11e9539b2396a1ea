import { posix } from 'node:path';
import type { ContainerFile, ContainerSpec } from '../../../machines/applications/spec.ts';
import { byName } from '../../../machines/kit/sorting.ts';
import type { ContainerOptions, Labels, Mount } from '../../../machines/workloads/workload.ts';
import { quote } from '../../shared/suggest.ts';
import { companionOf, sourceOf } from '../beside.ts';
import { stated } from '../fields.ts';
import { withTag } from '../image.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import { portsIn } from './ports.ts';
import type { WrittenContainer, WrittenMount } from './schema.ts';
import { readWorkload, wordsOf } from './workload.ts';

export function readContainer(
  written: WrittenContainer,
  path: Path,
  inherited: Labels,
  report: Report,
): ContainerSpec {
  checkTargets(written, path, report);
  if (written.auth?.password && written.auth.fromSecret) {
    report.error([...path, 'auth'], 'has both "password" and "fromSecret"; keep one');
  }
  checkLabels(written.labels, [...path, 'labels'], report);
  if (written.networkMode === 'host' && written.networks.length > 0)
    report.error([...path, 'networks'], 'cannot be joined under "networkMode: host"');
  return {
    ...readWorkload(written, path, inherited, report),
    image: withTag(written.image),
    secrets: written.secrets.map(({ name, filepath }) => ({ name, path: filepath })),
    files: written.files.flatMap((file, index) => readFile(file, [...path, 'files', index], report) ?? []),
    networkMode: written.networkMode,
    ...(written.healthCheck?.disable && { ignoresImageCheck: true }),
    forcePull: written.forcePull,
    options: readOptions(written, path, report),
    ...stated({
      entrypoint: wordsOf(written.entrypoint),
      labels: written.labels,
      pullTimeoutMs: written.imagePullTimeout,
      auth: stated(written.auth ?? {}),
    }),
  };
}

export function checkLabels(labels: Labels = {}, path: Path, report: Report): void {
  for (const key of Object.keys(labels))
    if (/^(troupe\.|com\.docker\.compose\.)/.test(key))
      report.error([...path, key], 'labels that start so are set by the agent');
}

function readFile(
  { filepath, contents, from }: WrittenContainer['files'][number],
  path: Path,
  report: Report,
): ContainerFile | undefined {
  if (from === undefined) return { path: filepath, contents: contents ?? '' };
  if (contents !== undefined) return report.error(path, 'has both "from" and "contents"; keep one');
  const found = companionOf(from, 'contents', [...path, 'from'], report);
  return found && { path: filepath, ...found };
}

function readOptions(written: WrittenContainer, path: Path, report: Report): ContainerOptions {
  const { driver, type, config } = written.logging ?? {};
  if (driver && type && driver !== type) {
    report.error([...path, 'logging', 'type'], 'is another name for "driver", and differs from it');
  }
  return stated({
    ports: written.networkMode === 'host' ? [] : written.ports.flatMap(portsIn),
    volumes: written.volumes.map((volume, index) =>
      volume.replace(/^[^:]*/, (source) => sourceOf(source, [...path, 'volumes', index], report) ?? ''),
    ),
    volumeDriver: written.volumeDriver,
    mounts: written.mount.map((mount, index) => readMount(mount, [...path, 'mount', index], report)),
    hostname: written.hostname,
    extraHosts: written.extraHosts,
    cpus: written.cpus,
    stopSignal: written.stopSignal,
    readOnlyRoot: written.readOnly,
    init: written.init,
    privileged: written.privileged,
    capAdd: written.capAdd,
    capDrop: written.capDrop,
    securityOpt: written.securityOpt,
    sysctls: written.sysctl,
    ulimits: Object.entries(written.ulimit)
      .map(([name, limits]) => ({ name, ...limits }))
      .sort(byName),
    devices: written.devices.map(({ hostPath, containerPath = hostPath }) => ({ hostPath, containerPath })),
    gpus: written.gpus,
    user: written.user,
    workDir: written.workDir,
    memoryBytes: written.memoryHardLimit * 1024 * 1024,
    shmBytes: written.shmSize,
    logging: stated({ driver: driver ?? type, config }),
  });
}

/** Keeps only the block of options that fits the type, since Docker refuses the others. */
function readMount(written: WrittenMount, path: Path, report: Report): Mount {
  const { type, target, readOnly } = written;
  const source =
    type === 'bind' && written.source
      ? (sourceOf(written.source, [...path, 'source'], report) ?? '/')
      : written.source;
  if (type === 'bind' && !source?.startsWith('/')) {
    report.error([...path, 'source'], 'must be an absolute path, or start with ./, for a bind mount');
  }
  if (type === 'volume' && source?.includes('/')) {
    report.error([...path, 'source'], 'must be a volume\'s name; for a path, write "type: bind"');
  }
  if (type === 'tmpfs' && source) report.error([...path, 'source'], 'a tmpfs mount has no source');
  const { driverConfig = {}, ...volume } = written.volumeOptions ?? {};
  const { name = 'local', options } = driverConfig;
  const driver = Object.keys(stated(driverConfig)).length > 0 ? { name, ...stated({ options }) } : undefined;
  const blocks = {
    bind: { bindOptions: stated(written.bindOptions ?? {}) },
    tmpfs: { tmpfsOptions: stated(written.tmpfsOptions ?? {}) },
    volume: { volumeOptions: stated({ ...volume, driverConfig: driver }) },
  };
  return { type, target, readOnly, ...stated({ source, ...blocks[type] }) };
}

function checkTargets(written: WrittenContainer, path: Path, report: Report): void {
  const lists = {
    volumes: written.volumes.map((volume) => volume.split(':')[1] ?? ''),
    mount: written.mount.map(({ target }) => target),
    secrets: written.secrets.map(({ filepath }) => filepath),
    files: written.files.map(({ filepath }) => filepath),
  };
  const taken = new Set<string>();
  for (const [list, targets] of Object.entries(lists)) {
    targets.forEach((target, index) => {
      const place = posix.resolve('/', target);
      if (place === '/') report.error([...path, list, index], 'nothing can be mounted at /');
      else if (taken.has(place)) report.error([...path, list, index], `${quote(place)} is mounted twice`);
      taken.add(place);
    });
  }
}
