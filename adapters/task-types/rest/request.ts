/** Turns the four options of a REST task into a request. */
import { randomUUID } from 'node:crypto';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { requiredOption } from '../context.ts';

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
const ACTION =
  /(\{\{(?:- )?\/\*.*?\*\/(?: -)?\}\}|\{\{(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|[^"'`])*?\}\})/s;

export async function renderRequest(context: WholeStepRun): Promise<RestRequest> {
  const { options, render, renderBytes } = context;
  const method = (await render(requiredOption(context, 'method'))).trim().toUpperCase();
  if (!/^[A-Z-]+$/.test(method) || method === 'CONNECT') {
    throw new Refused('the option "method" must give an HTTP method, such as GET or POST');
  }
  return {
    method,
    url: httpUrl((await render(requiredOption(context, 'url'))).trim(), 'the option "url"'),
    headers: await renderHeaders(options.headers ?? '', render),
    body: Buffer.from(await renderBytes(options.body ?? '')),
  };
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

/** Only a line break that the author wrote starts a header. One that comes out of a value is refused. */
async function renderHeaders(
  template: string,
  render: WholeStepRun['render'],
): Promise<RestRequest['headers']> {
  const lineBreak = randomUUID();
  const lines = (await render(markLineBreaks(template, lineBreak))).split(lineBreak);
  const headers = new Map<string, string[]>();
  for (const [index, line] of lines.entries()) {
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

function markLineBreaks(template: string, mark: string): string {
  const pieces = template.split(ACTION);
  const marked = pieces.map((piece, index) => {
    if (index % 2 === 1) return piece;
    const afterTrimMarker = /\s-\}\}$/.test(pieces[index - 1] ?? '') ? piece.trimStart() : piece;
    const text = /^\{\{-\s/.test(pieces[index + 1] ?? '') ? afterTrimMarker.trimEnd() : afterTrimMarker;
    return text.replaceAll('\n', mark);
  });
  return marked.join('');
}
