import { LRUCache } from 'lru-cache';
import type { NatsConnection } from './connection.ts';
import type { Session } from './dial.ts';

const MOST_CHARS = 2 * 1024 * 1024;

/** The JSON of what this agent appended last, so that a reader that keeps up needs no round trip. */
export class Recent {
  readonly #connection: NatsConnection;
  readonly #entries = new LRUCache<string, string>({
    maxSize: MOST_CHARS,
    sizeCalculation: (json) => json.length,
  });
  #session?: Session;

  constructor(connection: NatsConnection) {
    this.#connection = connection;
  }

  keep(key: string, position: number, json: string): void {
    if (this.#session !== this.#connection.current) this.clear();
    this.#entries.set(`${key}/${position}`, json);
  }

  get<T>(key: string, position: number): T | undefined {
    // Anything may have happened during an outage.
    if (this.#session === undefined || this.#session !== this.#connection.current) return undefined;
    const json = this.#entries.peek(`${key}/${position}`);
    return json === undefined ? undefined : (JSON.parse(json) as T);
  }

  clear(): void {
    this.#entries.clear();
    this.#session = this.#connection.current;
  }
}
