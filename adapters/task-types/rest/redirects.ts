import { Refused } from '../../../machines/kit/errors.ts';
import { describe, httpUrl, type RestRequest } from './request.ts';

export const REDIRECTS = [301, 302, 303, 307, 308];
/** The only headers that follow a redirect to another origin. Any other might be a credential. */
export const HARMLESS_HEADERS = [
  'accept',
  'accept-language',
  'content-type',
  'content-encoding',
  'user-agent',
];

/**
 * Only 303 says that the request has been dealt with. After any other status it is sent again as it was: the GET
 * that a browser would make of it could succeed although the body reached nobody.
 */
export function redirected(request: RestRequest, status: number, location: string): RestRequest {
  const from = request.url;
  const url = httpUrl(location, `the redirect that answered ${describe(request)}`, from);
  const isHome = url.origin === from.origin;
  if (isHome && !url.username && !url.password)
    Object.assign(url, { username: from.username, password: from.password });
  const becomesGet = status === 303 && request.method !== 'HEAD';
  const body = becomesGet ? Buffer.alloc(0) : request.body;
  if (body.length > 0 && from.protocol === 'https:' && url.protocol === 'http:') {
    throw new Refused(
      `${describe(request)} was redirected to ${url.origin}, which would get the body unencrypted`,
    );
  }
  const allowed = [...request.headers].filter(([name]) => isHome || HARMLESS_HEADERS.includes(name));
  const withholds = allowed.length < request.headers.size || (!isHome && from.username !== '');
  return {
    url,
    body,
    method: becomesGet ? 'GET' : request.method,
    headers: new Map(allowed.filter(([name]) => !(becomesGet && name.startsWith('content-')))),
    redirect: { status, from: from.origin },
    withheldAt: request.withheldAt ?? (withholds ? from.origin : undefined),
  };
}
