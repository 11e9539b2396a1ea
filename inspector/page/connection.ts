import type * as Format from '../format.ts';
import { Absent, call, Denied, linesOf, messageOf, request, sleep } from './api.ts';
import type { History } from './model/history.ts';
import { NOW } from './model/moments.ts';
import { route } from './route.ts';
import { redrawSoon } from './ui/redraw.ts';

const VERSION: typeof Format.VERSION = 1;
const RETRY_MS = 1000;
const NEWS_EVERY_MS = 150;
/** A frozen agent or a dead tunnel answers nothing. */
const SILENCE_MS = 10_000;
const RECORDING_SCALE = 10;
/** A paused page forgets nothing, so past this much it stops reading. The agent then leaves frames out. */
const READ_WHILE_PAUSED = 8 * 1024 * 1024;
const TURN_MS = 12;

/** Fills a history from the agent or a recording, and dials again whenever that is gone. */
export class LiveConnection {
  state: 'loading' | 'live' | 'recording' | 'gone' | 'denied' = 'loading';
  about: Format.About | undefined;
  /** Why some of the stream could not be read. */
  fault: string | undefined;
  /** Rises whenever all that the agent has said must be forgotten. */
  edition = 0;
  readonly #history: History;
  #readWhilePaused = 0;
  #isReadable = true;

  constructor(history: History) {
    this.#history = history;
  }

  async run(): Promise<void> {
    while (this.state !== 'recording') {
      try {
        await this.#follow();
      } catch (error) {
        this.state = error instanceof Denied ? 'denied' : 'gone';
        redrawSoon();
        await sleep(RETRY_MS);
      }
    }
    redrawSoon();
  }

  async #follow(): Promise<void> {
    const about = await call<Format.About>('about', {}, { signal: AbortSignal.timeout(SILENCE_MS) });
    if (about.secretsLearnt && about.secretsLearnt !== this.about?.secretsLearnt) {
      this.#history.clear();
      this.edition += 1;
    }
    this.about = about;
    if (this.#history.clock === 0) this.state = 'loading';
    this.#readWhilePaused = 0;
    const reader = (await this.#read('stream')).get('troupe-reader') ?? '';
    this.state = about.live ? 'live' : 'recording';
    redrawSoon();
    try {
      for (; about.live; await sleep(NEWS_EVERY_MS))
        if (route.at === NOW || this.#readWhilePaused <= READ_WHILE_PAUSED)
          await this.#read('news', { reader });
    } catch (error) {
      // The agent has forgotten this reader, which then begins again.
      if (!(error instanceof Absent)) throw error;
    }
  }

  async #read(name: string, parameters: Record<string, string> = {}): Promise<Headers> {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const response = await request(name, parameters, { signal: silence.signal });
      for await (const lines of linesOf(response)) {
        clearTimeout(timer);
        await this.#takeAll(lines);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
      }
      return response.headers;
    } finally {
      clearTimeout(timer);
    }
  }

  async #takeAll(lines: readonly string[]): Promise<void> {
    let turnEndsAt = performance.now() + TURN_MS;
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
      this.#history.trim(this.about?.live ? 1 : RECORDING_SCALE);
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
