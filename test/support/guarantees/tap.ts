import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import type { Scope } from '../suite.ts';

export interface Trap {
  /** Whether the server still gets the chosen message. The client never hears of it either way. */
  readonly delivered: boolean;
  readonly chooses: (subject: string, body: string) => boolean;
}

/** The first whole command that a NATS client has sent, if there is one. */
function firstCommand(sent: Buffer): { length: number; subject?: string; body?: string } | undefined {
  const start = sent.indexOf('\r\n') + 2;
  if (start < 2) return undefined;
  const [verb, subject, ...rest] = sent.toString('latin1', 0, start - 2).split(/ +/);
  if (verb !== 'PUB' && verb !== 'HPUB') return { length: start };
  const end = start + Number(rest.at(-1));
  if (sent.length < end + 2) return undefined;
  const headerBytes = verb === 'HPUB' ? Number(rest.at(-2)) : 0;
  return { length: end + 2, subject, body: sent.toString('utf8', start + headerBytes, end) };
}

/** Stands before a NATS server, to stop a client's world at a message of its own. */
export async function startTap(scope: Scope, port: number) {
  let armed: (Trap & { spring: () => void }) | undefined;
  let received = 0;
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: '127.0.0.1', noDelay: true });
    let sent = Buffer.alloc(0);
    let sprung = false;
    client.on('data', (data) => {
      sent = Buffer.concat([sent, data]);
      for (let command = firstCommand(sent); command && !sprung; command = firstCommand(sent)) {
        sprung = armed?.chooses(command.subject ?? '', command.body ?? '') ?? false;
        if (!sprung || armed?.delivered) server.write(sent.subarray(0, command.length));
        sent = sent.subarray(command.length);
        if (!sprung) continue;
        armed?.spring();
        armed = undefined;
      }
    });
    server.on('data', (data) => {
      received += data.length;
      if (!sprung) client.write(data);
    });
    client.on('error', () => {}).on('close', () => server.end());
    server.on('error', () => {}).on('close', () => client.destroy());
  }).listen(0, '127.0.0.1');
  scope.defer(() => listener.close());
  await once(listener, 'listening');
  return {
    url: `nats://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    bytesReceived: () => received,
    /** Resolves at the chosen message. From then on nothing passes on that connection, in either direction. */
    at: (trap: Trap) => new Promise<void>((spring) => (armed = { ...trap, spring })),
  };
}
