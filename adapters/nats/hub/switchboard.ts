/** The NATS through which a hub and its devices talk: one that the hub runs, or an account on the user's own. */
import { readFile } from 'node:fs/promises';
import { hostname, networkInterfaces } from 'node:os';
import { join } from 'node:path';
import type { Branch } from '../../../actors/ports/branch.ts';
import type { DeviceAccess, DeviceAccounts, Keyring } from '../../../actors/ports/fleet-keys.ts';
import type { Address } from '../../../actors/ports/runtime.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';
import { writeWhole } from '../../shared/disk/write-whole.ts';
import { makeLastingFolder } from '../../shared/disk/flush.ts';
import { dial, type Session } from '../client/dial.ts';
import { hostAndPort, isEverywhere, LOOPBACK } from '../server/port.ts';
import { type PrivateServerOptions, privateServer } from '../server/private.ts';
import type { NatsServer, ServerAddress } from '../server/server.ts';
import { type AccountName, accountJwt, accountsConfig, deviceJwt, deviceKey, hubLogin } from './accounts.ts';
import { HUB_NAME, hubCertificate } from './certificate.ts';
import { type LineOptions, type OpenLine, openLine } from './connections.ts';

export interface Switchboard extends OpenLine {
  readonly accounts: DeviceAccounts;
  /** Keeps the hub's own server running. */
  readonly branch?: Branch<void>;
  /** Resolves once devices can connect. */
  ready(): Promise<unknown>;
}

interface SwitchboardOptions extends LineOptions {
  readonly fleet: string;
  readonly keyring: Pick<Keyring, 'create'>;
}

/** Where the server is, as the hub and as a device finds it. */
interface Whereabouts {
  address(signal?: AbortSignal): Promise<ServerAddress>;
  access(address: ServerAddress): Promise<Omit<DeviceAccess, 'jwt'>>;
}

function switchboardAt(
  where: Whereabouts,
  { fleet, keyring, ...options }: SwitchboardOptions,
  wanted: { promise: Promise<void>; resolve: () => void },
): Omit<Switchboard, 'ready'> {
  async function addressFor(account: AccountName, signal?: AbortSignal): Promise<ServerAddress> {
    const { urls, tls } = await where.address(signal);
    return { urls, tls, login: hubLogin(await keyring.create(), account), isPlain: true };
  }

  async function visit<T>(
    account: AccountName,
    signal: AbortSignal | undefined,
    work: (session: Session) => Promise<T>,
  ): Promise<T> {
    const { requestMs: timeoutMs, pingMs } = options.deadlines;
    const advice = `Give it the accounts that "troupe fleet config ${fleet}" prints`;
    const session = await dial(await addressFor(account, signal), { sync: false, timeoutMs, pingMs }).catch(
      (error: unknown) => {
        throw error instanceof Refused
          ? new Refused(`${error.message} of the hub's accounts. ${advice}`)
          : error;
      },
    );
    try {
      if (!session.client.info?.auth_required)
        throw new Refused(`This NATS lets anybody in, so it cannot keep devices apart. ${advice}`);
      return await work(session);
    } finally {
      await session.client.close();
    }
  }

  const accounts: DeviceAccounts = {
    admit: (device, secret, addresses, signal) =>
      visit('devices', signal, async ({ address }) => {
        const { urls, tls } = await where.access(address);
        const user = deviceKey(secret);
        const jwt = deviceJwt(await keyring.create(), fleet, device, user);
        wanted.resolve();
        return {
          user: user.id,
          access: { urls: addresses.length > 0 ? addresses.map((each) => `nats://${each}`) : urls, tls, jwt },
        };
      }),
    revoke: (users, signal) =>
      visit('system', signal, async ({ client }) => {
        const jwt = accountJwt(await keyring.create(), 'devices', users);
        const reply = await client.request('$SYS.REQ.CLAIMS.UPDATE', jwt, {
          timeout: options.deadlines.requestMs,
        });
        const { error } = reply.json<{ error?: { description: string } }>();
        if (error) throw new Unavailable(`NATS did not take the revocation: ${error.description}`);
      }),
  };
  const address = (signal?: AbortSignal): Promise<ServerAddress> =>
    orAbort(wanted.promise, signal).then(() => addressFor('devices', signal));
  return { accounts, ...openLine({ address, unwell: () => {} }, fleet, undefined, options) };
}

function gate(isOpen: boolean): { promise: Promise<void>; resolve: () => void } {
  let resolve = (): void => {};
  const promise = new Promise<void>((open) => (resolve = open));
  if (isOpen) resolve();
  return { promise, resolve };
}

/** A device tries each, and gives its login only to the one with the hub's certificate. */
function ownHosts(listen: string): string[] {
  if (!isEverywhere(listen)) return [listen];
  const outer = Object.entries(networkInterfaces())
    .flatMap(([name, addresses]) => (/^(docker|br-|veth|cni|podman)/.test(name) ? [] : (addresses ?? [])))
    .filter(({ family, internal }) => family === 'IPv4' && !internal);
  return [...outer.map(({ address }) => address), hostname(), LOOPBACK];
}

/** It stores nothing but revocations. The fleet's streams are in the agent's private server, which no device reaches. */
export function ownSwitchboard(
  options: SwitchboardOptions,
  { listen, ...server }: PrivateServerOptions & { readonly listen: Address },
): Switchboard {
  const { keyring } = options;
  let tls: DeviceAccess['tls'];
  const managed = privateServer({
    ...server,
    sync: false,
    public: {
      listen,
      async configure({ name, listen: at, dataFolder }) {
        const secret = await keyring.create();
        const { cert, key } = hubCertificate(secret);
        tls = { ca: cert, name: HUB_NAME };
        await makeLastingFolder(server.folder, 0o700);
        await writeWhole(join(server.folder, 'tls.pem'), cert + key);
        const pem = JSON.stringify(join(dataFolder, 'tls.pem'));
        return [
          '# Troupe writes this file at every start.',
          `server_name: "${name}"`,
          `listen: ${JSON.stringify(at)}`,
          // Over a slow link, and when all devices come back at once, a handshake takes long.
          `tls { cert_file: ${pem}, key_file: ${pem}, timeout: 30 }`,
          'authorization { timeout: 40 }',
          accountsConfig(secret, ['system', 'devices'], join(dataFolder, 'accounts')),
        ].join('\n');
      },
      addressAt: (url) => ({ urls: [url], tls }),
    },
  });
  const where: Whereabouts = {
    address: (signal) => managed.address(signal),
    async access({ urls: [url = ''] }) {
      const port = Number(new URL(url).port);
      return { urls: ownHosts(listen.host).map((host) => `nats://${hostAndPort(host, port)}`), tls };
    },
  };
  const board = switchboardAt(where, options, gate(true));
  return {
    ...board,
    branch: managed,
    ready: () => managed.address(),
    close: () => board.close().then(() => managed.close()),
  };
}

/** It is not dialled before a device is enrolled: a fleet of agents that were not has no such accounts. */
export function namedSwitchboard(
  options: SwitchboardOptions,
  server: NatsServer,
  hasDevices: boolean,
): Switchboard {
  const where: Whereabouts = {
    address: (signal) => server.address(signal),
    access: async ({ urls, tls }) => ({
      urls,
      tls: tls && { ca: tls.caFile && (await readFile(tls.caFile, 'utf8')) },
    }),
  };
  return { ...switchboardAt(where, options, gate(hasDevices)), ready: async () => {} };
}

/** Unless the user has given a login, the hub uses its own of the printed accounts. An open server ignores that. */
export function withHubLogin(server: NatsServer, keyring: Pick<Keyring, 'secret'>): NatsServer {
  return {
    ...server,
    async address(signal) {
      const [address, secret] = [await server.address(signal), await keyring.secret()];
      const hasLogin = (address.user ?? address.token ?? address.credentialsFile) !== undefined;
      return hasLogin || secret === undefined ? address : { ...address, login: hubLogin(secret, 'storage') };
    },
  };
}

/** For every node of a NATS of the user's own. */
export function clusterConfig(fleet: string, secret: string, jwtFolder: string): string {
  const heading = `# The accounts of the fleet ${fleet}. Include this beside "jetstream" and "tls", in place of any other login.`;
  return `${heading}\n${accountsConfig(secret, ['system', 'devices', 'storage'], jwtFolder)}`;
}
