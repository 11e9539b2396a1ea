import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

export const isEverywhere = (host: string): boolean => host === '0.0.0.0' || host === '::';

export const hostAndPort = (host: string, port: number): string =>
  `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** The preferred port if it is free, so that outside clients find the server again; otherwise any. */
export async function freePort(preferred = 0): Promise<number> {
  const probe = createServer((socket) => socket.destroy()).listen(preferred, LOOPBACK);
  try {
    await once(probe, 'listening');
  } catch (error) {
    if (preferred === 0) throw error;
    return freePort();
  }
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** Whether the server of this name greets on the port. Nothing else may be sent the password. */
export function greets(port: number, name: string, host = LOOPBACK): Promise<boolean> {
  return new Promise((resolve) => {
    let greeting = '';
    const socket = connect({ port, host, timeout: 2000 });
    socket.on('data', (data) => {
      greeting += data.toString();
      if (greeting.includes('\n') || greeting.length > 65_536) socket.destroy();
    });
    socket.on('timeout', () => socket.destroy());
    socket.on('error', () => {});
    socket.on('close', () => resolve(greeting.includes(`"server_name":"${name}"`)));
  });
}
