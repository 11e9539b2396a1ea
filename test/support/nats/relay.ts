import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Scope } from '../suite.ts';

export interface Relay {
  readonly url: string;
  readonly cuts: number;
  /** What clients have sent, and got. */
  readonly bytes: { up: number; down: number };
  /** Once the client has sent this text so many times, breaks the connection in place of the next answer. */
  cutAfter(text: string | undefined, times?: number): void;
  /** Holds back what a client sends from this text on. Resolves when it does, with a way to let it through. */
  stallAt(text: string): Promise<() => void>;
  /** While it is blocked, no connection lasts. */
  block(isBlocked: boolean): void;
}

/** Stands between a client and a local server, to lose an answer at a chosen moment. */
export async function startRelay(scope: Scope, port: number, upBytesPerSecond = Infinity): Promise<Relay> {
  const bytes = { up: 0, down: 0 };
  let trigger: string | undefined;
  let left = 0;
  let cuts = 0;
  let blocked = false;
  let stall: { text: string; begin: (release: () => void) => void } | undefined;
  const clients = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (client) => {
    if (blocked) return void client.destroy();
    clients.add(client.on('close', () => clients.delete(client)));
    const server = connect({ port, host: '127.0.0.1', noDelay: true });
    let isDoomed = false;
    client.on('data', (data) => {
      bytes.up += data.length;
      if (stall && data.includes(stall.text)) {
        server.cork();
        stall.begin(() => server.uncork());
        stall = undefined;
      }
      if (upBytesPerSecond === Infinity) server.write(data);
      else {
        client.pause();
        setTimeout(() => void (server.write(data), client.resume()), (1000 * data.length) / upBytesPerSecond);
      }
      if (trigger === undefined) return;
      left -= data.toString('latin1').split(trigger).length - 1;
      if (left <= 0) [isDoomed, trigger] = [true, undefined];
    });
    server.on('data', (data) => {
      bytes.down += data.length;
      // Pings go on, or one could break the connection before the request has been served.
      if (!isDoomed || !data.includes('MSG ')) return void client.write(data);
      cuts++;
      server.destroy();
    });
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).on('close', () => client.destroy());
  }).listen(0, '127.0.0.1');
  scope.defer(() => listener.close());
  await once(listener, 'listening');
  return {
    url: `nats://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    bytes,
    get cuts() {
      return cuts;
    },
    stallAt: (text) => new Promise((begin) => (stall = { text, begin })),
    block(isBlocked) {
      blocked = isBlocked;
      if (blocked) for (const client of clients) client.destroy();
    },
    cutAfter(text, times = 1) {
      [trigger, left] = [text, times];
    },
  };
}
