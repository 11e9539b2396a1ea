import { LRUCache } from 'lru-cache';
import type { Placed } from '../../../actors/ports/links.ts';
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

  read<T>(key: string, after: number, limit: number): Placed<T>[] {
    // Anything may have happened during an outage.
    if (this.#session === undefined || this.#session !== this.#connection.current) return [];
    const entries: Placed<T>[] = [];
    for (let position = after + 1; entries.length < limit; position++) {
      const json = this.#entries.peek(`${key}/${position}`);
      if (json === undefined) break;
      entries.push({ position, entry: JSON.parse(json) as T });
    }
    return entries;
  }

  clear(): void {
    this.#entries.clear();
    this.#session = this.#connection.current;
  }
}
