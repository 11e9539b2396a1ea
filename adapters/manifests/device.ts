import { arch, hostname, networkInterfaces } from 'node:os';
import type { Labels } from '../../machines/workloads/workload.ts';

const ARCHITECTURES: Labels = { x64: 'amd64', ia32: '386' };
const VIRTUAL_INTERFACE = /^(docker|br-|veth|cni|flannel|virbr|podman)/;

/** What `${VAR}` sees and workloads inherit. The agent's own environment is never part of it. */
export function deviceVariables(agentName: string, extra: Labels = {}): Labels {
  const address = firstAddress();
  return {
    SYNPSE_DEVICE_NAME: agentName,
    SYNPSE_DEVICE_HOSTNAME: hostname(),
    SYNPSE_DEVICE_ARCH: ARCHITECTURES[arch()] ?? arch(),
    ...(address !== undefined && { SYNPSE_DEVICE_IP: address }),
    ...extra,
  };
}

function firstAddress(): string | undefined {
  try {
    return Object.entries(networkInterfaces())
      .flatMap(([name, addresses]) => (VIRTUAL_INTERFACE.test(name) ? [] : (addresses ?? [])))
      .find(({ family, internal }) => family === 'IPv4' && !internal)?.address;
  } catch {
    // Some sandboxes forbid listing the interfaces.
    return undefined;
  }
}
