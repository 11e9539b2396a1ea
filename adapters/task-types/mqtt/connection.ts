/** One connection to a broker. It is never made again by itself, so that its owner sees each end and its cause. */
import { createSecureContext } from 'node:tls';
import {
  connect,
  type IClientOptions,
  type IConnackPacket,
  type IPublishPacket,
  type MqttClient,
  type Packet,
  ReasonCodes,
} from 'mqtt';
import { messageOf, Postponed, Refused } from '../../../machines/kit/errors.ts';
import { onAbort, orAbort } from '../../../machines/kit/waiting.ts';
import { Allowance } from '../../shared/allowance.ts';

type Options = Readonly<Record<string, string>>;

const CONNECT_TIMEOUT_MS = 10_000;
const KEEPALIVE_S = 30;
const WAIT_MS = 1000;
const GOODBYE_MS = 1000;
const WRONG_VERSION = [1, 132];
/** The reason codes by which a broker asks for time. */
export const BUSY = [3, 136, 137, 139, 150, 151, 159];
const CERTIFICATE = /CERT|SIGNATURE|^ERR_(SSL|TLS)_|^INVALID_(CA|PURPOSE)$/;

export interface ClientSettings extends Pick<IClientOptions, 'clientId' | 'clean' | 'properties'> {
  /** Nothing more is read until it calls `next`. Acknowledging is up to it. */
  readonly onMessage?: (packet: IPublishPacket, next: () => void) => void;
}

export function codeOf(error: unknown): number | string {
  return (error as { code?: number | string } | undefined)?.code ?? '';
}

export function brokerOf({ url = '' }: Options): string {
  const { protocol, host } = new URL(url);
  return `${protocol}//${host}`;
}

export function waitFor(options: Options, reason: string): Postponed {
  return new Postponed(`waits for ${brokerOf(options)}: ${reason}`, WAIT_MS);
}

function tlsOf({ url = '', ca, cert, key }: Options): Pick<IClientOptions, 'ca' | 'cert' | 'key'> {
  if (!(ca || cert || key)) return {};
  if (!/^(mqtt|ws)s:/i.test(url))
    throw new Refused('the options "ca", "cert" and "key" need a "url" with mqtts:// or wss://');
  if (!cert !== !key) throw new Refused('the options "cert" and "key" must be given together');
  const tls = { ...(ca && { ca }), ...(cert && { cert, key }) };
  try {
    createSecureContext(tls);
  } catch (error) {
    throw new Refused(`the options "ca", "cert" and "key" cannot be used: ${messageOf(error)}`);
  }
  return tls;
}

/** Without an error, the library would acknowledge the message at once. */
const NOT_YET = new Error('not stored yet');

export class BrokerConnection {
  readonly client: MqttClient;
  readonly isVersion5: boolean;
  /** Aborts with the cause when the connection ends. */
  readonly ended: AbortSignal;
  hasSession = false;
  /** The broker's limits. Version 3.1.1 states none. */
  granted: NonNullable<IConnackPacket['properties']> = {};
  /** The messages that may await its acknowledgement, which the library does not count. */
  inFlight = new Allowance(Infinity);
  readonly #end = new AbortController();

  /** Rejects with `Refused` if the broker or its certificate is not accepted, and with `Postponed` if it is away. */
  static async open(
    options: Options,
    settings: ClientSettings,
    signal: AbortSignal,
  ): Promise<BrokerConnection> {
    const tls = tlsOf(options);
    const dial = (version: 4 | 5): Promise<BrokerConnection> =>
      new BrokerConnection(options, { ...settings, ...tls, protocolVersion: version }).#opened(signal);
    try {
      return await dial(options.version === '3.1.1' ? 4 : 5).catch((error: unknown) => {
        if (options.version || !WRONG_VERSION.includes(Number(codeOf(error)))) throw error;
        return dial(4);
      });
    } catch (error) {
      signal.throwIfAborted();
      throw unopened(options, error);
    }
  }

  private constructor(
    options: Options,
    { onMessage, properties, ...settings }: ClientSettings & IClientOptions,
  ) {
    const { url = '', username, password } = options;
    const { protocol, hostname, port, pathname, search } = new URL(url);
    const host = protocol.startsWith('ws') ? hostname : hostname.replace(/^\[|\]$/g, '');
    this.isVersion5 = settings.protocolVersion === 5;
    this.ended = this.#end.signal;
    this.client = connect({
      ...settings,
      protocol: protocol.slice(0, -1) as IClientOptions['protocol'],
      host,
      hostname: host,
      path: pathname + search,
      ...(port && { port: Number(port) }),
      ...((username || password) && { username: username ?? '' }),
      ...(password && { password }),
      ...(this.isVersion5 && { properties }),
      keepalive: KEEPALIVE_S,
      connectTimeout: CONNECT_TIMEOUT_MS,
      reconnectPeriod: 0,
      resubscribe: false,
      // It would hold a buffer for each of 65,536 numbers.
      writeCache: false,
    });
    const end = (cause: unknown): void => {
      this.#end.abort(cause);
      this.client.end(true);
    };
    this.client
      .on('error', (error) => end(error instanceof AggregateError ? error.errors[0] : error))
      .on('disconnect', ({ reasonCode: code = 0 }) => {
        const words = (ReasonCodes as Record<number, string>)[code] || 'no reason given';
        end(Object.assign(new Error(`it ended the connection: ${words}`), { code }));
      })
      .on('close', () => end(new Error('it closed the connection')));
    // Each small packet would otherwise wait for the answer to the one before.
    (this.client.stream as { setNoDelay?: () => void }).setNoDelay?.();
    if (onMessage) this.client.handleMessage = (packet, done) => onMessage(packet, () => done(NOT_YET));
  }

  async #opened(signal: AbortSignal): Promise<this> {
    const forget = onAbort(signal, () => this.close());
    const answered = new Promise<void>((resolve) => {
      this.client.once('connect', ({ sessionPresent, properties = {} }) => {
        this.granted = properties;
        this.inFlight = new Allowance(properties.receiveMaximum ?? Infinity);
        this.hasSession = sessionPresent;
        resolve();
      });
    });
    await orAbort(answered, this.ended).finally(forget);
    return this;
  }

  /** The library has no public way to acknowledge later, which is why its version is pinned. */
  acknowledge({ qos, messageId }: IPublishPacket): void {
    const client = this.client as unknown as { _sendPacket(packet: Packet): void };
    if (qos === 1 && !this.ended.aborted) client._sendPacket({ cmd: 'puback', messageId, reasonCode: 0 });
  }

  /** Lets what was written go out first. */
  close(): void {
    if (this.ended.aborted) return;
    this.#end.abort(new Error('the connection is no longer needed'));
    this.client.end(!this.client.connected);
    setTimeout(() => this.client.stream.destroy(), GOODBYE_MS).unref();
  }
}

function unopened(options: Options, error: unknown): Error {
  const [code, broker] = [codeOf(error), brokerOf(options)];
  const cause = messageOf(error).replace('Connection refused: ', '').trim();
  if (typeof code === 'number' && !BUSY.includes(code)) {
    const advice = [4, 5, 134, 135].includes(code) ? '; check the options "username" and "password"' : '';
    return new Refused(`${broker} refuses the connection: ${cause}${advice}`);
  }
  if (CERTIFICATE.test(String(code)))
    return new Refused(`TLS with ${broker} failed: ${cause}; check the options "ca", "cert" and "key"`);
  if (code === 'ENOTFOUND')
    return waitFor(options, 'no host of that name is known; if it is mistyped, mend the option "url"');
  if (code === 'ECONNRESET' || code === 'EPIPE' || cause === 'it closed the connection')
    return waitFor(
      options,
      'it hangs up before the login is answered, as a wrong scheme, "version" or "cert" can cause',
    );
  return waitFor(
    options,
    cause === 'connack timeout' ? `no answer within ${CONNECT_TIMEOUT_MS / 1000} s` : cause,
  );
}
