import { Refused } from '../../../machines/kit/errors.ts';
import type { NatsServer, ServerAddress } from './server.ts';

export interface ExternalServerOptions extends ServerAddress {
  /** Each is `[nats://|tls://][user:password@|token@]host[:port]`, or several of those with commas between. */
  readonly urls: readonly string[];
  readonly sync?: boolean;
}

/** A server or cluster that someone else runs. Throws `Refused` for a bad URL. */
export function externalServer({ sync, ...options }: ExternalServerOptions): NatsServer {
  const seeds = options.urls.flatMap((list) => list.split(',')).map(parseSeed);
  if (seeds.length === 0) throw new Refused('No NATS URL was given');
  const login = seeds.find((seed) => seed.login !== undefined)?.login;
  const tls = options.tls ?? (seeds.some((seed) => seed.url.startsWith('tls:')) ? {} : undefined);
  const address: ServerAddress = {
    ...options,
    ...login,
    ...(tls && { tls }),
    urls: seeds.map((seed) => seed.url),
  };
  return {
    // No client can see whether a server flushes, so that is its operator's choice unless the user insists.
    sync: sync === undefined ? 'expected' : sync ? 'required' : 'waived',
    address: () => Promise.resolve(address),
    mayHoldData: () => Promise.resolve(true),
    unwell: () => {},
    close: () => Promise.resolve(),
  };
}

function parseSeed(text: string, index: number): { url: string; login?: Omit<ServerAddress, 'urls'> } {
  // The text may hold a password, so the error gives its place instead.
  const refusal = new Refused(
    `NATS URL number ${index + 1} is not of the form nats://[user:password@]host[:port] or tls://host[:port]`,
  );
  try {
    const url = new URL(text.includes('://') ? text.trim() : `nats://${text.trim()}`);
    const hasExtras = url.pathname.length > 1 || url.search !== '' || url.hash !== '';
    if (!['nats:', 'tls:'].includes(url.protocol) || url.hostname === '' || hasExtras) throw refusal;
    const bare = `${url.protocol}//${url.hostname}:${url.port || 4222}`;
    const [user, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)];
    if (user === '') return { url: bare };
    return { url: bare, login: password === '' ? { token: user } : { user, password } };
  } catch {
    throw refusal;
  }
}
