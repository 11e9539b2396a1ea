import { isAbsolute, join, posix, relative } from 'node:path';
import type { V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import { Refused } from '../../../../machines/kit/errors.ts';
import type { Mount, WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { VolumeFolders } from '../../shared/volume-folders.ts';

/** How Pods get at what lies in the agent's state folder. */
export interface Storage {
  readonly stateFolder: string;
  /** The claim that holds the state folder, as `NAME` or `NAME/PATH`. Without one it is a folder of the node. */
  readonly stateClaim?: string;
}

export interface Volumes {
  readonly volumes: V1Volume[];
  readonly mounts: V1VolumeMount[];
  /** The folders of volumes, which the agent makes. */
  readonly folders: string[];
}

const PROPAGATION = new Map([
  ['private', 'None'],
  ['rprivate', 'None'],
  ['rslave', 'HostToContainer'],
  ['rshared', 'Bidirectional'],
]);

export function unsupported(field: string, hint?: string): Refused {
  return new Refused(`the kubernetes runtime cannot honour ${field}${hint ? `: ${hint}` : ''}`);
}

/** Where applications' mounts with no source lie. An `emptyDir` would go with each Pod. */
export function unnamedVolumes(stateFolder: string): VolumeFolders {
  return new VolumeFolders(join(stateFolder, 'unnamed-volumes'));
}

function mountOf(volume: string): Mount {
  const [source = '', target, mode = 'rw'] = volume.split(':');
  if (target === undefined) return { type: 'volume', target: source, readOnly: false };
  const flags = mode.split(',');
  const propagation = flags.find((flag) => PROPAGATION.has(flag));
  const odd = flags.find((flag) => !['ro', 'rw', 'nocopy', propagation].includes(flag));
  if (odd !== undefined) throw unsupported(`the mode "${odd}" in volumes`);
  const type = source.startsWith('/') ? 'bind' : 'volume';
  return { type, source, target, readOnly: flags.includes('ro'), bindOptions: { propagation } };
}

function nfsOf({ volumeOptions }: Mount): V1Volume['nfs'] {
  const { name, options = {} } = volumeOptions?.driverConfig ?? {};
  if (name === undefined || (name === 'local' && Object.keys(options).length === 0)) return undefined;
  const server = /^addr=([^,]+)(?:,rw)?$/.exec(options.o ?? '')?.[1];
  if (name !== 'local' || !options.type?.startsWith('nfs') || !server || !options.device)
    throw unsupported('volumeOptions.driverConfig', 'only NFS with no option but addr');
  return { server, path: options.device.replace(/^[^/]*:/, '') };
}

export function volumesOf(spec: WorkloadSpec, { stateFolder, stateClaim }: Storage): Volumes {
  const result: Volumes = { volumes: [], mounts: [], folders: [] };
  const [claimName, ...claimPath] = stateClaim?.split('/') ?? [];

  function atPath(path: string): { volume: Omit<V1Volume, 'name'>; subPath?: string } {
    const inside = relative(stateFolder, path);
    if (inside.split('/')[0] === '..' || isAbsolute(inside)) return { volume: { hostPath: { path } } };
    // The type keeps a node that lacks the folder from making an empty one.
    if (!claimName) return { volume: { hostPath: { path, type: 'Directory' } } };
    return { volume: { persistentVolumeClaim: { claimName } }, subPath: posix.join(...claimPath, inside) };
  }

  function sourceOf(mount: Mount): ReturnType<typeof atPath> {
    const { type, source, tmpfsOptions: { sizeBytes, mode } = {} } = mount;
    if (mode !== undefined) throw unsupported('tmpfsOptions.mode');
    if (type === 'tmpfs')
      return { volume: { emptyDir: { medium: 'Memory', sizeLimit: sizeBytes?.toString() } } };
    if (type === 'bind') return atPath(source ?? '');
    const nfs = nfsOf(mount);
    if (nfs) return { volume: { nfs } };
    if (source && !/^[a-z0-9][\w.-]*$/i.test(source))
      throw new Refused(`${JSON.stringify(source)} is not a volume's name`);
    const folder = source
      ? join(stateFolder, 'volumes', source)
      : unnamedVolumes(stateFolder).pathOf(spec.labels, mount.target);
    if (!folder) return { volume: { emptyDir: {} } };
    result.folders.push(folder);
    return atPath(folder);
  }

  const shm: Mount[] = spec.shmBytes
    ? [{ type: 'tmpfs', target: '/dev/shm', readOnly: false, tmpfsOptions: { sizeBytes: spec.shmBytes } }]
    : [];
  for (const mount of [...(spec.volumes ?? []).map(mountOf), ...(spec.mounts ?? []), ...shm]) {
    const { volume, subPath } = sourceOf(mount);
    const { propagation = 'private' } = mount.bindOptions ?? {};
    const mountPropagation = PROPAGATION.get(propagation);
    if (!mountPropagation) throw unsupported(`the propagation "${propagation}"`);
    // A Pod that names one claim twice never starts.
    const name = volume.persistentVolumeClaim ? 'troupe-state' : `troupe-${result.mounts.length}`;
    if (!result.volumes.some((known) => known.name === name)) result.volumes.push({ name, ...volume });
    result.mounts.push({
      name,
      mountPath: mount.target,
      readOnly: mount.readOnly,
      subPath,
      mountPropagation,
    });
  }
  return result;
}
