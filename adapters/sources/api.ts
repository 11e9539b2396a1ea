import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGunzip } from 'node:zlib';
import { messageOf, Postponed, Unavailable } from '../../machines/kit/errors.ts';
import { retryAfterMs } from '../shared/retry-after.ts';

const ANSWER_LIMIT_BYTES = 32 * 1024 * 1024;
const MOST_PAGES = 1000;
const MOST_READINGS = 4;
/** The waits after a 429 that names none. */
const RETRIES_MS = [1000, 2000, 4000];
/** A longer wait is left to the source's chart. */
const LONGEST_RETRY_MS = 10_000;
const LONGEST_WAIT_MS = 3_600_000;

export class Unanswered extends Unavailable {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

interface Page {
  readonly body: unknown;
  readonly bytes: number;
  /** The token of the next page, or empty. */
  readonly next: string;
}

interface Kept extends Page {
  readonly conditions: Record<string, string>;
}

/** Gets JSON with conditional requests. No message quotes an answer, which may hold a secret. */
export class ApiClient {
  readonly #base: string;
  readonly #key: () => Promise<string | undefined>;
  readonly #proxy: http.Agent | undefined;
  readonly #kept = new Map<string, Kept>();
  /** By path, the names in the last reading of a list. */
  readonly #listed = new Map<string, string>();
  /** The API has asked for no request until then. */
  #quietUntil = 0;

  constructor(base: string, key: () => Promise<string | undefined>, proxy?: http.Agent) {
    this.#base = base;
    this.#key = key;
    this.#proxy = proxy;
  }

  async get(path: string, signal: AbortSignal): Promise<unknown> {
    return (await this.#page(path, '', ANSWER_LIMIT_BYTES, signal)).body;
  }

  /** An item can slip between two pages while they are read, so pages count once two readings in a row agree. */
  async list(path: string, signal: AbortSignal): Promise<unknown[]> {
    for (let reading = 0; reading < MOST_READINGS; reading++) {
      const pages = await this.#pages(path, signal);
      const items = pages.flat();
      const names = JSON.stringify(items.map((item) => (item as { name?: unknown } | null)?.name));
      const agrees = names === this.#listed.get(path);
      this.#listed.set(path, names);
      if (agrees || pages.length === 1) return items;
    }
    throw new Unavailable(`GET ${path} answered with pages that keep changing`);
  }

  forget(path: string): void {
    this.#kept.delete(path);
  }

  async #pages(path: string, signal: AbortSignal): Promise<unknown[][]> {
    const pages: unknown[][] = [];
    const tokens = new Set<string>();
    for (let token = '', room = ANSWER_LIMIT_BYTES; !tokens.has(token) && tokens.size < MOST_PAGES; ) {
      tokens.add(token);
      const { body, bytes, next } = await this.#page(path, token, room, signal);
      // Go writes an empty list as null.
      if (body !== null && !Array.isArray(body))
        throw new Unavailable(`GET ${path} answered with something that is not a list`);
      pages.push(body ?? []);
      if (next === '') return pages;
      [token, room] = [next, room - bytes];
    }
    throw new Unavailable(`GET ${path} answered with pages that repeat, or pass the limit of ${MOST_PAGES}`);
  }

  async #page(path: string, token: string, room: number, signal: AbortSignal): Promise<Page> {
    const kept = token === '' ? this.#kept.get(path) : undefined;
    const query = token && `?pageToken=${encodeURIComponent(token)}`;
    const key = await this.#key();
    const headers = {
      accept: 'application/json',
      'accept-encoding': 'gzip',
      'user-agent': 'troupe',
      ...(key && { authorization: `Basic ${Buffer.from(`${key}:`).toString('base64')}` }),
      ...kept?.conditions,
    };
    try {
      const response = await this.#ask(path, query, headers, signal);
      const { statusCode: status = 0 } = response;
      const next = String(response.headers['next-page-token'] ?? '');
      if (status !== 200) {
        discard(response);
        if (status === 304 && kept) return { ...kept, next };
        throw new Unanswered(status, `GET ${path} answered ${status}${advice(status, path)}`);
      }
      const bytes = await readAll(response, path, room);
      const page = { body: parse(bytes, path), bytes: bytes.length, next };
      // A 304 need not repeat the token.
      if (token === '')
        this.#kept.set(path, { ...page, conditions: next ? {} : conditionsOf(response.headers) });
      return page;
    } catch (error) {
      if (error instanceof Unavailable) throw error;
      const reason = messageOf(error) || (error as NodeJS.ErrnoException).code;
      const way = this.#proxy ? ' through the proxy' : '';
      throw new Unavailable(`GET ${path} failed${way}: ${reason}`, { cause: error });
    }
  }

  /** A redirect is not followed: behind a captive portal it leads to a stranger. */
  async #ask(
    path: string,
    query: string,
    headers: Record<string, string>,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const { get } = this.#base.startsWith('https:') ? https : http;
    for (let tries = 0; ; tries++) {
      const waitMs = Math.ceil(this.#quietUntil - performance.now());
      if (waitMs > LONGEST_RETRY_MS || tries > RETRIES_MS.length)
        throw new Postponed(`GET ${path} waits, since the API answered 429 (too many requests)`, waitMs);
      if (waitMs > 0) await sleep(waitMs, undefined, { signal });
      const response = await new Promise<IncomingMessage>((answered, failed) => {
        get(this.#base + path + query, { headers, signal, agent: this.#proxy }, answered).on('error', failed);
      });
      if (response.statusCode !== 429) return response;
      discard(response);
      const askedMs = retryAfterMs(response.headers) ?? RETRIES_MS[tries] ?? LONGEST_RETRY_MS;
      this.#quietUntil = performance.now() + Math.min(askedMs, LONGEST_WAIT_MS);
    }
  }
}

/** A 304 has no body, so its connection can be used again. */
function discard(response: IncomingMessage): void {
  if (response.statusCode === 304) response.resume();
  else response.destroy();
}

function advice(status: number, path: string): string {
  if (status === 401 || status === 403)
    return '; check the key in TROUPE_SOURCE_KEY or TROUPE_SOURCE_KEY_FILE';
  if (status === 407) return '; check the login in HTTP_PROXY or HTTPS_PROXY';
  if (status === 404 && path === '/applications')
    return '; the address should end in /projects/PROJECT/namespaces/NAMESPACE';
  return status >= 300 && status < 400 ? ', and redirects are not followed' : '';
}

function conditionsOf({ etag, date = '', ...headers }: IncomingHttpHeaders): Record<string, string> {
  if (etag) return { 'if-none-match': etag };
  // A date counts whole seconds, so one from the second of the answer could hide a further change.
  const modified = headers['last-modified'] ?? '';
  return Date.parse(modified) < Date.parse(date) ? { 'if-modified-since': modified } : {};
}

async function readAll(response: IncomingMessage, path: string, room: number): Promise<Uint8Array> {
  const isZipped = response.headers['content-encoding'] === 'gzip';
  const body = isZipped ? pipeline(response, createGunzip(), () => {}) : response;
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > room) throw new Unavailable(`GET ${path} answered more than the limit of 32 MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function parse(bytes: Uint8Array, path: string): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    throw new Unavailable(`GET ${path} answered with something that is not JSON`);
  }
}
