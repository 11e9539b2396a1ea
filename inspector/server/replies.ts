import type { SiteReply, SiteRequest } from '../../actors/ports/site.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import { type Excerpt, PAGE_ITEMS } from '../format.ts';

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

export function jsonLines(lines: SiteReply['body'], headers?: SiteReply['headers']): SiteReply {
  return reply('application/x-ndjson', lines, headers);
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

export function optional({ url }: SiteRequest, name: string): string | undefined {
  return url.searchParams.get(name) || undefined;
}

export function optionalNumber(request: SiteRequest, name: string): number | undefined {
  const text = optional(request, name);
  if (text !== undefined && !/^\d{1,15}$/.test(text)) throw new Refused(`"${name}" must be a whole number`);
  return text === undefined ? undefined : Number(text);
}

export function taskIn(request: SiteRequest): TaskAddress {
  return { pipeline: parameter(request, 'pipeline'), task: parameter(request, 'task') };
}

/** The page of these items that begins after `skip` of them. With `q`, of those whose words hold that text. */
export async function excerptOf<Item>(
  request: SiteRequest,
  all: AsyncIterable<Item> | Iterable<Item>,
  wordsOf: (item: Item) => string = () => '',
): Promise<Excerpt<Item>> {
  const wanted = optional(request, 'q')?.toLowerCase();
  let skip = optionalNumber(request, 'skip') ?? 0;
  const items: Item[] = [];
  for await (const item of all) {
    if ((wanted && !wordsOf(item).toLowerCase().includes(wanted)) || skip-- > 0) continue;
    if (items.length === PAGE_ITEMS) return { items, hasMore: true };
    items.push(item);
  }
  return { items, hasMore: false };
}

/** By method and name, as in `GET stream` for `/inspector/api/stream`. */
export type Calls = Readonly<Record<string, (request: SiteRequest) => SiteReply | Promise<SiteReply>>>;
