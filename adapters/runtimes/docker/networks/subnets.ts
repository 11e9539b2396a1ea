import { readFileSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { endianness, networkInterfaces } from 'node:os';

interface Range {
  readonly first: number;
  readonly size: number;
}

/** A wider route is a way out to everywhere, as a VPN's 0.0.0.0/1 is, and not a network of neighbours. */
const WIDEST_NETWORK = 2 ** 24;

function rangeOf(cidr: string): Range[] {
  const [address = '', prefix = '32'] = cidr.split('/');
  if (!isIPv4(address)) return [];
  const size = 2 ** (32 - Number(prefix));
  const value = address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
  return [{ first: value - (value % size), size }];
}

function dotted(value: number): string {
  return [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');
}

export function firstHostOf(subnet: string): string | undefined {
  return rangeOf(subnet).map(({ first }) => dotted(first + 1))[0];
}

/** The first subnet with this prefix length in the pools that overlaps nothing taken. */
export function freeSubnet(
  pools: readonly string[],
  prefix: number,
  taken: readonly string[],
): string | undefined {
  const size = 2 ** (32 - prefix);
  const used = taken.flatMap(rangeOf).filter((range) => range.size <= WIDEST_NETWORK);
  for (const pool of pools.flatMap(rangeOf)) {
    for (let first = pool.first; first + size <= pool.first + pool.size; first += size) {
      const clashes = used.some((range) => range.first < first + size && first < range.first + range.size);
      if (!clashes) return `${dotted(first)}/${prefix}`;
    }
  }
  return undefined;
}

/** The destinations in the text of /proc/net/route. */
function parseRoutes(table: string): string[] {
  return table
    .split('\n')
    .slice(1)
    .flatMap((line) => {
      const [, destination, , , , , , mask] = line.split(/\s+/);
      if (!destination || !mask) return [];
      const bytes = Buffer.from(destination, 'hex');
      if (endianness() === 'LE') bytes.reverse();
      const prefix = Number.parseInt(mask, 16).toString(2).replaceAll('0', '').length;
      return [`${bytes.join('.')}/${prefix}`];
    });
}

/** What this machine already reaches, and would no longer if a bridge took the addresses. */
export function hostSubnets(): string[] {
  const attached = Object.values(networkInterfaces()).flatMap((all = []) => all.flatMap((a) => a.cidr ?? []));
  try {
    return [...attached, ...parseRoutes(readFileSync('/proc/net/route', 'utf8'))];
  } catch {
    return attached;
  }
}

export function isOnOurNetworks(host: string): boolean {
  return freeSubnet([host], 32, hostSubnets()) === undefined;
}
