import type { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type Docker from 'dockerode';
import { Refused } from '../../../../machines/kit/errors.ts';
import type { Endpoint } from './endpoint.ts';
import { loadDockerode } from './library.ts';
import { sshAgent } from './ssh.ts';

/** The newest API that this adapter was written against. */
const NEWEST_MINOR = 56;

/** dockerode negotiates nothing, and engines refuse versions that are too old as well as too new. */
export function chooseApiVersion(engine: { ApiVersion: string; MinAPIVersion?: string }): string {
  const minor = (version: string): number => Number(version.split('.')[1]);
  const shared = Math.min(NEWEST_MINOR, minor(engine.ApiVersion));
  return `v1.${Math.max(shared, minor(engine.MinAPIVersion ?? '1.0'))}`;
}

/** Every key is given, since dockerode fills those left out from the environment's `DOCKER_HOST`. */
function addressOptions({ host, tls }: Endpoint): Docker.DockerOptions & { agent?: HttpAgent } {
  if (!host || host === 'unix://') return {};
  const plain = { protocol: 'http', ca: undefined, cert: undefined, key: undefined } as const;
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/.exec(host)?.[1];
  if (socketPath) return { ...plain, socketPath, host: undefined };

  const address = host.includes('://') ? host : `tcp://${host}`;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url?.hostname || !['tcp:', 'http:', 'https:', 'ssh:'].includes(url.protocol)) {
    throw new Refused('the Docker host must look like unix:///path, tcp://host:port or ssh://user@host');
  }
  if (url.protocol === 'ssh:') return { ...plain, host: 'docker', port: 80, agent: sshAgent(url) };
  const place = { host: url.hostname.replace(/^\[|\]$/g, ''), port: url.port || (tls ? 2376 : 2375) };
  return { ...plain, ...place, ...(tls && { protocol: 'https', agent: new HttpsAgent(tls) }) };
}

/** For the calls to which dockerode takes no signal, and whose connection would stay open to a silent engine. */
export function getJson<T>(docker: Docker, path: string, abortSignal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    docker.modem.dial({ method: 'GET', path, abortSignal, statusCodes: { 200: true } }, (error, reply) => {
      if (error) reject(error);
      else resolve(reply as T);
    });
  });
}

/** Loads dockerode, and gives a function that makes a client for one API version. */
export async function loadClient(endpoint: Endpoint): Promise<(version?: string) => Docker> {
  const address = addressOptions(endpoint);
  const Client = await loadDockerode();
  // A connection kept open would be found dead by the first call after an engine restart.
  return (version) => new Client({ ...address, version, headers: { Connection: 'close' } });
}
