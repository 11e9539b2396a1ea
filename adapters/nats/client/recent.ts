import type { Placed } from '../../../actors/ports/links.ts';
import type { NatsConnection } from './connection.ts';
import type { Session } from './dial.ts';

const MOST_CHARS = 2 * 1024 * 1024;

/** The JSON of what this agent appended last, so that a reader that keeps up needs no round trip. */
export class Recent {
  readonly #connection: NatsConnection;
  /** Two generations: when the newer is full, the older is let go whole. */
  #newer = new Map<string, string>();
  #older = new Map<string, string>();
  #chars = 0;
  #session?: Session;

  constructor(connection: NatsConnection) {
    this.#connection = connection;
  }

  keep(key: string, position: number, json: string): void {
    if (this.#session !== this.#connection.current) this.clear();
    if (this.#chars > MOST_CHARS / 2)
      [this.#older, this.#newer, this.#chars] = [this.#newer, new Map<string, string>(), 0];
    this.#newer.set(`${key}/${position}`, json);
    this.#chars += json.length;
  }

  read<T>(key: string, after: number, limit: number): Placed<T>[] {
    // Anything may have happened during an outage.
    if (this.#session === undefined || this.#session !== this.#connection.current) return [];
    const entries: Placed<T>[] = [];
    for (let position = after + 1; entries.length < limit; position++) {
      const json = this.#newer.get(`${key}/${position}`) ?? this.#older.get(`${key}/${position}`);
      if (json === undefined) break;
      entries.push({ position, entry: JSON.parse(json) as T });
    }
    return entries;
  }

  clear(): void {
    this.#newer.clear();
    this.#older.clear();
    this.#chars = 0;
    this.#session = this.#connection.current;
  }
}
