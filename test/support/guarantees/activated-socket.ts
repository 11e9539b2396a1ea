import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { engine } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

/** A `DOCKER_HOST` like systemd's docker.socket: while the engine is away, connections wait instead of failing. */
export async function activatedSocket(scope: Scope): Promise<string> {
  let open = true;
  function pass(client: Socket): void {
    if (!open) return void client.destroy();
    const server = connect({ path: engine.socketPath, allowHalfOpen: true });
    server.on('error', () => {}).once('close', () => connected || setTimeout(pass, 100, client));
    let connected = false;
    server.once('connect', () => {
      connected = true;
      client.pipe(server).pipe(client);
      client.once('close', () => server.destroy());
      server.once('close', () => client.destroySoon());
    });
  }
  const path = join(tempDir(scope), 'docker.sock');
  const listener = createServer({ allowHalfOpen: true }, (client) => pass(client.on('error', () => {})));
  await once(listener.listen(path), 'listening');
  scope.defer(() => {
    open = false;
    listener.close();
  });
  return `unix://${path}`;
}
