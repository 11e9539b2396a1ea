/** What the Docker client keeps in its folder. */
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { Unavailable } from '../../../../machines/kit/errors.ts';
import type { Labels } from '../../../../machines/workloads/workload.ts';
import { hasCode } from '../../../shared/disk/basics.ts';

const text = z.string().nullish();
const byName = <T extends z.ZodType>(entry: T): z.ZodOptional<z.ZodNullable<z.ZodRecord<z.ZodString, T>>> =>
  z.record(z.string(), entry).nullish();

const configSchema = z.object({
  currentContext: text,
  auths: byName(
    z
      .object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text })
      .nullable(),
  ),
  credsStore: text,
  credHelpers: byName(text),
  proxies: byName(
    z.object({ httpProxy: text, httpsProxy: text, ftpProxy: text, noProxy: text, allProxy: text }).nullable(),
  ),
});

export type ClientConfig = z.infer<typeof configSchema>;

export function clientFolder(): string {
  return process.env.DOCKER_CONFIG || join(homedir(), '.docker');
}

/** A file that is another user's counts as absent, as it does for Docker: a service often has root's `HOME`. */
export function readIfThere(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR', 'EACCES', 'EISDIR')) return undefined;
    throw error;
  }
}

/** No error quotes the file, which may hold passwords. */
export function readClientFile<T>(path: string, schema: z.ZodType<T>): T | undefined {
  const written = new TextDecoder().decode(readIfThere(path)).trim();
  if (written === '') return undefined;
  let value: unknown;
  try {
    value = JSON.parse(written);
  } catch {
    throw new Unavailable(`cannot read the Docker client's ${path}: it is not JSON`);
  }
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const place = error.issues[0]?.path.join('.') || 'it';
  throw new Unavailable(`cannot read the Docker client's ${path}: ${place} is missing or of the wrong type`);
}

/** Read at each use, so that a new login needs no restart. */
export function clientConfig(): ClientConfig {
  return readClientFile(join(clientFolder(), 'config.json'), configSchema) ?? {};
}

/** What the client adds to each container's variables and each build's arguments on this engine. */
export function proxyVariables(host = 'unix:///var/run/docker.sock'): Labels {
  const { proxies } = clientConfig();
  const chosen = proxies?.[host] ?? proxies?.default ?? {};
  return Object.fromEntries(
    Object.entries(chosen).flatMap(([key, value]) => {
      const name = key.replace('Proxy', '_proxy');
      return value ? [name, name.toUpperCase()].map((each) => [each, value]) : [];
    }),
  );
}
