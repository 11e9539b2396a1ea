import { messageOf, Unavailable } from '../../machines/kit/errors.ts';

const ANSWER_LIMIT_BYTES = 32 * 1024 * 1024;

export class Unanswered extends Unavailable {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

interface Kept {
  readonly conditions: Record<string, string>;
  readonly body: unknown;
}

/** Gets JSON with conditional requests. No message quotes an answer, which may hold a secret. */
export class ApiClient {
  readonly #base: string;
  readonly #key: () => Promise<string | undefined>;
  readonly #kept = new Map<string, Kept>();

  constructor(base: string, key: () => Promise<string | undefined>) {
    this.#base = base;
    this.#key = key;
  }

  async get(path: string, signal: AbortSignal): Promise<unknown> {
    const key = await this.#key();
    const kept = this.#kept.get(path);
    const headers = {
      accept: 'application/json',
      ...(key && { authorization: `Basic ${Buffer.from(`${key}:`).toString('base64')}` }),
      ...kept?.conditions,
    };
    try {
      // A redirect is not followed: behind a captive portal it leads to a stranger.
      const response = await fetch(this.#base + path, { headers, signal, redirect: 'manual' });
      if (response.status !== 200) {
        await response.body?.cancel();
        if (response.status === 304 && kept) return kept.body;
        throw new Unanswered(
          response.status,
          `GET ${path} answered ${response.status}${advice(response.status, path)}`,
        );
      }
      const body = parse(await readAll(response, path), path);
      this.#kept.set(path, { conditions: conditionsOf(response.headers), body });
      return body;
    } catch (error) {
      if (error instanceof Unavailable) throw error;
      const { cause = error } = error as Error;
      const reason = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
      throw new Unavailable(`GET ${path} failed: ${reason}`, { cause });
    }
  }

  forget(path: string): void {
    this.#kept.delete(path);
  }
}

function advice(status: number, path: string): string {
  if (status === 401 || status === 403)
    return '; check the key in TROUPE_SOURCE_KEY or TROUPE_SOURCE_KEY_FILE';
  if (status === 404 && path === '/applications')
    return '; the address should end in /projects/PROJECT/namespaces/NAMESPACE';
  return status >= 300 && status < 400 ? ', and redirects are not followed' : '';
}

function conditionsOf(headers: Headers): Record<string, string> {
  const tag = headers.get('etag');
  if (tag) return { 'if-none-match': tag };
  // A date counts whole seconds, so one from the second of the answer could hide a further change.
  const modified = headers.get('last-modified') ?? '';
  const isPast = Date.parse(modified) < Date.parse(headers.get('date') ?? '');
  return isPast ? { 'if-modified-since': modified } : {};
}

async function readAll(response: Response, path: string): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > ANSWER_LIMIT_BYTES)
      throw new Unavailable(`GET ${path} answered more than the limit of 32 MiB`);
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
