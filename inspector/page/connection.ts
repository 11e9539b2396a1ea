import type * as Format from '../format.ts';
import { call, Denied, linesOf, messageOf, request, sleep } from './api.ts';
import type { History } from './model/history.ts';
import { NOW } from './model/moments.ts';
import { route } from './route.ts';
import { redrawSoon } from './ui/redraw.ts';

const VERSION: typeof Format.VERSION = 1;
const RETRY_MS = 1000;
const PROBE = { everyMs: 3000, deadlineMs: 10_000 };
const RECORDING_SCALE = 10;
/** A paused page forgets nothing, so past this much it stops reading. The agent then leaves frames out. */
const READ_WHILE_PAUSED = 8 * 1024 * 1024;
const TURN_MS = 12;

interface About {
  readonly live: boolean;
  readonly stately?: boolean;
  readonly file?: string;
}

/** Fills a history from the agent or a recording, and dials again whenever that is gone. */
export class LiveConnection {
  state: 'loading' | 'live' | 'recording' | 'gone' | 'denied' = 'loading';
  about: About | undefined;
  /** Why some of the stream could not be read. */
  fault: string | undefined;
  readonly #history: History;
  #readWhilePaused = 0;
  #isReadable = true;

  constructor(history: History) {
    this.#history = history;
  }

  async run(): Promise<void> {
    for (; ; await sleep(RETRY_MS)) {
      const attempt = new AbortController();
      try {
        this.about = await this.#ask();
        if (this.about.live) this.#probe(attempt.signal).catch(() => attempt.abort());
        await this.#read(attempt.signal);
        this.state = this.about.live ? 'gone' : 'recording';
      } catch (error) {
        this.state = error instanceof Denied ? 'denied' : 'gone';
      }
      attempt.abort();
      redrawSoon();
      if (this.state === 'recording') return;
    }
  }

  #ask(): Promise<About> {
    return call('about', {}, { signal: AbortSignal.timeout(PROBE.deadlineMs) });
  }

  /** An idle agent sends nothing, and neither does a frozen one or a dead tunnel. */
  async #probe(signal: AbortSignal): Promise<void> {
    for (await sleep(PROBE.everyMs); !signal.aborted; await sleep(PROBE.everyMs)) await this.#ask();
  }

  async #read(signal: AbortSignal): Promise<void> {
    const response = await request('stream', {}, { signal });
    const isLive = this.about?.live === true;
    this.state = isLive ? 'live' : 'loading';
    this.#readWhilePaused = 0;
    let turnEndsAt = performance.now() + TURN_MS;
    for await (const lines of linesOf(response)) {
      for (const line of lines) {
        this.#take(line);
        this.#readWhilePaused += line.length;
        if (performance.now() < turnEndsAt || document.hidden) continue;
        await sleep(0);
        turnEndsAt = performance.now() + TURN_MS;
      }
      redrawSoon();
      if (route.at === NOW || this.#history.clock < route.at) {
        this.#readWhilePaused = 0;
        this.#history.trim(isLive ? 1 : RECORDING_SCALE);
      }
      const isFull = (): boolean => route.at !== NOW && this.#readWhilePaused > READ_WHILE_PAUSED;
      while (isLive && isFull() && !signal.aborted) await sleep(100);
    }
  }

  #take(line: string): void {
    let parsed: Format.Header | Format.Frame;
    try {
      parsed = JSON.parse(line) as typeof parsed;
    } catch {
      // A crash tears the last line.
      return;
    }
    try {
      if ('format' in parsed) {
        this.#isReadable = parsed.version === VERSION;
        if (!this.#isReadable)
          throw new Error(`it has format ${parsed.version}, and this page reads ${VERSION}`);
        this.#history.open(parsed);
      } else if (this.#isReadable && Number.isFinite(parsed.time)) this.#history.add(parsed);
    } catch (error) {
      this.fault = messageOf(error);
    }
  }
}
