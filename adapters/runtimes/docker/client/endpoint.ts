import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { Unavailable } from '../../../../machines/kit/errors.ts';
import { clientConfig, clientFolder, readClientFile, readIfThere } from './config.ts';

export interface Endpoint {
  /** As in `DOCKER_HOST`. Without it, the usual socket. */
  readonly host?: string;
  readonly tls?: {
    readonly ca?: Buffer;
    readonly cert?: Buffer;
    readonly key?: Buffer;
    readonly rejectUnauthorized: boolean;
  };
}

const contextSchema = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().optional() }) }),
});

function tlsIn(folder: string, rejectUnauthorized: boolean): NonNullable<Endpoint['tls']> {
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((name) => readIfThere(join(folder, `${name}.pem`)));
  return { ca, cert, key, rejectUnauthorized };
}

function ofContext(name: string): Endpoint {
  const id = createHash('sha256').update(name).digest('hex');
  const folder = join(clientFolder(), 'contexts');
  const context = readClientFile(join(folder, 'meta', id, 'meta.json'), contextSchema);
  if (!context) throw new Unavailable(`there is no Docker context ${JSON.stringify(name)} in ${folder}`);
  const { Host: host, SkipTLSVerify: trusting = false } = context.Endpoints.docker;
  const tls = tlsIn(join(folder, 'tls', id, 'docker'), !trusting);
  return trusting || tls.ca || tls.cert ? { host, tls } : { host };
}

/** The engine that the `docker` command would use, with this for its `--host`. */
export function findEndpoint(given: string | undefined): Endpoint {
  const { DOCKER_HOST, DOCKER_CONTEXT, DOCKER_TLS_VERIFY, DOCKER_TLS, DOCKER_CERT_PATH } = process.env;
  const host = given || DOCKER_HOST || undefined;
  const context = host ? undefined : DOCKER_CONTEXT || clientConfig().currentContext;
  if (context && context !== 'default') return ofContext(context);
  const verifies = Boolean(DOCKER_TLS_VERIFY) || (!DOCKER_TLS && /^https:|:2376\/?$/.test(host ?? ''));
  if (!verifies && !DOCKER_TLS) return { host };
  return { host, tls: tlsIn(DOCKER_CERT_PATH || clientFolder(), verifies) };
}
