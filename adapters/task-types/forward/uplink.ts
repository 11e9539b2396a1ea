/** One task's requests to its receiver. Whatever is not the receiver's word on a value is an outage. */
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import {
  FORWARD_VERSION,
  LARGEST_PARCEL_BYTES,
  type Parcel,
  type ParcelAnswer,
} from '../../../actors/ports/forward.ts';
import { messageOf, Postponed, Refused } from '../../../machines/kit/errors.ts';
import { printable } from '../../shared/terminal.ts';

const SMALLEST_BUDGET = 16 * 1024;
/** The rest is for the names and keys of one value. */
const LARGEST_BUDGET = 0.75 * LARGEST_PARCEL_BYTES;
const LONGEST_ANSWER = 64 * 1024;
const SHORT_WAIT_MS = 1000;
/** For what only a person can mend. */
const LONG_WAIT_MS = 5000;
const LONGEST_WAIT_MS = 60 * 60_000;

interface HttpReceiver {
  readonly name: string;
  readonly url: URL;
  readonly token: string;
}

export type Receiver =
  | HttpReceiver
  | { readonly name: string; post(body: Uint8Array, signal: AbortSignal): Promise<ParcelAnswer> };

interface Reply {
  readonly response: IncomingMessage;
  readonly json: Readonly<Record<string, unknown>>;
}

export function waitFor({ name }: Receiver, reason: string, waitMs = SHORT_WAIT_MS): Postponed {
  return new Postponed(`waits for ${name}: ${reason}`, waitMs);
}

export class Uplink {
  /**
   * About how many bytes the next request may have. It follows the link's speed: bytes that wait in a buffer on
   * the way look like silence, so a request must be over well within that deadline.
   */
  budget = SMALLEST_BUDGET;
  /** The last answer asked for more. Otherwise the receiver is asked where it stands before any bytes are sent. */
  isInStep = false;
  #ceiling = LARGEST_BUDGET;
  readonly #silenceMs: number;
  readonly #agents = {
    plain: new http.Agent({ keepAlive: true }),
    tls: new https.Agent({ keepAlive: true }),
  };

  constructor(silenceMs: number) {
    this.#silenceMs = silenceMs;
  }

  async send(receiver: Receiver, parcel: Parcel, signal: AbortSignal): Promise<ParcelAnswer> {
    const body = bodyOf(parcel);
    const began = performance.now();
    try {
      const answer = await this.#exchange(receiver, parcel, body, signal);
      this.#pace(body.length, performance.now() - began);
      this.isInStep =
        answer.refused === undefined && (parcel.values.length > 0 || answer.have < parcel.total);
      return answer;
    } catch (error) {
      this.isInStep = false;
      this.budget = SMALLEST_BUDGET;
      throw error;
    }
  }

  async #exchange(
    receiver: Receiver,
    parcel: Parcel,
    body: Buffer,
    signal: AbortSignal,
  ): Promise<ParcelAnswer> {
    const asOutage = (error: unknown): never => {
      signal.throwIfAborted();
      const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error).trim();
      throw waitFor(receiver, reason, error instanceof Refused ? LONG_WAIT_MS : SHORT_WAIT_MS);
    };
    if ('post' in receiver) return receiver.post(body, signal).catch(asOutage);
    const reply = await this.#post(receiver, body, signal).catch(asOutage);
    // A proxy with a limit of its own.
    if (reply.response.statusCode === 413) this.#ceiling = Math.max(SMALLEST_BUDGET, this.budget / 2);
    return answerIn(reply, receiver, parcel);
  }

  #pace(bytes: number, tookMs: number): void {
    if (tookMs > this.#silenceMs / 4) this.budget = Math.max(SMALLEST_BUDGET, Math.floor(this.budget / 2));
    else if (tookMs < this.#silenceMs / 16 && bytes > this.budget / 2)
      this.budget = Math.floor(Math.min(this.#ceiling, this.budget * 2));
  }

  async #post({ url, token }: HttpReceiver, body: Buffer, signal: AbortSignal): Promise<Reply> {
    const isTls = url.protocol === 'https:';
    const request = (isTls ? https : http).request(url, {
      method: 'POST',
      agent: isTls ? this.#agents.tls : this.#agents.plain,
      signal,
      timeout: this.#silenceMs,
      headers: {
        authorization: `Bearer ${token}`,
        'content-type': 'application/octet-stream',
        'content-length': body.length,
      },
    });
    const response = await new Promise<IncomingMessage>((answered, failed) => {
      let awaited: { destroy(error: Error): void } = request;
      request
        .on('response', (begun) => answered((awaited = begun)))
        .on('timeout', () => awaited.destroy(new Error(`it was silent for ${this.#silenceMs / 1000} s`)))
        .on('error', failed)
        .on('close', () => failed(new Error('the connection closed without an answer')))
        .end(body);
    });
    let text = '';
    for await (const chunk of response.setEncoding('utf8')) {
      text += chunk;
      if (text.length > LONGEST_ANSWER) break;
    }
    // An answer that came early, or was not read to its end, leaves the connection unusable.
    if (response.statusCode !== 200 || !response.complete) request.destroy();
    return { response, json: objectIn(text) };
  }
}

function bodyOf({ values, ...parcel }: Parcel): Buffer {
  const announced = values.map(({ bytes, ...value }) => ({ ...value, length: bytes.length }));
  const line = JSON.stringify({ version: FORWARD_VERSION, ...parcel, values: announced });
  return Buffer.concat([Buffer.from(`${line}\n`), ...values.map(({ bytes }) => bytes)]);
}

function objectIn(text: string): Reply['json'] {
  try {
    return Object(JSON.parse(text)) as Reply['json'];
  } catch {
    return {};
  }
}

/** A server may quote the request. */
function quoted(text: unknown, { token }: HttpReceiver): string | undefined {
  return typeof text === 'string' ? printable(text.replaceAll(token, '[token]').slice(0, 400)) : undefined;
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

function answerIn({ response, json }: Reply, receiver: HttpReceiver, parcel: Parcel): ParcelAnswer {
  const { statusCode = 0, headers } = response;
  const { fingerprint, have, offset, refused, damaged, error } = json;
  // The 200 of a hotel's login page must not pass for a receipt.
  if (
    statusCode === 200 &&
    fingerprint === parcel.fingerprint &&
    isCount(have) &&
    isCount(offset) &&
    have <= parcel.total
  )
    return { have, offset, refused: quoted(refused, receiver), damaged: damaged === true };

  let cause = quoted(error, receiver);
  if (statusCode < 400) {
    const what = statusCode < 300 ? 'that is not the answer of an agent' : 'no redirect is followed';
    cause = `${what}; check the option "url"`;
  }
  const status = `${statusCode} ${http.STATUS_CODES[statusCode] ?? ''}`.trim();
  const askedMs = Math.min(LONGEST_WAIT_MS, Number(headers['retry-after']) * 1000) || 0;
  const usualMs = statusCode >= 500 || statusCode === 413 ? SHORT_WAIT_MS : LONG_WAIT_MS;
  throw waitFor(receiver, `it answers ${status}${cause ? `: ${cause}` : ''}`, Math.max(askedMs, usualMs));
}
