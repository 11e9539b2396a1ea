import { isIP } from 'node:net';
import type { PublishedPort } from '../../../machines/workloads/workload.ts';

export const BAD_PORT =
  'must read [address:][host:]container[/udp], with ports from 1 to 65535 or ranges of equal length';

export interface PortRange {
  readonly first: PublishedPort;
  readonly count: number;
}

/** One entry of `ports`. A bare port is published under its own number. */
export function parsePorts(text: string): PortRange | undefined {
  const match = /^(?:(?:(?:\[([^\]]+)\]|([\d.]+)):)?([\d-]+):)?([\d-]+)(?:\/(tcp|udp))?$/i.exec(text.trim());
  if (!match) return undefined;
  const [, ipv6, ipv4, outside, inside = '', written = 'tcp'] = match;
  const hostIp = ipv6 ?? ipv4;
  const host = span(outside ?? inside);
  const container = span(inside);
  if (!host || host.count !== container?.count || (hostIp !== undefined && !isIP(hostIp))) return undefined;
  const protocol = written.toLowerCase() === 'udp' ? 'udp' : 'tcp';
  const ports = { hostPort: host.from, containerPort: container.from, protocol } as const;
  return { first: hostIp === undefined ? ports : { hostIp, ...ports }, count: host.count };
}

export function portsIn({ first, count }: PortRange): PublishedPort[] {
  return Array.from({ length: count }, (_, index) => ({
    ...first,
    hostPort: first.hostPort + index,
    containerPort: first.containerPort + index,
  }));
}

function span(text: string): { from: number; count: number } | undefined {
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  const count = Number(to) - Number(from) + 1;
  return Number(from) >= 1 && Number(to) <= 65535 && count >= 1 ? { from: Number(from), count } : undefined;
}
