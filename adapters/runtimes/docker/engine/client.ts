import type Docker from 'dockerode';
import { Refused } from '../../../../machines/kit/errors.ts';
import { loadDockerode } from './library.ts';

/** The newest API that this adapter was written against. */
const NEWEST_MINOR = 56;

/** dockerode negotiates nothing, and engines refuse versions that are too old as well as too new. */
export function chooseApiVersion(engine: { ApiVersion: string; MinAPIVersion?: string }): string {
  const minor = (version: string): number => Number(version.split('.')[1]);
  const shared = Math.min(NEWEST_MINOR, minor(engine.ApiVersion));
  return `v1.${Math.max(shared, minor(engine.MinAPIVersion ?? '1.0'))}`;
}

/** Every key is given, since dockerode fills those left out from the environment's `DOCKER_HOST`. */
function addressOptions(host: string | undefined): Docker.DockerOptions {
  if (!host || host === 'unix://') return {};
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/.exec(host)?.[1];
  if (socketPath) return { socketPath, host: undefined, protocol: 'http' };

  const address = host.includes('://') ? host : `tcp://${host}`;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url?.protocol === 'ssh:') {
    const sshOptions = { agent: process.env.SSH_AUTH_SOCK };
    return { protocol: 'ssh', host: url.hostname, port: url.port || 22, username: url.username, sshOptions };
  }
  if (!url?.hostname || !['tcp:', 'http:', 'https:'].includes(url.protocol)) {
    throw new Refused('the Docker host must look like unix:///path, tcp://host:port or ssh://user@host');
  }
  // For Docker any value turns it on, and for dockerode only "1".
  const tls = url.protocol === 'https:' || url.port === '2376' || Boolean(process.env.DOCKER_TLS_VERIFY);
  return { protocol: tls ? 'https' : 'http', host: url.hostname, port: url.port || (tls ? 2376 : 2375) };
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
export async function loadClient(host: string | undefined): Promise<(version?: string) => Docker> {
  const address = addressOptions(host ?? process.env.DOCKER_HOST);
  const Client = await loadDockerode();
  // A connection kept open would be found dead by the first call after an engine restart.
  return (version) => new Client({ ...address, version, headers: { Connection: 'close' } });
}
