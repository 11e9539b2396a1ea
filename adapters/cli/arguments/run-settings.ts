/** Sorts what `troupe run` is told, by flags and variables, into what anyone may read and what may be a secret. */
import type { Command, Option } from 'commander';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { DEVICE_VARIABLES, deviceVariablesWith } from './device-variables.ts';
import { LIMIT_VARIABLES } from './limit-flags.ts';

export interface RunSettings {
  readonly args: readonly string[];
  readonly variables: Labels;
  readonly secrets: Labels;
}

/** What the agent, its libraries or its host processes read, and is no secret unless it is a URL with one. */
const PLAIN = new Set([
  ...LIMIT_VARIABLES,
  ...['URL', 'CREDS', 'USER', 'CA', 'CERT', 'KEY'].map((name) => `TROUPE_NATS_${name}`),
  ...['REPLICAS', 'FLEET_KEY', 'SETTINGS', 'SOURCE_KEY_FILE', 'SOURCE_INTERVAL', 'STATELY_URL'].map(
    (n) => `TROUPE_${n}`,
  ),
  ...['HOST', 'CONTEXT', 'CONFIG', 'TLS', 'TLS_VERIFY', 'CERT_PATH', 'PATH_PREFIX', 'CLIENT_TIMEOUT'].map(
    (name) => `DOCKER_${name}`,
  ),
  ...['OPTIONS', 'EXTRA_CA_CERTS', 'TLS_REJECT_UNAUTHORIZED', 'USE_ENV_PROXY'].map((name) => `NODE_${name}`),
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  ...'PATH HOME TMPDIR XDG_CACHE_HOME LANG LC_ALL TZ'.split(' '),
  ...'KUBECONFIG SSL_CERT_FILE SSL_CERT_DIR SSH_AUTH_SOCK'.split(' '),
]);

/** A variable of Troupe's that is not known to be plain counts as a secret, so a new one is neither lost nor shown. */
function isSecret(name: string, value: string): boolean {
  return !PLAIN.has(name) || (/_(URL|HOST|PROXY)$/i.test(name) && /[@?]/.test(value));
}

/** Troupe's own variables that are set, apart from the state folder's. */
export function troupeVariables(env: NodeJS.ProcessEnv): string[] {
  return Object.keys(env).filter(
    (name) => name.startsWith('TROUPE_') && name !== 'TROUPE_STATE_DIR' && env[name],
  );
}

/** `run` has parsed `given`. */
export function runSettings(
  run: Command,
  given: readonly string[],
  env: NodeJS.ProcessEnv,
  dockerHost = '',
): RunSettings {
  const all = new Map(
    [...PLAIN, ...troupeVariables(env)].flatMap((name) => (env[name] ? [[name, env[name]]] : [])),
  );
  // Every login has one, but the agent uses it only to reach such an engine.
  if (!dockerHost.startsWith('ssh://')) all.delete('SSH_AUTH_SOCK');

  const moved = new Set<Option>();
  for (const option of run.options) {
    if (run.getOptionValueSource(option.attributeName()) !== 'cli') continue;
    const value: unknown = run.getOptionValue(option.attributeName());
    const [name, text] =
      option.long === '--env'
        ? [DEVICE_VARIABLES, JSON.stringify(deviceVariablesWith(value as Labels, env))]
        : [option.envVar, String(value)];
    if (name === undefined) continue;
    all.delete(name);
    if (!isSecret(name, text)) continue;
    all.set(name, text);
    moved.add(option);
  }
  const those = (secret: boolean): Labels =>
    Object.fromEntries([...all].filter(([name, value]) => isSecret(name, value) === secret));
  return { args: without(moved, run, given), variables: those(false), secrets: those(true) };
}

function without(moved: ReadonlySet<Option>, run: Command, given: readonly string[]): string[] {
  const kept: string[] = [];
  const rest = [...given];
  while (rest[0] !== undefined && rest[0] !== '--') {
    const [flag, attached] = rest[0].split('=');
    const option = run.options.find(({ long }) => long === flag);
    const words = rest.splice(0, option?.required && attached === undefined ? 2 : 1);
    if (!option || !moved.has(option)) kept.push(...words);
  }
  return [...kept, ...rest];
}
