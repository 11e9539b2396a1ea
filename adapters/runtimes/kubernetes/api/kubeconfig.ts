/** Finds the cluster as kubectl does. The library lets the last of several files win, and knows no `tokenFile`. */
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../../../../machines/kit/errors.ts';

type Part = 'cluster' | 'user' | 'context';
type Fields = Record<string, unknown>;

interface Entry extends Partial<Record<Part, Fields | null>> {
  readonly name?: string;
}

interface Loaded {
  readonly path: string;
  readonly written: { 'current-context'?: string } & Partial<Record<`${Part}s`, (Entry | null)[] | null>>;
}

const PATHS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

async function load(path: string): Promise<Loaded> {
  const { parse } = await import('yaml');
  const text = readFileSync(path, 'utf8');
  try {
    return { path, written: (parse(text, { logLevel: 'error' }) as Loaded['written'] | null) ?? {} };
  } catch (error) {
    // The message quotes the file, which holds credentials.
    const line = (error as { linePos?: { line: number }[] }).linePos?.[0]?.line;
    throw new Error(`${path}${line ? `:${line}` : ''} is not valid YAML`);
  }
}

/** The first entry of this name. Its paths start at its own file. */
function lookUp(files: readonly Loaded[], part: Part, name: unknown): Fields {
  for (const { path, written } of files) {
    const entries = written[`${part}s`];
    const entry = Array.isArray(entries) ? entries.find((each) => each?.name === name) : undefined;
    if (!entry) continue;
    const fields = { ...entry[part] };
    for (const key of PATHS)
      if (typeof fields[key] === 'string' && fields[key]) fields[key] = resolve(dirname(path), fields[key]);
    const exec = fields.exec as { command?: string } | undefined;
    if (exec?.command?.includes('/'))
      fields.exec = { ...exec, command: resolve(dirname(path), exec.command) };
    return fields;
  }
  throw new Error(
    `there is no ${part} ${JSON.stringify(name)} in ${files.map(({ path }) => path).join(', ')}`,
  );
}

export async function findCluster(given: string | undefined): Promise<KubeConfig> {
  const config = new (await import('@kubernetes/client-node')).KubeConfig();
  const listed = (process.env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
  const files = await Promise.all((given ? [given] : listed.filter((path) => existsSync(path))).map(load));
  const current = files.map(({ written }) => written['current-context']).find(Boolean);
  if (!current) {
    if (given || !process.env.KUBERNETES_SERVICE_HOST)
      throw new Error('there is no kubeconfig with a current context; set KUBECONFIG');
    config.loadFromCluster();
    return config;
  }

  const context = lookUp(files, 'context', current);
  const cluster = lookUp(files, 'cluster', context.cluster);
  // Without a user the library would not read the cluster's certificate either.
  const { tokenFile, ...user } = context.user ? lookUp(files, 'user', context.user) : ({} as Fields);
  if (typeof tokenFile === 'string' && tokenFile) {
    delete user.token;
    config.addAuthenticator({
      isAuthProvider: () => true,
      // Read each time, since such a token is replaced while we run.
      async applyAuthentication(_, options) {
        const token = readToken(tokenFile);
        options.headers = Object.assign(options.headers ?? {}, { Authorization: `Bearer ${token}` });
      },
    });
  }
  const name = current;
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name, cluster }],
      users: [{ name, user }],
      contexts: [{ name, context: { ...context, cluster: name, user: name } }],
      'current-context': name,
    }),
  );
  return config;
}

function readToken(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch (error) {
    throw new Error(`the kubeconfig's tokenFile cannot be read: ${messageOf(error)}`);
  }
}
