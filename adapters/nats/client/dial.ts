import { readFile } from 'node:fs/promises';
import type * as Nats from 'nats';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { Allowance } from '../../shared/allowance.ts';
import type { ServerAddress } from '../server/server.ts';
import { canSync, tooOldToSync } from '../server/versions.ts';
import { type Account, type AccountInfo, accountOf } from './account.ts';

/** A server drops a client for which it holds 64 MiB. */
const MOST_AWAITED_BYTES = 32 * 1024 * 1024;

/** One connection, from its handshake to its end. */
export interface Session {
  readonly nats: typeof Nats;
  readonly client: Nats.NatsConnection;
  readonly address: ServerAddress;
  /** The most bytes in a message, headers included. */
  readonly maxPayload: number;
  /** Each replica then judges a write's conditions for itself, so they must rest on stored messages alone. */
  readonly isCluster: boolean;
  /** JetStream is on another server than the one that we talk to, such as the hub of a leaf node. */
  readonly isRelayed: boolean;
  readonly account: Account;
  /** Whatever asks for messages takes from this the most that can come. */
  readonly reads: Allowance;
}

export const JETSTREAM_OFF =
  'JetStream is off: the server runs without it (-js), or shut it off when its disk filled';

export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}

/** Connects once, and resolves only if JetStream answers. */
export async function dial(
  address: ServerAddress,
  options: { readonly sync: boolean; readonly timeoutMs: number; readonly pingMs: number },
): Promise<Session> {
  const nats = await import('nats');
  const { connect } = await import('./transport.ts');
  const where = `NATS at ${address.urls.join(', ')}`;
  let client: Nats.NatsConnection | undefined;
  try {
    client = await connect({
      name: 'troupe',
      servers: address.urls.map((url) => new URL(url).host),
      ...(await credentials(nats, address)),
      // The library gives up after some errors, and cannot follow a private server to another port.
      reconnect: false,
      timeout: options.timeoutMs,
      pingInterval: options.pingMs,
      maxPingOut: 3,
      noAsyncTraces: true,
    });
    const { version = '', max_payload: maxPayload = 0 } = client.info ?? {};
    if (options.sync && !canSync(version)) throw tooOldToSync(version);
    const { error, ...info }: AccountInfo & { error?: { description: string } } = address.isPlain
      ? {}
      : (await client.request('$JS.API.INFO', undefined, { timeout: options.timeoutMs })).json();
    if (error) throw new Error(error.description);
    const own: { jetstream?: boolean; domain?: string; cluster?: string } = client.info ?? {};
    return {
      nats,
      client,
      address,
      maxPayload,
      isCluster: Boolean(own.cluster),
      isRelayed: !own.jetstream || own.domain !== info.domain,
      account: accountOf(info, version),
      reads: new Allowance(MOST_AWAITED_BYTES),
    };
  } catch (error) {
    await client?.close();
    if (error instanceof Refused) throw error;
    const code = codeOf(error);
    if (code === nats.ErrorCode.AuthorizationViolation || code === nats.ErrorCode.BadCreds) {
      throw new Refused(`${where} did not accept the credentials`);
    }
    if (code === nats.ErrorCode.PermissionsViolation) throw new Refused(`${where}: ${messageOf(error)}`);
    if (code === nats.ErrorCode.ServerOptionNotAvailable) throw new Refused(`${where} does not offer TLS`);
    const cause = code === nats.ErrorCode.NoResponders ? JETSTREAM_OFF : messageOf(error);
    throw new Unavailable(`${where} cannot be used: ${cause}`);
  }
}

async function credentials(nats: typeof Nats, address: ServerAddress): Promise<Nats.ConnectionOptions> {
  const { user, password, token, credentialsFile, login, tls } = address;
  const options: Nats.ConnectionOptions = { user, pass: password, token };
  if (credentialsFile) options.authenticator = nats.credsAuthenticator(await read(credentialsFile));
  if (login) options.authenticator = (nonce = '') => ({ jwt: login.jwt, sig: login.sign(nonce) });
  if (tls) {
    const [ca, cert, key] = await Promise.all(
      [tls.caFile, tls.certFile, tls.keyFile].map(async (file) => file && (await read(file)).toString()),
    );
    options.tls = { ca: tls.ca ?? ca, cert, key, ...(tls.name && { servername: tls.name }) };
  }
  return options;
}

async function read(file: string): Promise<Buffer> {
  try {
    return await readFile(file);
  } catch (error) {
    throw new Refused(`A file for connecting to NATS cannot be read: ${messageOf(error)}`);
  }
}
