/**
 * Reads many messages with one request, through a consumer that lives in the server's memory and takes no
 * acknowledgements. It is only a short cut: what it does not bring is asked for one by one, which also tells a lost
 * message from a damaged one.
 */
import type { Msg, Subscription } from 'nats';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { isoTime } from '../../../machines/kit/iso-time.ts';
import type { NatsConnection } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';
import { parseHeaders, type Query, type Stored, storedOf } from './stored.ts';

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
    return session.reads.take(mostBytes, async () => {
      const name = this.#takeIdle(session, from) ?? (await this.#create(session, from, signal));
      if (name === undefined) return [];
      const { messages, isInStep } = await this.#pull(session, name, { from, count, mostBytes });
      if (isInStep)
        this.#idle.push({ name, session, next: from + messages.length, usedAt: performance.now() });
      signal?.throwIfAborted();
      return messages;
    });
  }

  /** One message, whose bytes come as they are. If this gives none, there may still be one. */
  async one(session: Session, query: Query, signal?: AbortSignal): Promise<Stored | undefined> {
    const start =
      'seq' in query
        ? {
            deliver_policy: 'by_start_sequence',
            opt_start_seq: query.seq,
            filter_subject: query.next_by_subj,
          }
        : { deliver_policy: 'last', filter_subject: query.last_by_subj };
    const ask = (verb: string, name: string, body = ''): Promise<Msg> => {
      const subject = `$JS.API.CONSUMER.${verb}.${this.#stream}${name && `.${name}`}`;
      return this.#connection.request(session, subject, Buffer.from(body), undefined, signal);
    };
    const made = await ask('CREATE', '', consumerRequest(this.#stream, start));
    const { name, error } = made.json<{ name: string; error?: { description: string } }>();
    if (error) {
      throw new Unavailable(
        `Behind a leaf node, reading the NATS stream ${this.#stream} needs a consumer: ${error.description}`,
      );
    }
    try {
      const found = await this.#next(session, name);
      if (found === undefined || !('seq' in query)) return found;
      return (query.next_by_subj ? found.sequence >= query.seq : found.sequence === query.seq)
        ? found
        : undefined;
    } finally {
      // If this fails, the server removes it soon.
      await ask('DELETE', name).catch(() => {});
    }
  }

  /** Not as a request, whose answer the client would know by its subject. */
  #next({ client, nats }: Session, consumer: string): Promise<Stored | undefined> {
    const lost = new Unavailable(`NATS did not deliver a message of the stream ${this.#stream}`);
    if (client.isClosed()) throw lost;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => subscription.unsubscribe(), this.#connection.deadlines.requestMs);
      const subscription = client.subscribe(nats.createInbox(), {
        max: 1,
        callback: (error, delivered) => (error ? reject(lost) : resolve(storedIn(delivered))),
      });
      void (subscription as Subscription & { closed: Promise<void> }).closed.then(() => {
        clearTimeout(timer);
        reject(lost);
      });
      client.publish(`$JS.API.CONSUMER.MSG.NEXT.${this.#stream}.${consumer}`, '{"batch":1,"no_wait":true}', {
        reply: subscription.getSubject(),
      });
    });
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
    const body = consumerRequest(this.#stream, { deliver_policy: 'by_start_sequence', opt_start_seq: from });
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

function consumerRequest(stream: string, start: object): string {
  const config = {
    ...start,
    ack_policy: 'none',
    mem_storage: true,
    num_replicas: 1,
    inactive_threshold: IDLE_MS * 1e6,
  };
  return JSON.stringify({ stream_name: stream, config });
}

/** Nothing for the server's own notices. */
function storedIn(message: Msg): Stored | undefined {
  // `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.delivery.nanoseconds.pending`
  const tokens = message.reply?.split('.') ?? [];
  const [sequence, , nanoseconds] = tokens.slice(tokens.length > 9 ? 7 : 5);
  if (nanoseconds === undefined) return undefined;
  // The client has no public way to the headers as they were sent.
  const { subject, data, _rdata: whole } = message as Msg & { _rdata: Uint8Array };
  return storedOf({
    sequence: Number(sequence),
    subject,
    storedAt: isoTime(Number(nanoseconds.slice(0, -6))),
    rawHeaders: parseHeaders(Buffer.from(whole.buffer, whole.byteOffset, whole.length - data.length)),
    body: Buffer.from(data.buffer, data.byteOffset, data.length),
  });
}
