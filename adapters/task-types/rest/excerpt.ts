/** The start of an answer that refuses a request, as a failure's reason may show it. */
import type { IncomingMessage } from 'node:http';
import { unescape as unescapeQuery } from 'node:querystring';
import { encodingsOf } from '../../../machines/kit/secret-encodings.ts';
import { contentOf } from './body.ts';
import { HARMLESS_HEADERS } from './redirects.ts';
import type { RestRequest } from './request.ts';

/** Far more than is shown, so that no secret is cut in two before it is looked for. */
const READ_BYTES = 64 * 1024;
const SHOWN_CHARACTERS = 300;
const PATIENCE_MS = 2000;
const SHORTEST_TOKEN = 6;

/** What may be a credential although it is no secret, since the manifest has it as it is. Servers echo these. */
function tokensOf({ url, headers }: RestRequest): string[] {
  const values = [...headers].flatMap(([name, all]) => (HARMLESS_HEADERS.includes(name) ? [] : all));
  const inUrl = [url.pathname, url.search, ...url.pathname.split('/').filter((part) => part.length >= 16)];
  return [
    ...values.flatMap((value) => [value, ...value.split(/[ ;=]/).slice(1)]),
    ...inUrl,
    ...url.searchParams.values(),
  ]
    .filter((token) => token.length >= SHORTEST_TOKEN)
    .concat(url.password || url.username ? [url.password || url.username] : [])
    .flatMap((token) => [token, unescapeQuery(token), ...encodingsOf(unescapeQuery(token))])
    .sort((a, b) => b.length - a.length);
}

export async function excerptOf(
  request: RestRequest,
  response: IncomingMessage,
  conceal: (text: string) => string,
): Promise<string> {
  const timer = setTimeout(() => response.destroy(), PATIENCE_MS);
  let bytes = Buffer.alloc(0);
  let isWhole = false;
  try {
    for await (const chunk of contentOf(response, 'the answer')) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length > READ_BYTES) break;
    }
    isWhole = bytes.length <= READ_BYTES;
  } catch {
    // The status is the news.
  } finally {
    clearTimeout(timer);
  }
  if (bytes.includes(0)) return '';
  const text = tokensOf(request)
    .reduce((rest, token) => rest.replaceAll(token, '***'), conceal(bytes.toString()))
    .replace(/[\s\p{C}]+/gu, ' ');
  // The last word of an answer that broke off may be half a secret.
  const line = (isWhole ? text : text.slice(0, text.lastIndexOf(' ') + 1)).trim();
  return line.length > SHOWN_CHARACTERS
    ? `${line.slice(0, SHOWN_CHARACTERS).replace(/\p{Cs}$/u, '')}…`
    : line;
}
