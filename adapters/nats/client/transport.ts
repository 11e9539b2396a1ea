/**
 * The library's own transport checks the certificate of an address against `localhost`, leaves the socket of a dial
 * that timed out open, and asks DNS before /etc/hosts. This one mends all three.
 */
import { once } from 'node:events';
import { createConnection, isIP, type Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { ConnectionOptions, NatsConnection, TlsOptions } from 'nats';
import { NatsConnectionImpl, setTransportFactory } from 'nats/lib/nats-base-client/internal_mod.js';
import { NodeTransport } from 'nats/lib/src/node_transport.js';

class Transport extends NodeTransport {
  readonly #abandoned = new AbortController();
  #host = '';

  override async dial({ hostname: host, port }: { hostname: string; port: number }): Promise<Socket> {
    this.#host = host;
    const socket = createConnection({ host, port, noDelay: true, signal: this.#abandoned.signal });
    await once(socket, 'connect');
    return socket;
  }

  override startTLS(): Promise<TLSSocket> {
    // TLS allows no address as a server's name.
    this.tlsName = isIP(this.#host) ? '' : this.#host;
    this.options = { ...this.options, tls: { host: this.#host, ...this.options.tls } as TlsOptions };
    return super.startTLS();
  }

  override close(error?: Error): Promise<void> {
    if (!this.connected) this.#abandoned.abort();
    return super.close(error);
  }
}

export function connect(options: ConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new Transport() });
  return NatsConnectionImpl.connect(options);
}
