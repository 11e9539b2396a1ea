import type { Site, SiteRequest } from '../../actors/ports/site.ts';
import { NotFound } from '../../machines/kit/errors.ts';
import { own } from '../../machines/kit/own.ts';
import { asset, page } from './assets.ts';
import { DOWNLOADS, Downloads } from './downloads.ts';
import type { Calls } from './replies.ts';

const API = '/inspector/api/';
const ASSETS = '/inspector/assets/';
const STATELY_ORIGIN = 'https://stately.ai';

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
