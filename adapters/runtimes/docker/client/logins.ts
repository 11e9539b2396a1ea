/** What `docker login` has stored, in the client's file or with a credential helper. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { hasCode } from '../../../shared/disk/basics.ts';
import { registryOf } from '../../shared/registry.ts';
import { type ClientConfig, clientConfig } from './config.ts';

/** In the words of the engine's API. */
export interface Login {
  readonly serveraddress?: string;
  readonly username?: string;
  readonly password?: string;
  readonly email?: string;
  readonly identitytoken?: string;
  readonly registrytoken?: string;
}

/** A helper that fails must not keep a public image away, so its trouble is told only if the pull fails too. */
export interface StoredLogin {
  readonly login?: Login;
  readonly trouble?: string;
}

const DOCKER_HUB = 'https://index.docker.io/v1/';
const HELPER_MS = 30_000;

const hostOf = (address: string): string => address.replace(/^https?:\/\/|\/.*$/g, '');

function addressOf(registry: string): string {
  return /^(index\.)?docker\.io$/.test(registry) ? DOCKER_HUB : registry;
}

async function ask(helper: string, verb: string, input: string, signal: AbortSignal): Promise<unknown> {
  const options = { signal, timeout: HELPER_MS, killSignal: 'SIGKILL' } as const;
  const running = promisify(execFile)(`docker-credential-${helper}`, [verb], options);
  running.child.stdin?.on('error', () => {}).end(input);
  return JSON.parse((await running).stdout);
}

async function fromHelper(helper: string, serveraddress: string, signal: AbortSignal): Promise<StoredLogin> {
  try {
    const { Username, Secret } = (await ask(helper, 'get', serveraddress, signal)) as Record<string, string>;
    if (!Secret) return {};
    const proof =
      Username === '<token>' ? { identitytoken: Secret } : { username: Username, password: Secret };
    return { login: { serveraddress, ...proof } };
  } catch (error) {
    const { code, stdout = '' } = error as { code?: unknown; stdout?: string };
    if (stdout.includes('credentials not found')) return {};
    // What it printed may hold the secret.
    const how = hasCode(error, 'ENOENT')
      ? "is not on the agent's PATH"
      : typeof code === 'number'
        ? `exited with code ${code}`
        : 'gave no usable answer';
    return { trouble: `the credential helper docker-credential-${helper} ${how}` };
  }
}

function fromFile({ auths }: ClientConfig, serveraddress: string): StoredLogin {
  const entries = Object.entries(auths ?? {});
  const [, entry] =
    entries.find(([key]) => key === serveraddress) ??
    entries.find(([key]) => hostOf(key) === hostOf(serveraddress)) ??
    [];
  const [, user, secret] = /^([^:]*):(.*)$/s.exec(Buffer.from(entry?.auth ?? '', 'base64').toString()) ?? [];
  const proof = {
    username: user ?? entry?.username ?? undefined,
    password: secret ?? entry?.password ?? undefined,
    identitytoken: entry?.identitytoken ?? undefined,
    registrytoken: entry?.registrytoken ?? undefined,
  };
  return Object.values(proof).some(Boolean) ? { login: { serveraddress, ...proof } } : {};
}

async function loginAt(config: ClientConfig, address: string, signal: AbortSignal): Promise<StoredLogin> {
  const helper = config.credHelpers?.[address] ?? config.credsStore;
  return helper ? fromHelper(helper, address, signal) : fromFile(config, address);
}

export function storedLogin(image: string, signal: AbortSignal): Promise<StoredLogin> {
  return loginAt(clientConfig(), addressOf(registryOf(image)), signal);
}

/** For a build, which may start from any registry. */
export async function storedLogins(signal: AbortSignal): Promise<Record<string, Login>> {
  const config = clientConfig();
  const listed = config.credsStore && (await ask(config.credsStore, 'list', '', signal).catch(() => {}));
  const logins: Record<string, Login> = {};
  for (const address of Object.keys({ ...config.auths, ...config.credHelpers, ...(listed as object) })) {
    const { login } = await loginAt(config, address, signal);
    if (login) logins[address] = login;
  }
  return logins;
}

export function withoutSecrets(said: string, logins: readonly (Login | undefined)[]): string {
  return logins
    .flatMap((login) => [login?.password, login?.identitytoken, login?.registrytoken])
    .reduce<string>((text, secret) => (secret ? text.replaceAll(secret, '***') : text), said);
}
