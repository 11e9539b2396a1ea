import type { Engine } from './engine/engine.ts';

const OLD_PODMAN =
  'Podman before version 5 does not tell of a kill for memory, so executors with a memory limit are refused. Upgrade it';
const MOVING_BRIDGE =
  'unless the agent is root, set net.ipv4.conf.all.arp_notify=1, or calls to it may stall for a minute';
const SELINUX = 'under SELinux a task cannot be warm, so leave "warm" out';

export async function caveatsOf(engine: Engine, signal?: AbortSignal): Promise<string[]> {
  const major = await engine.podmanMajor(signal);
  return [
    ...(major !== undefined && major < 5 ? [OLD_PODMAN, MOVING_BRIDGE] : []),
    ...((await engine.hasSelinux(signal)) ? [SELINUX] : []),
  ];
}
