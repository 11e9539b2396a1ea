/** Turns the four options of a REST task into a request. */
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { type ByteString, decode } from '../../../machines/template/bytes.ts';
import { TemplateError } from '../../../machines/template/errors.ts';
import type { Piece } from '../../../machines/template/tracing.ts';
import { requiredOption } from '../context.ts';
import { bodyOf, headerLinesOf, urlOf } from './escaping.ts';

export interface RestRequest {
  readonly url: URL;
  readonly method: string;
  /** By lower-case name. */
  readonly headers: ReadonlyMap<string, readonly string[]>;
  readonly body: Buffer;
  /** The redirect that led to it. */
  readonly redirect?: { readonly status: number; readonly from: string };
  /** The origin beyond which its credentials did not go. */
  readonly withheldAt?: string;
}

/** How the body is framed is for us alone to say. */
const FRAMING = ['content-length', 'transfer-encoding'];

export async function renderRequest(context: WholeStepRun): Promise<RestRequest> {
  const { options } = context;
  const rendered = (option: string, template = options[option] ?? ''): Promise<readonly Piece[]> =>
    context.renderPieces(template, option === 'body' ? 'bytes' : 'text').catch((error: unknown) => {
      throw error instanceof TemplateError
        ? new Refused(`the option "${option}" fails: ${error.message}`)
        : error;
    });
  const written = await rendered('method', options.method || (options.body ? 'POST' : 'GET'));
  const method = written
    .map(({ text }) => text)
    .join('')
    .trim()
    .toUpperCase();
  if (!/^[A-Z-]+$/.test(method) || method === 'CONNECT') {
    throw new Refused('the option "method" must give an HTTP method, such as GET or POST');
  }
  const url = httpUrl(
    urlOf(await rendered('url', requiredOption(context, 'url'))).trim(),
    'the option "url"',
  );
  const headers = headersOf(headerLinesOf(await rendered('headers')));
  const body = bodyOf(await rendered('body'), headers.get('content-type')?.[0] ?? '');
  return { method, url, headers, body: Buffer.from(body, 'latin1') };
}

/** Only origins: a path, a query or a user name may hold a token. */
export function describe({ method, url, redirect }: RestRequest): string {
  return `${method} ${url.origin}${redirect ? ` (after a ${redirect.status} redirect from ${redirect.from})` : ''}`;
}

/** Errors leave the text out, since it may hold a token. */
export function httpUrl(text: string, source: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) && !/[\r\n]/.test(text) ? new URL(text, base) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw new Refused(`${source} must give an http:// or https:// URL on one line`);
}

function headersOf(lines: readonly ByteString[]): RestRequest['headers'] {
  const headers = new Map<string, string[]>();
  for (const [index, line] of lines.map(decode).entries()) {
    if (line.trim() === '') continue;
    const [, written = '', text = ''] = /^([^:]*):(.*)$/s.exec(line.trim()) ?? [];
    const name = written.toLowerCase();
    // Node writes headers as Latin-1, so this sends the text's UTF-8 bytes.
    const value = Buffer.from(text.trim()).toString('latin1');
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new Refused(
        `line ${index + 1} of the option "headers" must give "Name: value", with no line break or control character`,
      );
    }
    if (!FRAMING.includes(name)) headers.set(name, [...(headers.get(name) ?? []), value]);
  }
  return headers;
}
