/** A service's volumes, secrets and configs. */
import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import type { ContainerFile, ContainerSpec } from '../../../machines/applications/spec.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { own } from '../../../machines/kit/own.ts';
import type { Mount } from '../../../machines/workloads/workload.ts';
import { NO_FILE } from '../../shared/manifest-file.ts';
import { stated } from '../fields.ts';
import type { Path } from '../tree.ts';
import type { ComposeGrant, ComposeMount } from './model.ts';
import { resourceLabels, type ServiceAtHand } from './service.ts';

interface Storage {
  readonly volumes: string[];
  readonly mounts: Mount[];
  readonly files: ContainerFile[];
  readonly secrets: ContainerSpec['secrets'][number][];
}

function volumeOf(
  { project }: ServiceAtHand,
  { source: key, target, read_only = false, volume }: ComposeMount,
): Mount {
  const declared = key === undefined ? undefined : certain(own(project.volumes ?? {}, key));
  const { name: source, external, driver = 'local', driver_opts: options, labels } = declared ?? {};
  const isMade = key !== undefined && !external;
  const volumeOptions = stated({
    noCopy: volume?.nocopy,
    external,
    labels: isMade ? resourceLabels(project, 'volume', key, labels) : undefined,
    driverConfig: isMade && (options ?? driver !== 'local') ? { name: driver, options } : undefined,
  });
  return { type: 'volume', target, readOnly: read_only, ...stated({ source, volumeOptions }) };
}

function addMount(at: ServiceAtHand, mount: ComposeMount, path: Path, storage: Storage): void {
  const { type, source = '', target, read_only: readOnly = false, bind, tmpfs } = mount;
  const { project, companions = {} } = at.report.beside;
  const travelling = project?.travels && type === 'bind' ? own(companions, source) : undefined;
  if (travelling && 'base64' in travelling) storage.files.push({ path: target, ...travelling });
  else if (type === 'volume') storage.mounts.push(volumeOf(at, mount));
  else if (type === 'tmpfs')
    storage.mounts.push({
      type,
      target,
      readOnly,
      ...stated({ tmpfsOptions: stated({ sizeBytes: tmpfs?.size, mode: tmpfs?.mode }) }),
    });
  else if (type !== 'bind') at.report.error([...path, 'type'], `Troupe cannot honour "${type}"`);
  else if (bind?.create_host_path === false || source.includes(':'))
    storage.mounts.push({
      type,
      source,
      target,
      readOnly,
      ...stated({ bindOptions: stated({ propagation: bind?.propagation }) }),
    });
  else
    storage.volumes.push(
      `${source}:${target}:${[readOnly ? 'ro' : 'rw', bind?.selinux, bind?.propagation].filter(Boolean).join()}`,
    );
}

function addGrant(
  { project, report }: ServiceAtHand,
  kind: 'secrets' | 'configs',
  grant: ComposeGrant,
  storage: Storage,
): void {
  const { source, target = source, uid, gid, mode } = grant;
  const { name = source, file, content, environment, external } = certain(own(project[kind] ?? {}, source));
  const path = posix.resolve(kind === 'secrets' ? '/run/secrets' : '/', target);
  // As in Compose, these do not hold for one that is a file.
  const ownership = stated({
    uid: Number(uid ?? 0),
    gid: Number(gid ?? 0),
    mode: mode === 0o444 ? undefined : mode,
  });
  const found = file === undefined ? undefined : own(report.beside.companions ?? {}, file);
  if (external) storage.secrets.push({ name, path, ...ownership });
  else if (found && 'base64' in found)
    if (kind === 'secrets' && isUtf8(Buffer.from(found.base64, 'base64')))
      storage.secrets.push({ name: source, path, password: Buffer.from(found.base64, 'base64').toString() });
    else storage.files.push({ path, ...found });
  else if (file !== undefined) {
    if (found?.error === NO_FILE)
      report.warn([kind, source, 'file'], `${file} does not exist, so no container that uses it can start`);
    storage.mounts.push({ type: 'bind', source: file, target: path, readOnly: true });
  } else if (content === undefined) report.error([kind, source], `the variable ${environment} is not set`);
  else if (kind === 'secrets') storage.secrets.push({ name: source, path, password: content, ...ownership });
  else storage.files.push({ path, contents: content, ...ownership });
}

export function storageOf(at: ServiceAtHand): Storage {
  const { service, path } = at;
  const storage: Storage = { volumes: [], mounts: [], files: [], secrets: [] };
  service.volumes?.forEach((mount, index) => addMount(at, mount, [...path, 'volumes', index], storage));
  for (const kind of ['secrets', 'configs'] as const)
    for (const grant of service[kind] ?? []) addGrant(at, kind, grant, storage);
  return storage;
}
