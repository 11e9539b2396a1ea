/** What a device can be told not to take from its fleet. */
import type { ApplicationSpec, ContainerSpec } from '../applications/spec.ts';

export const PRIVILEGES = ['execs', 'privileged', 'remote-exec'] as const;
export type Privilege = (typeof PRIVILEGES)[number];

/** Each of these gives a container the host as surely as `privileged` does, or a good part of it. */
function reachOf({ networkMode, options }: ContainerSpec): string | undefined {
  const { volumes = [], mounts = [], securityOpt = [], docker } = options;
  const { PidMode, IpcMode, UTSMode, DeviceCgroupRules, Runtime } = docker?.hostConfig ?? {};
  const hostPath =
    volumes.find((volume) => volume.startsWith('/'))?.split(':')[0] ??
    mounts.find(({ type }) => type === 'bind')?.source;
  const reaches = [
    options.privileged && 'is privileged',
    hostPath && `mounts the host's ${hostPath}`,
    (options.volumeDriver ?? mounts.some(({ volumeOptions }) => volumeOptions?.driverConfig)) &&
      'sets the driver of a volume',
    options.capAdd?.length && 'adds capabilities',
    (options.devices?.length ?? DeviceCgroupRules) && "uses the host's devices",
    securityOpt.some((option) => !option.startsWith('no-new-privileges')) && 'changes its security options',
    networkMode === 'host' && "uses the host's network",
    [PidMode, IpcMode, UTSMode].some((mode) => /^(host|container:)/.test(String(mode))) &&
      'shares a namespace',
    Runtime && 'chooses its runtime',
  ];
  return reaches.find((reach) => typeof reach === 'string' && reach !== '') as string | undefined;
}

/** Why a device that refuses these privileges does not run this application, if it does not. */
export function refusalOf(
  { containers, execs }: ApplicationSpec,
  refused: readonly Privilege[],
): string | undefined {
  const [exec] = execs;
  // A process on the host can do all that a privileged container can.
  const against = refused.find((privilege) => privilege !== 'remote-exec');
  if (exec && against)
    return `${exec.name} runs on the host, and this device was started with --refuse ${against}`;
  const container = refused.includes('privileged') ? containers.find(reachOf) : undefined;
  return (
    container &&
    `${container.name} ${reachOf(container)}, and this device was started with --refuse privileged`
  );
}
