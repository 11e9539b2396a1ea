/** The proxy for an address, by the variables and rules of Go's HTTP client. */
import type { Agent } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { Refused } from '../../machines/kit/errors.ts';

export type Variables = Readonly<Record<string, string | undefined>>;

const LOOPBACK = 'localhost,127.0.0.0/8,::1';

export function proxyFor(url: URL, variables: Variables): URL | undefined {
  const given = (name: string): string => variables[name] || variables[name.toLowerCase()] || '';
  const name = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const exceptions = `${LOOPBACK},${given('NO_PROXY')}`.toLowerCase().split(',');
  if (given(name) === '' || exceptions.some((each) => covers(each.trim(), url))) return undefined;
  const text = given(name).includes('://') ? given(name) : `http://${given(name)}`;
  if (URL.canParse(text) && /^https?:\/\//i.test(text)) return new URL(text);
  // It is not quoted, since it may hold a password.
  throw new Refused(`${name} must be an http:// or https:// address`);
}

export async function agentFor(url: URL, proxy: URL): Promise<Agent> {
  return url.protocol === 'https:'
    ? new (await import('https-proxy-agent')).HttpsProxyAgent(proxy)
    : new (await import('http-proxy-agent')).HttpProxyAgent(proxy);
}

function covers(exception: string, { hostname, port, protocol }: URL): boolean {
  if (exception === '*') return true;
  const bare = (text: string): string => text.replace(/^\[|\]$/g, '');
  const [, named = exception, wanted] = /^(\[.*\]|[^:]*):(\d+)$/.exec(exception) ?? [];
  if (named === '' || (wanted && wanted !== (port || (protocol === 'https:' ? '443' : '80')))) return false;
  const host = bare(hostname);
  const [address = '', bits] = bare(named).split('/');
  if (isIP(address) === 0) {
    const suffix = named.replace(/^\*?\.?/, '.');
    return isIP(host) === 0 && (host === named || host.endsWith(suffix));
  }
  const [family, most] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = Number(bits ?? most);
  if (isIP(host) !== isIP(address) || !Number.isInteger(prefix) || prefix < 0 || prefix > most) return false;
  const range = new BlockList();
  range.addSubnet(address, prefix, family);
  return range.check(host, family);
}
