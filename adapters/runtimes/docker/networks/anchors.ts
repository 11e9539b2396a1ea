/**
 * Podman gives the host an address on a network only while a container runs there. An anchor is a pod with nothing in
 * it, which keeps that address for the agent to listen on.
 */
import { writeFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { OWN_LABEL_PREFIX } from '../containers.ts';
import { type Engine, tolerate } from '../engine/engine.ts';

export const ANCHOR_LABEL = `${OWN_LABEL_PREFIX}anchor`;

const podOf = (network: string): string => `troupe-anchor-${network}`;

function send(
  engine: Engine,
  what: string,
  request: { method: string; path: string; options?: object },
  signal?: AbortSignal,
): Promise<void> {
  return engine.call({ what, signal, refusesWith500: true }, (docker, abortSignal) => {
    const dial = { ...request, abortSignal, statusCodes: { 200: true, 201: true, 304: true } };
    // Pods are in Podman's own API, which has other versions.
    const modem = Object.create(docker.modem, { version: { value: 'v4.0.0' } }) as typeof docker.modem;
    return new Promise<void>((resolve, reject) => {
      modem.dial(dial, (error) => (error ? reject(error) : resolve()));
    });
  });
}

/**
 * Podman 4 lets a bridge take the hardware address of one of its containers. When that one ends, the others lose the
 * host for up to a minute, unless the kernel announces the change. Only root may ask for that.
 */
export async function announceChanges(gateway: string): Promise<void> {
  for (const [name, addresses = []] of Object.entries(networkInterfaces()))
    if (addresses.some(({ address }) => address === gateway))
      await writeFile(`/proc/sys/net/ipv4/conf/${name}/arp_notify`, '1').catch(() => {});
}

export async function ensureAnchor(engine: Engine, network: string, signal?: AbortSignal): Promise<void> {
  if (!(await engine.isPodman(signal))) return;
  const what = `start the pod that keeps the network ${network} up (Podman needs catatonit for it)`;
  const name = podOf(network);
  const start = (): Promise<void> =>
    send(engine, what, { method: 'POST', path: `/libpod/pods/${name}/start` }, signal);
  await start().catch(async (error: unknown) => {
    tolerate(404)(error);
    const networks = network === 'bridge' ? {} : { [network]: {} };
    const options = { name, labels: { [ANCHOR_LABEL]: '1' }, netns: { nsmode: 'bridge' }, networks };
    await send(engine, what, { method: 'POST', path: '/libpod/pods/create', options }, signal).catch(
      tolerate(409),
    );
    await start();
  });
}

export async function removeAnchor(engine: Engine, network: string, signal?: AbortSignal): Promise<void> {
  if (!(await engine.isPodman(signal))) return;
  const request = { method: 'DELETE', path: `/libpod/pods/${podOf(network)}?`, options: { force: true } };
  await send(engine, `remove the pod ${podOf(network)}`, request, signal).catch(tolerate(404));
}
