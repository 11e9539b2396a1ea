/**
 * Reads many messages with one request, through a consumer that lives in the server's memory and takes no
 * acknowledgements. It is only a short cut: what it does not bring is asked for one by one, which also tells a lost
 * message from a damaged one.
 */
import type { Msg } from 'nats';
import { isoTime } from '../../../machines/kit/iso-time.ts';
import type { NatsConnection } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';
import { type Stored, storedOf } from './stored.ts';

/** The server removes a consumer that has been idle for this long. */
const IDLE_MS = 5000;
const PATIENCE_MS = 2000;
/** An account may allow no consumers, and a cluster makes none during an election. */
const GIVEN_UP_MS = 60_000;

interface Consumer {
  readonly name: string;
  readonly session: Session;
  /** The sequence that it gives next. */
  readonly next: number;
  readonly usedAt: number;
}

export class Ranges {
  readonly #connection: NatsConnection;
  readonly #stream: string;
  /** A reader that goes on where it stopped gets the same consumer again. */
  #idle: Consumer[] = [];
  #refusedAt = -Infinity;

  constructor(connection: NatsConnection, stream: string) {
    this.#connection = connection;
    this.#stream = stream;
  }

  /** Messages in a row from this sequence on. It may stop short anywhere. */
  async read(from: number, count: number, mostBytes: number, signal?: AbortSignal): Promise<Stored[]> {
    const session = await this.#connection.session(signal);
    const name = this.#takeIdle(session, from) ?? (await this.#create(session, from, signal));
    if (name === undefined) return [];
    const { messages, isInStep } = await this.#pull(session, name, { from, count, mostBytes });
    if (isInStep) this.#idle.push({ name, session, next: from + messages.length, usedAt: performance.now() });
    signal?.throwIfAborted();
    return messages;
  }

  #takeIdle(session: Session, from: number): string | undefined {
    const live = this.#idle.filter(
      (each) => each.session === session && performance.now() - each.usedAt < IDLE_MS / 2,
    );
    const taken = live.find(({ next }) => next === from);
    this.#idle = live.filter((each) => each !== taken);
    return taken?.name;
  }

  async #create(session: Session, from: number, signal?: AbortSignal): Promise<string | undefined> {
    if (performance.now() - this.#refusedAt < GIVEN_UP_MS) return undefined;
    const config = {
      deliver_policy: 'by_start_sequence',
      opt_start_seq: from,
      ack_policy: 'none',
      mem_storage: true,
      num_replicas: 1,
      inactive_threshold: IDLE_MS * 1e6,
    };
    const body = JSON.stringify({ stream_name: this.#stream, config });
    const name = await session.client
      .request(`$JS.API.CONSUMER.CREATE.${this.#stream}`, body, { timeout: PATIENCE_MS })
      .then((reply) => reply.json<{ name?: string }>().name)
      .catch(() => undefined);
    if (name === undefined && !session.client.isClosed()) this.#refusedAt = performance.now();
    signal?.throwIfAborted();
    return name;
  }

  async #pull(
    { client, nats }: Session,
    consumer: string,
    { from, count, mostBytes }: { from: number; count: number; mostBytes: number },
  ): Promise<{ messages: Stored[]; isInStep: boolean }> {
    const messages: Stored[] = [];
    if (client.isClosed()) return { messages, isInStep: false };
    const isInStep = await new Promise<boolean>((resolve) => {
      const end = (isWhole: boolean): void => {
        clearTimeout(timer);
        subscription.unsubscribe();
        resolve(isWhole);
      };
      const timer = setTimeout(end, PATIENCE_MS, false);
      const subscription = client.subscribe(nats.createInbox(), {
        callback(error, delivered) {
          const message = error ? undefined : storedIn(delivered);
          if (message?.sequence !== from + messages.length) end(false);
          else if (messages.push(message) === count) end(true);
          else timer.refresh();
        },
      });
      client.publish(
        `$JS.API.CONSUMER.MSG.NEXT.${this.#stream}.${consumer}`,
        JSON.stringify({ batch: count, max_bytes: mostBytes, no_wait: true }),
        { reply: subscription.getSubject() },
      );
    });
    return { messages, isInStep };
  }
}

/** Nothing for the server's own notices, or for a message with a header that the client will not read. */
function storedIn(message: Msg): Stored | undefined {
  // `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.delivery.nanoseconds.pending`
  const tokens = message.reply?.split('.') ?? [];
  const [sequence, , nanoseconds] = tokens.slice(tokens.length > 9 ? 7 : 5);
  if (nanoseconds === undefined) return undefined;
  const rawHeaders: [string, string][] = [];
  try {
    for (const [name, texts] of message.headers ?? [])
      for (const text of texts) rawHeaders.push([name, text]);
  } catch {
    return undefined;
  }
  const { subject, data } = message;
  return storedOf({
    sequence: Number(sequence),
    subject,
    storedAt: isoTime(Number(nanoseconds.slice(0, -6))),
    rawHeaders,
    body: Buffer.from(data.buffer, data.byteOffset, data.length),
  });
}
