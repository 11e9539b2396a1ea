import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Msg, Subscription } from 'nats';
import { backoffMs } from '../../../machines/kit/backoff.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import type { NatsServer, ServerAddress } from '../server/server.ts';
import { canSync, FIRST_TO_SYNC } from '../server/versions.ts';
import { codeOf, dial, JETSTREAM_OFF, type Session } from './dial.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';

export interface Deadlines {
  /** For the server's answer to one request. */
  readonly requestMs: number;
  /** How long a call waits for the first connection, which may have to start the server. */
  readonly startMs: number;
  /** How long a call waits for a lost connection to come back. */
  readonly outageMs: number;
  /** How long `Inbox.add` keeps trying. Keep it well under the duplicate window. */
  readonly addMs: number;
  /** A connection is given up after three pings without an answer. */
  readonly pingMs: number;
  /** The longest pause between attempts to connect. */
  readonly reconnectMs: number;
}

export type Headers = Readonly<Record<string, string>>;

/** Nothing listens on the subject of a request. */
export class NoResponders extends Unavailable {}

/** The request may or may not have been carried out. */
export class TimedOut extends Unavailable {}

interface Listener {
  readonly subject: string;
  readonly onMessage: (message: Msg) => void;
  /** Called whenever the subscription has come to stand, so messages before it may have been missed. */
  readonly onStanding?: () => void;
  readonly onRefusal?: (refusal: Refused) => void;
  readonly onClose?: () => void;
}

/** Dials on first use, and again for ever. Subscriptions outlive each session. */
export class NatsConnection {
  readonly deadlines: Deadlines;
  readonly #server: NatsServer;
  readonly #report: (notice: Notice) => void;
  readonly #closing = new AbortController();
  readonly #listeners = new Map<Listener, Subscription | undefined>();
  readonly #waiters = new Set<() => void>();
  #loop?: Promise<void>;
  #session?: Session;
  #outage?: Error;
  #isProbing = false;
  #version?: string;

  constructor(server: NatsServer, report: (notice: Notice) => void, deadlines: Deadlines) {
    this.#server = server;
    this.#report = report;
    this.deadlines = deadlines;
  }

  get current(): Session | undefined {
    return this.#session?.client.isClosed() ? undefined : this.#session;
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  async session(signal?: AbortSignal): Promise<Session> {
    signal?.throwIfAborted();
    // One call may have many requests in flight.
    if (signal) setMaxListeners(0, signal);
    const began = performance.now();
    for (;;) {
      if (this.closed) throw new Unavailable('The connection to NATS has been closed');
      if (this.current) return this.current;
      this.#loop ??= this.#stayConnected();
      if (this.#outage instanceof Refused) throw new Refused(this.#outage.message);
      const { outageMs, startMs } = this.deadlines;
      const leftMs = began + (this.#outage ? outageMs : startMs) - performance.now();
      if (leftMs <= 0) throw new Unavailable(this.#outage?.message ?? 'NATS is still starting');
      await this.#change(leftMs, signal);
    }
  }

  /** Requests made on one session without waiting reach the server in order. */
  async request(
    session: Session,
    subject: string,
    body: Uint8Array,
    headers?: Headers,
    signal?: AbortSignal,
  ): Promise<Msg> {
    const { nats, client } = session;
    signal?.throwIfAborted();
    try {
      const sent = headers && nats.headers();
      for (const [name, value] of Object.entries(headers ?? {})) sent?.set(name, value);
      const timeout = this.deadlines.requestMs;
      return await orAbort(client.request(subject, body, { timeout, headers: sent }), signal);
    } catch (error) {
      signal?.throwIfAborted();
      switch (codeOf(error)) {
        case nats.ErrorCode.NoResponders:
          throw new NoResponders(`Nothing in NATS answers on ${subject}`);
        case nats.ErrorCode.MaxPayloadExceeded:
          throw new Refused(`A message is over the NATS server's max_payload of ${session.maxPayload} bytes`);
        case nats.ErrorCode.PermissionsViolation:
          throw new Refused(`NATS: ${messageOf(error)}`);
        case nats.ErrorCode.Timeout:
          void this.#probe(session);
          throw new TimedOut(`NATS did not answer: ${messageOf(error)}`);
        default:
          throw new Unavailable(`NATS did not answer: ${messageOf(error)}`);
      }
    }
  }

  /** Resolves once the server has handled all that was sent before. The client's own never ends if the connection does. */
  async flush(session: Session): Promise<void> {
    const over = new AbortController();
    try {
      const lost = this.#change(this.deadlines.requestMs, over.signal).then(() => false);
      if (await Promise.race([session.client.flush().then(() => true), lost])) return;
    } catch {
      // It is closed already.
    } finally {
      over.abort();
    }
    throw new Unavailable('NATS did not answer');
  }

  /** At most once: does nothing during an outage, or with a message that is too large. */
  publish(subject: string, body: Uint8Array): void {
    const session = this.current;
    if (session && body.length <= session.maxPayload) session.client.publish(subject, body);
  }

  /** Turns a server that is up without JetStream into an outage like any other. */
  lostJetStream(session: Session, reason = JETSTREAM_OFF): Unavailable {
    const error = new Unavailable(reason);
    if (session === this.current) {
      this.#down(error);
      this.#server.unwell(session.address, error.message);
      void session.client.close();
    }
    return error;
  }

  listen(listener: Listener): () => void {
    this.#listeners.set(listener, undefined);
    if (this.current) this.#subscribe(this.current, listener);
    else if (!this.closed) this.#loop ??= this.#stayConnected();
    return () => {
      this.#listeners.get(listener)?.unsubscribe();
      this.#listeners.delete(listener);
    };
  }

  async close(): Promise<void> {
    const client = this.current?.client;
    this.#closing.abort();
    for (const listener of this.#listeners.keys()) listener.onClose?.();
    this.#changed();
    // Lets the last announcements out, without waiting long for a server that has hung.
    if (client) await orAbort(client.flush(), AbortSignal.timeout(1000)).catch(() => {});
    await client?.close();
    await this.#loop;
  }

  /** JetStream can hang, as 2.9 does on a full disk, in a server that keeps its connections. */
  async #probe(session: Session): Promise<void> {
    if (this.#isProbing || session !== this.current) return;
    this.#isProbing = true;
    try {
      await session.client.request('$JS.API.INFO', undefined, { timeout: this.deadlines.requestMs });
    } catch {
      this.lostJetStream(session, 'JetStream has stopped answering: its disk may be full');
    } finally {
      this.#isProbing = false;
    }
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    const { requestMs, pingMs, reconnectMs } = this.deadlines;
    for (let failures = 1; !signal.aborted; failures++) {
      let address: ServerAddress | undefined;
      try {
        address = await this.#server.address(signal);
        const dialling = dial(address, {
          sync: this.#server.sync === 'required',
          timeoutMs: requestMs,
          pingMs,
        });
        dialling.then(({ client }) => (signal.aborted ? client.close() : undefined)).catch(() => {});
        const session = await orAbort(dialling, signal);
        this.#up(session);
        failures = 1;
        const cause = await session.client.closed();
        const detail = cause ? `: ${cause.message}` : '';
        this.#down(new Unavailable(`The connection to NATS at ${address.urls.join(', ')} was lost${detail}`));
      } catch (error) {
        this.#down(error instanceof Refused ? error : new Unavailable(messageOf(error)));
        if (address && error instanceof Unavailable) this.#server.unwell(address, error.message);
      }
      // The jitter keeps a fleet from coming back all at once.
      const pauseMs = backoffMs({ firstMs: 25, longestMs: reconnectMs }, failures) * (1 - Math.random() / 2);
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  #up(session: Session): void {
    const wasDown = this.#outage !== undefined;
    this.#noteVersion(session.client.info?.version ?? '');
    this.#outage = undefined;
    this.#session = session;
    for (const listener of this.#listeners.keys()) this.#subscribe(session, listener);
    // Last, so that the event can itself be announced.
    if (wasDown) this.#report({ type: 'nats.available', level: 'info', message: 'NATS is available again' });
    this.#changed();
  }

  #noteVersion(version: string): void {
    if (version !== this.#version && this.#server.sync === 'expected' && !canSync(version)) {
      const message =
        `The server that --nats names is ${version}, and loses its last minute of writes if its machine loses ` +
        `power. Upgrade it to ${FIRST_TO_SYNC} or later, and set "sync_interval: always"`;
      this.#report({ type: 'nats.unflushed', level: 'warn', message });
    }
    this.#version = version;
  }

  #down(error: Error): void {
    const isNews = this.#outage === undefined && !this.closed;
    this.#session = undefined;
    this.#outage = error;
    const level = error instanceof Refused ? 'error' : 'warn';
    if (isNews) this.#report({ type: 'nats.unavailable', level, message: error.message });
    this.#changed();
  }

  #subscribe({ client }: Session, listener: Listener): void {
    const callback = (error: Error | null, message: Msg): void => {
      if (!error) return listener.onMessage(message);
      const refusal = new Refused(`NATS: ${error.message}`);
      if (listener.onRefusal) listener.onRefusal(refusal);
      else this.#report({ type: 'nats.refused', level: 'error', message: refusal.message });
    };
    this.#listeners.set(listener, client.subscribe(listener.subject, { callback }));
    client.flush().then(
      () => this.#listeners.has(listener) && listener.onStanding?.(),
      () => {}, // The next session subscribes again.
    );
  }

  async #change(withinMs: number, signal?: AbortSignal): Promise<void> {
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => {
      wake = resolve;
    });
    const timer = setTimeout(wake, withinMs);
    this.#waiters.add(wake);
    try {
      await orAbort(woken, signal);
    } finally {
      clearTimeout(timer);
      this.#waiters.delete(wake);
    }
  }

  #changed(): void {
    for (const wake of this.#waiters) wake();
  }
}
