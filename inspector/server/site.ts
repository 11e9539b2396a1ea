import { randomBytes } from 'node:crypto';
import type { Site, SiteReply, SiteRequest } from '../../actors/ports/site.ts';
import { NotFound } from '../../machines/kit/errors.ts';
import { own } from '../../machines/kit/own.ts';
import { asset, page } from './assets.ts';
import { type Calls, json } from './replies.ts';

const API = '/inspector/api/';
const ASSETS = '/inspector/assets/';
const DOWNLOADS = '/inspector/downloads/';
const STATELY_ORIGIN = 'https://stately.ai';
const MOST_TICKETS = 100;
const TICKET_MS = 60_000;

/** A browser keeps the address of a download, so that address holds a ticket for one use, and not the token. */
export class Downloads {
  readonly #tickets = new Map<string, { until: number; serve: (signal: AbortSignal) => SiteReply }>();

  offer(serve: (signal: AbortSignal) => SiteReply): SiteReply {
    const ticket = randomBytes(24).toString('hex');
    for (const old of [...this.#tickets.keys()].slice(0, -MOST_TICKETS)) this.#tickets.delete(old);
    this.#tickets.set(ticket, { until: performance.now() + TICKET_MS, serve });
    return json({ url: DOWNLOADS + ticket });
  }

  redeem(ticket: string, signal: AbortSignal): SiteReply {
    const offer = this.#tickets.get(ticket);
    this.#tickets.delete(ticket);
    if (!offer || offer.until < performance.now())
      throw new NotFound('this download was used or has expired');
    return offer.serve(signal);
  }
}

export const tokenFor: Site['tokenFor'] = (path) => {
  if (path === '/' || path === '/inspector/stately') return 'query';
  if (path.startsWith(ASSETS) || path.startsWith(DOWNLOADS)) return 'none';
  return path.startsWith(API) ? 'header' : undefined;
};

export function siteOf(calls: Calls, downloads = new Downloads()): Site {
  return {
    tokenFor,
    async serve(request: SiteRequest) {
      const path = request.url.pathname;
      if (path.startsWith(API)) {
        const call = own(calls, `${request.method} ${path.slice(API.length)}`);
        if (call) return call(request);
      } else if (request.method === 'GET') {
        if (path === '/') return page('index.html');
        if (path.startsWith(ASSETS)) return asset(path.slice(ASSETS.length));
        if (path.startsWith(DOWNLOADS)) return downloads.redeem(path.slice(DOWNLOADS.length), request.signal);
        if (own(calls, 'GET stately')) return page('stately.html', STATELY_ORIGIN);
        throw new NotFound('start the agent with --stately to use this page');
      }
      throw new NotFound(`the inspector has no ${request.method} ${path}`);
    },
  };
}
