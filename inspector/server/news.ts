import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { NotFound } from '../../machines/kit/errors.ts';
import type { Outlet } from '../recorder/outlet.ts';
import { joined, newest } from '../recorder/recordings.ts';
import { scrubbed } from '../recorder/scrubbing.ts';
import type { Live } from './agent.ts';
import { type Calls, jsonLines, parameter } from './replies.ts';

/** How much of the past a page is given when it connects. */
const HISTORY_BYTES = 4 * 1024 * 1024;
const MOST_READERS = 32;
/** A tab in the background may ask only once a minute. */
const READER_MS = 90_000;

/** A page asks for news again and again. A browser allows six connections to one host, so it must hold none. */
export function newsCalls(live: Live): Calls {
  const { recorder, overview, redactor } = live;
  const readers = new LRUCache<string, { readonly outlet: Outlet; readonly secretsLearnt: number }>({
    max: MOST_READERS,
    ttl: READER_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: ({ outlet }) => recorder.release(outlet),
  });
  return {
    async 'GET stream'() {
      const id = randomBytes(12).toString('hex');
      readers.set(id, { outlet: recorder.follow(), secretsLearnt: live.secretsLearnt });
      overview.watch();
      // The files and the outlet overlap. The page passes over frames that it has had.
      const past = joined(newest(await live.segments(), HISTORY_BYTES));
      return jsonLines(scrubbed(past, redactor), { 'troupe-reader': id });
    },
    'GET news'(request) {
      const id = parameter(request, 'reader');
      const reader = readers.get(id);
      if (reader?.secretsLearnt !== live.secretsLearnt) {
        readers.delete(id);
        throw new NotFound('this reader must begin again');
      }
      overview.watch();
      return jsonLines(reader.outlet.take());
    },
  };
}
