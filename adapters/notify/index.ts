/** Posts events to a URL, in order, each at least once. */
import { createHash } from 'node:crypto';
import { unescape } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import type { EventLog, Records } from '../../actors/ports/state.ts';
import { backoffMs } from '../../machines/kit/backoff.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import type { AgentEvent, Notice } from '../../machines/kit/events.ts';
import { orAbort } from '../../machines/kit/waiting.ts';

const KEY = 'delivered';
const RETRY = { firstMs: 500, longestMs: 60_000 };
const ANSWER_MS = 15_000;
/** These say that the event itself is unwelcome, so sending it again would hold up the others for ever. */
const REJECTIONS = [400, 413, 422];

export interface Notifying {
  readonly url: string;
  /** Levels and types. */
  readonly on?: readonly string[];
  readonly device: string;
  readonly events: EventLog;
  /** Keeps the id of the last event that needs no sending. */
  readonly progress: Records<{ readonly id: string }>;
  readonly report: (notice: Notice) => void;
}

const idOf = (event: AgentEvent | undefined): string =>
  createHash('sha256')
    .update(JSON.stringify(event ?? null))
    .digest('hex')
    .slice(0, 16);

function isWanted({ type, level }: AgentEvent, on: readonly string[]): boolean {
  const fits = (word: string): boolean =>
    word === level || word === type || (word.endsWith('*') && type.startsWith(word.slice(0, -1)));
  return !type.startsWith('notify.') && on.flatMap((words) => words.split(',')).some(fits);
}

/** No message quotes the URL, whose path or query is often the secret. */
function targetOf(text: string): { url: URL; headers: Record<string, string> } {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol))
    throw new Refused('--notify needs a URL that starts with http:// or https://');
  const login = url.username && `${unescape(url.username)}:${unescape(url.password)}`;
  [url.username, url.password] = ['', ''];
  return {
    url,
    headers: {
      'content-type': 'application/json',
      ...(login && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
    },
  };
}

/** Call it before anything is reported. Gives the function that ends it. */
export async function startNotifying({
  url: text,
  on = ['warn', 'error'],
  device,
  events,
  progress,
  report,
}: Notifying): Promise<() => Promise<void>> {
  const { url, headers } = targetOf(text);
  const life = new AbortController();
  const { signal } = life;
  const earlier: AgentEvent[] = [];
  for await (const event of events.read({}, signal)) earlier.push(event);
  const stored = await progress.get(KEY).catch(() => undefined);
  const { id: last } = stored ?? { id: idOf(earlier.at(-1)) };
  // On a full disk, an event may come twice.
  const note = (id: string): Promise<void> => progress.put(KEY, { id }).catch(() => {});
  if (!stored) await note(last);
  const done = new Set(earlier.slice(0, earlier.findLastIndex((event) => idOf(event) === last) + 1));

  /** Gives what went wrong, if it is worth another try. */
  async function post(event: AgentEvent): Promise<string | undefined> {
    const subject = [device, event.application ?? event.pipeline].filter(Boolean).join('/');
    const body = JSON.stringify({ id: idOf(event), device, ...event, text: `${subject}: ${event.message}` });
    try {
      const response = await orAbort(
        fetch(url, {
          method: 'POST',
          headers,
          body,
          redirect: 'manual',
          signal: AbortSignal.timeout(ANSWER_MS),
        }),
        signal,
      );
      await response.body?.cancel();
      if (!response.ok && !REJECTIONS.includes(response.status)) return `it answered ${response.status}`;
      if (!response.ok)
        report({
          type: 'notify.rejected',
          level: 'warn',
          message: `${url.host} answered ${response.status} to ${event.type}, which is not sent again`,
        });
      return undefined;
    } catch (error) {
      return ((error as Error).cause as NodeJS.ErrnoException | undefined)?.code ?? messageOf(error);
    }
  }

  async function deliverAll(): Promise<void> {
    for await (const event of events.read({ follow: true }, signal)) {
      if (done.delete(event) || !isWanted(event, on)) continue;
      for (let failures = 1; ; failures++) {
        const trouble = await post(event);
        if (trouble === undefined) break;
        signal.throwIfAborted();
        if (failures === 1)
          report({
            type: 'notify.waiting',
            level: 'warn',
            message: `events wait until ${url.host} takes them: ${trouble}`,
          });
        await sleep(backoffMs(RETRY, failures), undefined, { signal });
      }
      await note(idOf(event));
    }
  }

  const delivering = deliverAll().catch(() => {});
  return () => {
    life.abort();
    return delivering;
  };
}
