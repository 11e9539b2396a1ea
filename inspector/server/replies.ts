import type { SiteReply, SiteRequest } from '../../actors/ports/site.ts';
import { Refused } from '../../machines/kit/errors.ts';

/** Nothing but our own pages may be shown, framed or run. */
const INERT = "default-src 'none'; sandbox; frame-ancestors 'none'";

export function reply(type: string, body: SiteReply['body'], headers: SiteReply['headers'] = {}): SiteReply {
  return {
    body,
    headers: {
      'content-type': type,
      'content-security-policy': INERT,
      'x-content-type-options': 'nosniff',
      'cross-origin-resource-policy': 'same-origin',
      'referrer-policy': 'no-referrer',
      'cache-control': 'no-store',
      ...headers,
    },
  };
}

export function json(value: unknown): SiteReply {
  return reply('application/json', JSON.stringify(value ?? null));
}

export function jsonLines(lines: AsyncIterable<string | Uint8Array>): SiteReply {
  return reply('application/x-ndjson', lines);
}

/** Always a download, whatever the bytes look like. */
export function attachment(name: string, body: SiteReply['body']): SiteReply {
  const encoded = [...Buffer.from(name)].map((byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
  return reply('application/octet-stream', body, {
    'content-disposition': `attachment; filename*=UTF-8''${encoded}`,
  });
}

export function parameter({ url }: SiteRequest, name: string): string {
  const value = url.searchParams.get(name);
  if (!value) throw new Refused(`the query lacks "${name}"`);
  return value;
}

/** By method and name, as in `GET stream` for `/inspector/api/stream`. */
export type Calls = Readonly<Record<string, (request: SiteRequest) => SiteReply | Promise<SiteReply>>>;
