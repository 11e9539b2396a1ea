import { isIP } from 'node:net';
import { type Item, isList, isText, mapAt, refuse, textOf, withDefaults } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { readInteger } from './quantities.ts';
import { all, between, list, record, text, textOrNumber } from './values.ts';

/** Each becomes an entry. Media servers publish some 16,000. */
const RANGE_LIMIT = 20_000;

export interface ShortPort {
  readonly host_ip?: string;
  readonly published?: string;
  readonly target: number;
  readonly protocol: string;
}

const isAddress = (host: string): boolean => isIP(host) !== 0 && !host.includes('%');

function range(written: string): { first: number; count: number } | undefined {
  const ends = written.split('-', 3).map((end) => readInteger(end) ?? Number.NaN);
  const [first = Number.NaN, last = first] = ends;
  return ends.length < 3 && first <= last && last <= 65_535 ? { first, count: last - first + 1 } : undefined;
}

/** `[[address:]host:]container[/protocol]`, or what is wrong with it. */
export function parsePort(written: string): ShortPort[] | string {
  const parts = written.split(':');
  const [container = '', ...suffix] = (parts.pop() ?? '').split('/');
  const host = parts.pop() ?? '';
  const address = parts.join(':').replace(/^\[(.*)\]$/, '$1');
  const protocol = suffix.join('/').toLowerCase() || 'tcp';
  if (address !== '' && !isAddress(address)) return 'what stands before the two ports must be an IP address';
  if (!['tcp', 'udp', 'sctp'].includes(protocol)) return 'the protocol must be tcp, udp or sctp';
  const [targets, hosts] = [range(container), range(host)];
  if (!targets || targets.first === 0)
    return "the container's port must be from 1 to 65535, or a range of such";
  if (!hosts && host !== '') return "the host's port must be from 0 to 65535, or a range of such";
  if (hosts && targets.count > 1 && hosts.count !== targets.count) return 'the two ranges differ in length';
  if (targets.count > RANGE_LIMIT) return 'the range passes the limit of 20,000 ports';
  const choice = hosts && hosts.count > targets.count ? `-${hosts.first + hosts.count - 1}` : '';
  return Array.from({ length: targets.count }, (_, index) => ({
    host_ip: address || undefined,
    target: targets.first + index,
    published: hosts && `${hosts.first + index}${choice}`,
    protocol,
  }));
}

function longPorts(item: Item, loading: ProjectLoading): Item[] {
  if (!isText(item) && (typeof item.value !== 'number' || item.printed)) return [item];
  const parsed = parsePort(textOf(item));
  if (typeof parsed === 'string') return refuse(item.at, parsed);
  loading.spend(item.at, parsed.length * 10);
  return parsed.map((fields) => mapAt(item.at, { ...fields }));
}

const port = record(
  {
    ...all(text, 'name mode protocol app_protocol'),
    host_ip: { wanted: 'an IP address', accepts: (item) => isAddress(textOf(item)) },
    target: between(1, 2 ** 32 - 1),
    published: { ...textOrNumber, accepts: (item) => isText(item) || Number.isInteger(item.value) },
  },
  {
    wanted: 'a port, such as "8080:80", or a map',
    required: ['target'],
    finish: (item) => withDefaults(item, { protocol: 'tcp', mode: 'ingress' }),
  },
);

export const ports = list(port, {
  long: (item, loading) =>
    isList(item.value)
      ? {
          at: item.at,
          value: item.value.flatMap((each) => loading.attempt(() => longPorts(each, loading)) ?? []),
        }
      : item,
  identity: (item) =>
    [
      textOf(item, 'host_ip') || '0.0.0.0',
      textOf(item, 'published'),
      textOf(item, 'target'),
      textOf(item, 'protocol') || 'tcp',
    ].join(' '),
});
