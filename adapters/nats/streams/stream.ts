import { setTimeout as sleep } from 'node:timers/promises';
import type { Msg } from 'nats';
import { DiskFull, NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { type Headers, type NatsConnection, NoResponders, TimedOut } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';
import { throughElection } from '../client/election.ts';
import { Conflict } from './conditions.ts';
import { FORMAT, FORMAT_WITH_GROUPS, LOCKS, type StreamLayout } from './layout.ts';
import { whileLocked } from './locks.ts';
import { Ranges } from './ranges.ts';
import { type ApiError, ERROR, isOverSize, parseReply } from './replies.ts';
import { firstSize, grows, hasRoom, isInbox, largerSizes } from './sizes.ts';
import { parseHeaders, type Query, type Stored, storedOf } from './stored.ts';

/** A write found its stream too small, and stored nothing. It has been made larger since. */
export class Outgrown extends Unavailable {}

/** The stream has been deleted. */
export class Gone extends NotFound {}

export interface StreamInfo {
  readonly config: {
    readonly description?: string;
    readonly subjects: string[];
    readonly num_replicas: number;
    readonly max_bytes: number;
  };
  readonly state: {
    readonly messages: number;
    readonly bytes: number;
    readonly first_seq: number;
    readonly last_seq: number;
    readonly num_subjects?: number;
    readonly subjects?: Readonly<Record<string, number>>;
  };
}

export type StreamState = StreamInfo['state'];

/** Whether the server knows that messages are gone. One that is damaged still counts until the server looks. */
export function hasDropped({ messages, first_seq: first, last_seq: last }: StreamState): boolean {
  return messages < last - Math.max(1, first) + 1;
}

const READ_AHEAD = 16;
/** Fewer messages than this are quicker to ask for one by one. */
const LEAST_RANGE = 16;
const MOST_READ_BYTES = 8 * 1024 * 1024;
const BEING_MADE_MS = 250;

export interface StreamOptions {
  readonly replicas: number;
  /** Makes the stream at its first write, and reads it as empty until then. */
  readonly onFirstUse?: boolean;
  /** It is only made while this one exists, so that a late write leaves nothing behind a purge. */
  readonly owner?: Stream;
}

/**
 * One JetStream stream, through the server's JSON API. The client's own reader throws at a malformed header, with
 * which any publisher could block an inbox, and decodes base64 byte by byte.
 */
export class Stream {
  readonly connection: NatsConnection;
  readonly layout: StreamLayout;
  readonly #options: StreamOptions;
  readonly #ranges: Ranges;
  /** So that one resize serves all the writes that found it too small. */
  readonly #resizings = new Turns();
  /** The session in which it was last seen to exist, in a format that we know. */
  #seenIn?: Session;
  /** The session in which its last write went unanswered. */
  #silentIn?: Session;

  constructor(connection: NatsConnection, layout: StreamLayout, options: StreamOptions) {
    this.connection = connection;
    this.layout = layout;
    this.#options = options;
    this.#ranges = new Ranges(connection, layout.name);
  }

  /** With `subjects`, also counts the messages of each subject that matches. */
  async info(signal?: AbortSignal, subjects?: string): Promise<StreamInfo | undefined> {
    const request = subjects === undefined ? undefined : { subjects_filter: subjects };
    const info = await this.#call<StreamInfo>('INFO', request, [ERROR.noStream], signal);
    if (info) {
      const format = /^troupe format (\d+):/.exec(info.config.description ?? '')?.[1];
      if (format === undefined)
        throw new Refused(`The NATS stream ${this.layout.name} was not made by Troupe`);
      checkFormat(Number(format), `The NATS stream ${this.layout.name}`, FORMAT_WITH_GROUPS);
    }
    this.#seenIn = info && this.connection.current;
    // Whoever made it may not have known how many copies are wanted. After an outage the next look tries again.
    if (info && info.config.num_replicas < this.#options.replicas) {
      await this.#update(() => [{}], [], signal).catch(unlessUnavailable);
    }
    // An inbox grows ahead of need, since a sender to `troupe.in` cannot do it.
    const { max_bytes: size = 0 } = info?.config ?? {};
    if (info && isInbox(this.layout) && size > 0 && info.state.bytes > size / 2)
      await this.#makeRoom(info.state.bytes, signal).catch(unlessUnavailable);
    return info;
  }

  async state(signal?: AbortSignal): Promise<StreamState> {
    const info = await this.info(signal);
    if (info === undefined) throw this.gone();
    return info.state;
  }

  /** Makes it, or brings its subjects and its format up to date. Settings that an operator changed stay. */
  async ensure(signal?: AbortSignal): Promise<void> {
    const { config, name, purpose, format = FORMAT } = this.layout;
    const description = `troupe format ${format}: ${purpose}`;
    const { replicas, owner } = this.#options;
    const found = (await this.info(signal))?.config;
    if (found === undefined) {
      if (owner && !(await owner.info(signal))) throw owner.gone();
      const whole = { name, description, storage: 'file', discard: 'new', num_replicas: replicas, ...config };
      const size = firstSize(this.layout, await this.connection.session(signal));
      await this.#call('CREATE', { ...whole, ...size }, [ERROR.nameInUse], signal).catch(
        async (error: unknown) => {
          // When two agents make it at once, the server may say that it overlaps with itself.
          if (!(error instanceof Refused && (await this.info(signal)))) throw error;
        },
      );
      if (!(await this.info(signal))) throw new Unavailable(`NATS has not yet made the stream ${name}`);
      // A 2.9 server keeps the torn settings file of a making that a kill or a full disk cut off, and then
      // loses the stream at its next start. An update writes that file anew.
      if (!(await this.#update(() => [{}], [], signal))) throw this.gone();
    } else if (found.subjects.join(' ') !== config.subjects.join(' ')) {
      const change = { subjects: config.subjects, description };
      if (!(await this.#update(() => [change], [], signal))) throw this.gone();
    }
  }

  async get(query: Query, signal?: AbortSignal): Promise<Stored | undefined> {
    if (!(await this.#exists(signal))) return undefined;
    type Answer = { message: { subject: string; seq: number; time: string; hdrs?: string; data?: string } };
    const session = await this.connection.session(signal);
    if (session.isRelayed && (await this.#mayHoldTooMuch(session, signal))) {
      const found = await session.reads.take(MOST_READ_BYTES, () => this.#ranges.one(session, query, signal));
      if (found) return found;
    }
    const answer = await session.reads.take(inAnswer(session.maxPayload), () =>
      this.#call<Answer>('MSG.GET', query, this.#orAbsent(ERROR.noMessage), signal),
    );
    if (answer === undefined) return undefined;
    const { subject, seq, time, hdrs = '', data = '' } = answer.message;
    const rawHeaders = parseHeaders(Buffer.from(hdrs, 'base64'));
    return storedOf({
      sequence: seq,
      subject,
      storedAt: new Date(time).toISOString(),
      rawHeaders,
      body: Buffer.from(data, 'base64'),
    });
  }

  /** Messages in a row, from one sequence up to another. It stops short of one that is missing, and after 8 MiB. */
  async range(from: number, to: number, meanBytes: number, signal?: AbortSignal): Promise<Stored[]> {
    const width = Math.max(1, Math.floor(MOST_READ_BYTES / meanBytes));
    const count = Math.min(width, to - from + 1);
    const messages = count < LEAST_RANGE ? [] : await this.#ranges.read(from, count, MOST_READ_BYTES, signal);
    let bytes = messages.reduce((sum, { body }) => sum + body.length, 0);
    while (messages.length < count && bytes < MOST_READ_BYTES / 2) {
      const next = from + messages.length;
      const length = Math.min(READ_AHEAD, count - messages.length);
      const asked = Array.from({ length }, (_, step) => this.get({ seq: next + step }, signal));
      for (const message of await Promise.all(asked)) {
        if (message === undefined) return messages;
        messages.push(message);
        bytes += message.body.length;
      }
    }
    return messages;
  }

  /** The messages that match, oldest first. One that is replaced meanwhile may come again. */
  async *messages(filter: string, signal?: AbortSignal, after = 0): AsyncGenerator<Stored> {
    const state = (await this.info(signal))?.state;
    if (!state?.messages || state.last_seq === after) return;
    // A stream that ends before `after` has been made anew.
    for (let next = state.last_seq < after ? 1 : after + 1; ; ) {
      const sequences = Array.from({ length: READ_AHEAD }, (_, step) => next + step);
      const found = await Promise.all(
        sequences.map((seq) => this.get({ seq, next_by_subj: filter }, signal)),
      );
      // A cluster answers in any order, so a later "no more" may predate the replacement of a message not yet seen.
      if (found[0] === undefined) return;
      for (const message of found) {
        if (message === undefined) break;
        if (message.sequence < next) continue;
        next = message.sequence + 1;
        yield message;
      }
    }
  }

  /** Gives the session for `send`, once the stream is fit to be written. */
  async writable(signal?: AbortSignal): Promise<Session> {
    if (!(await this.#exists(signal))) await this.ensure(signal);
    return this.connection.session(signal);
  }

  async publish(subject: string, body: Uint8Array, headers?: Headers, signal?: AbortSignal): Promise<number> {
    const session = await this.writable(signal);
    try {
      return await this.send(session, subject, body, headers, signal);
    } catch (error) {
      if (error instanceof Outgrown) return this.publish(subject, body, headers, signal);
      // A stream that another agent is making shows a moment before it listens. Nothing was stored.
      if (!(error instanceof NoResponders) || session.isCluster) throw error;
      await sleep(BEING_MADE_MS);
      return this.send(session, subject, body, headers, signal);
    }
  }

  /** Sends at once, so calls are stored in the order in which they are made. Gives the sequence. */
  async send(
    session: Session,
    subject: string,
    body: Uint8Array,
    headers?: Headers,
    signal?: AbortSignal,
  ): Promise<number> {
    const wasSilent = this.#silentIn === session;
    let reply: Msg;
    try {
      const request = (): Promise<Msg> => this.connection.request(session, subject, body, headers, signal);
      reply = await throughElection(session, NoResponders, request);
    } catch (error) {
      if (error instanceof NoResponders && !(await this.info(signal))) throw this.gone();
      if (!(error instanceof TimedOut) || session.isCluster) throw error;
      this.#silentIn = session;
      // From 2.14 on, a stream that met a full disk answers no write until the server is restarted.
      const frozen = `The NATS stream ${this.layout.name} answers no write: after a full disk, restart the server`;
      throw wasSilent ? this.connection.lostJetStream(session, frozen) : error;
    }
    this.#silentIn = undefined;
    const ack = parseReply<{ stream?: string; seq: number }>(reply);
    if (ack.error) {
      const failure = this.#failure(ack.error, session);
      const isTooSmall = isOverSize(ack.error);
      const more = body.length + JSON.stringify(headers ?? {}).length;
      throw isTooSmall && (await this.#makeRoom(more, signal)) ? new Outgrown(failure.message) : failure;
    }
    if (ack.stream !== this.layout.name)
      throw new Unavailable(`Something other than JetStream answers ${subject}`);
    return ack.seq;
  }

  /**
   * Removes the messages that match, up to and including a sequence. Never leave the filter out or make it `>`:
   * the server then rewrites a block in place, and a kill at that moment loses the messages that were to stay.
   */
  async purge(through: number, filter: string, signal?: AbortSignal): Promise<void> {
    // The server takes a bound under 2 to mean everything.
    if (through < 1) return;
    await this.#call('PURGE', { seq: through + 1, filter }, this.#orAbsent(), signal);
  }

  /** Removes every message and their blocks, damaged ones too, if none is past this sequence. Later ones stay. */
  async empty(through: number, signal?: AbortSignal): Promise<void> {
    await this.#call('PURGE', { seq: through + 1 }, [], signal);
  }

  async remove(sequence: number, signal?: AbortSignal): Promise<void> {
    const harmless = this.#orAbsent(ERROR.sequenceNotFound, ERROR.cannotDelete, ERROR.noMessage);
    await this.#call('MSG.DELETE', { seq: sequence, no_erase: true }, harmless, signal);
  }

  async drop(signal?: AbortSignal): Promise<void> {
    this.#seenIn = undefined;
    await this.#call('DELETE', undefined, [ERROR.noStream], signal);
  }

  gone(): Gone {
    return new Gone(`The NATS stream ${this.layout.name} (${this.layout.purpose}) no longer exists`);
  }

  async #exists(signal?: AbortSignal): Promise<boolean> {
    if ((this.#seenIn && this.#seenIn === this.connection.current) || (await this.info(signal))) return true;
    if (this.#options.onFirstUse) return false;
    throw this.gone();
  }

  /** A leaf node drops its hub for sending an answer that is over `max_payload`. */
  async #mayHoldTooMuch({ maxPayload }: Session, signal?: AbortSignal): Promise<boolean> {
    return inAnswer((await this.info(signal))?.state.bytes ?? 0) > maxPayload;
  }

  /**
   * Whether the stream now has room for so many bytes more. It grows only in an account that demands sizes:
   * elsewhere a size is an operator's own limit.
   */
  async #makeRoom(more: number, signal?: AbortSignal): Promise<boolean> {
    const session = await this.connection.session(signal);
    if (!grows(this.layout, session)) return false;
    const sizes = ({ config, state }: StreamInfo): object[] =>
      largerSizes(config.max_bytes, state.bytes, more, session).map((bytes) => ({ max_bytes: bytes }));
    return this.#resizings.take(this.layout.name, async () => {
      let info = await this.#call<StreamInfo>('INFO', undefined, [ERROR.noStream], signal);
      if (info && sizes(info).length > 0) info = await this.#update(sizes, [ERROR.noRoomToReserve], signal);
      return info !== undefined && hasRoom(info.config.max_bytes, info.state.bytes, more);
    });
  }

  /**
   * Makes the first of these changes that the server accepts, and adds any copies that are missing. An update
   * states every setting and cannot be conditional. A late one would bring back a smaller size, to which the server
   * drops messages, so a stream that grows is changed under a lock.
   */
  async #update(
    choices: (info: StreamInfo) => object[],
    harmless: readonly number[],
    signal?: AbortSignal,
  ): Promise<StreamInfo | undefined> {
    const session = await this.connection.session(signal);
    const { replicas } = this.#options;
    const call = (verb: string, request?: object): Promise<StreamInfo | undefined> =>
      this.#callOn(session, verb, request, [ERROR.noStream, ...harmless], signal);
    const change = async (): Promise<StreamInfo | undefined> => {
      const info = await call('INFO');
      if (info === undefined) return undefined;
      const config = { ...info.config, num_replicas: Math.max(replicas, info.config.num_replicas) };
      for (const choice of choices(info)) {
        const changed = await call('UPDATE', { ...config, ...choice });
        if (changed) return { ...info, config: changed.config };
      }
      return info;
    };
    if (!grows(this.layout, session)) return change();
    const locks = new Stream(this.connection, LOCKS, { replicas, onFirstUse: true });
    return whileLocked(locks, this.layout.name, session, change, signal);
  }

  #orAbsent(...codes: number[]): number[] {
    return this.#options.onFirstUse ? [...codes, ERROR.noStream] : codes;
  }

  /** Gives nothing for the errors in `harmless`. */
  async #call<T>(
    verb: string,
    request: object | undefined,
    harmless: readonly number[],
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    return this.#callOn(await this.connection.session(signal), verb, request, harmless, signal);
  }

  async #callOn<T>(
    session: Session,
    verb: string,
    request: object | undefined,
    harmless: readonly number[],
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    const subject = `$JS.API.STREAM.${verb}.${this.layout.name}`;
    const body = Buffer.from(request ? JSON.stringify(request) : '');
    const ask = (): Promise<Msg> => this.connection.request(session, subject, body, undefined, signal);
    const reply = await throughElection(session, TimedOut, ask).catch((error) => {
      throw error instanceof NoResponders ? this.connection.lostJetStream(session) : error;
    });
    const answer = parseReply<T>(reply);
    if (answer.error === undefined) return answer;
    if (harmless.includes(answer.error.err_code ?? 0)) return undefined;
    throw this.#failure(answer.error, session);
  }

  #failure({ code, err_code: kind, description }: ApiError, session: Session): Error {
    const message = `NATS stream ${this.layout.name}: ${description}`;
    switch (kind) {
      case ERROR.wrongLastId:
      case ERROR.wrongLastSequence:
        return new Conflict(message);
      case ERROR.noStream:
        return this.gone();
      case ERROR.off:
      case ERROR.offForAccount:
        return this.connection.lostJetStream(session);
      case ERROR.subjectsOverlap:
        return new Refused(
          `${message}. No other stream may take ${this.layout.config.subjects.join(' or ')}`,
        );
      case ERROR.badConfig:
      case ERROR.noReplicas:
        return new Refused(message);
      case ERROR.accountFull:
      case ERROR.serverFull:
      case ERROR.noRoomToReserve:
        return new DiskFull(message);
      case ERROR.notStored:
        return new (isOverSize({ err_code: kind, description }) ? DiskFull : Unavailable)(message);
      case ERROR.noPeersYet:
      case ERROR.idInFlight:
      case ERROR.writeInFlight:
      case ERROR.tooManyRequests:
        return new Unavailable(message);
      default:
        return code >= 500 ? new Unavailable(message) : new Refused(message);
    }
  }
}

export function checkFormat(format: number, what: string, newest: number = FORMAT): void {
  if (format > newest) {
    throw new Refused(`${what} has format ${format}, and this Troupe reads up to ${newest}. Upgrade Troupe`);
  }
}

/** The length of the answer to `MSG.GET` for a message of so many bytes, which it holds in base64. */
function inAnswer(bytes: number): number {
  return Math.ceil((bytes * 4) / 3) + 1024;
}

function unlessUnavailable(error: unknown): void {
  if (!(error instanceof Unavailable)) throw error;
}

/** Gives `full` if the account, the server or the stream had no room for the write. */
export async function orFull<T>(write: Promise<T>): Promise<T | 'full'> {
  try {
    return await write;
  } catch (error) {
    if (error instanceof DiskFull) return 'full';
    throw error;
  }
}
