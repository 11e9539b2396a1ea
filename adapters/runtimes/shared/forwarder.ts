import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import type { Address, ServiceSpec } from '../../../actors/ports/runtime.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { cancelled, childController } from './signals.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';

/** The host that serves now, if one does. */
type Locate = (signal: AbortSignal) => Promise<string | undefined>;

/** The TCP listeners behind `Runtime.expose`. Each connection goes to whichever workload serves at that moment. */
export class Forwarders {
  readonly #serving = new Map<string, AbortController>();
  readonly #closed: AbortSignal;

  constructor(closed: AbortSignal) {
    this.#closed = closed;
  }

  serves(key: string): boolean {
    return this.#serving.has(key);
  }

  /** Takes over from an earlier call with this key, and listens until `signal` aborts. */
  async serve(
    key: string,
    { name, ports }: Pick<ServiceSpec, 'name' | 'ports'>,
    host: string,
    locate: Locate,
    signal: AbortSignal,
  ): Promise<void> {
    this.#serving.get(key)?.abort(cancelled());
    const scope = childController(signal, this.#closed);
    this.#serving.set(key, scope);
    onAbort(scope.signal, () => this.#serving.delete(key));

    for (const { port, targetPort } of ports) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
        void forward(client, locate, targetPort, scope.signal);
      });
      try {
        await once(server.listen(port, host), 'listening');
      } catch (error) {
        scope.abort(cancelled());
        throw new Refused(`cannot serve ${name}: ${whyNotListening(error, { host, port })}`);
      }
      // A failed accept, as when descriptors run out, costs that one client its connection.
      server.on('error', () => {});
      onAbort(scope.signal, () => server.close());
    }
    scope.signal.throwIfAborted();
  }
}

async function forward(client: Socket, locate: Locate, port: number, signal: AbortSignal): Promise<void> {
  const drop = (): void => void client.destroy();
  client.on('error', drop).on('close', onAbort(signal, drop));
  const host = await locate(signal).catch(() => undefined);
  if (host === undefined || client.destroyed) return drop();

  const target = connect({ host, port, allowHalfOpen: true, noDelay: true }).on('error', drop);
  // After a clean close the target may still have the client's last bytes to send.
  client.on('close', () => (client.readableEnded ? target.destroySoon() : target.destroy()));
  client.pipe(target).pipe(client);
}

function whyNotListening(error: unknown, { host, port }: Address): string {
  switch ((error as NodeJS.ErrnoException).code) {
    case 'EADDRINUSE':
      return `port ${port} is taken on this machine`;
    case 'EACCES':
      return `the agent's user may not listen on port ${port}; choose one above 1023`;
    case 'EADDRNOTAVAIL':
      return `${host} is not an address of this machine, so the engine runs elsewhere or in a virtual machine`;
    default:
      return messageOf(error);
  }
}
