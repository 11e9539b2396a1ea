import type { V1ObjectMeta, V1Status } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import { backoffMs } from '../../../../machines/kit/backoff.ts';
import { messageOf, Unavailable } from '../../../../machines/kit/errors.ts';
import { cancelled, childController, pause } from '../../shared/signals.ts';
import { type Api, ApiRefusal, type Kind } from './api.ts';

export interface Resource {
  readonly metadata?: V1ObjectMeta;
}

export type News<T> =
  | { readonly type: 'connected' }
  | { readonly type: 'disconnected'; readonly reason: string }
  | { readonly type: 'changed'; readonly before?: T; readonly now?: T };

type WatchLine<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: T }
  | { readonly type: 'ERROR'; readonly object: V1Status };

const EXPIRED = 410;
const LONGEST_OBJECT = 8 * 1024 * 1024;
const REMEMBERED_DELETIONS = 5000;

const nameOf = ({ metadata }: Resource): string => metadata?.name ?? '';
const uidOf = ({ metadata }: Resource): string => metadata?.uid ?? '';
const versionOf = ({ metadata }: Resource): number => Number(metadata?.resourceVersion);

/**
 * A cache of one kind of object, kept by listing and then watching. No watch is resumed or trusted for longer than
 * `resyncMs`, so one that broke, expired or fell silent is mended in the same way: by the next listing.
 */
export class Informer<T extends Resource> {
  readonly #api: Api;
  readonly #kind: Kind;
  readonly #labelSelector: string | undefined;
  readonly #objects = new Map<string, T>();
  /** Uids, so that a late answer cannot bring an object back. */
  readonly #deleted = new LRUCache<string, true>({ max: REMEMBERED_DELETIONS });
  /** The names heard of since the latest listing was asked for, which it may show out of date. */
  readonly #overtaken = new Set<string>();
  readonly #listeners = new Set<(news: News<T>) => void>();
  #started = false;
  #connected = false;

  constructor(api: Api, kind: Kind, labelSelector?: string) {
    this.#api = api;
    this.#kind = kind;
    this.#labelSelector = labelSelector;
  }

  get connected(): boolean {
    return this.#connected;
  }

  get(name: string): T | undefined {
    return this.#objects.get(name);
  }

  /** The first listener starts the informer, which then runs until the API is closed. */
  listen(listener: (news: News<T>) => void): () => void {
    this.#listeners.add(listener);
    if (!this.#started) void this.#run();
    this.#started = true;
    return () => this.#listeners.delete(listener);
  }

  /** Takes in an object that an answer showed, unless something later is known. */
  note(object: T): void {
    const known = this.get(nameOf(object));
    if (this.#deleted.has(uidOf(object)) || (known && versionOf(known) >= versionOf(object))) return;
    this.#put(object);
  }

  noteDeleted(object: T): void {
    this.#deleted.set(uidOf(object), true);
    const before = this.get(nameOf(object));
    if (!before || uidOf(before) !== uidOf(object)) return;
    this.#objects.delete(nameOf(object));
    this.#tell({ type: 'changed', before });
  }

  #put(now: T): void {
    const rival = this.get(nameOf(now));
    if (rival && uidOf(rival) !== uidOf(now)) this.noteDeleted(rival);
    const before = this.get(nameOf(now));
    this.#objects.set(nameOf(now), now);
    this.#overtaken.add(nameOf(now));
    if (before?.metadata?.resourceVersion !== now.metadata?.resourceVersion)
      this.#tell({ type: 'changed', before, now });
  }

  #tell(news: News<T>): void {
    for (const listener of this.#listeners) listener(news);
  }

  async #run(): Promise<void> {
    const { closed, settings } = this.#api;
    const backoff = { firstMs: settings.reconnectMs, longestMs: settings.reconnectMs * 20 };
    for (let failures = 0; !closed.aborted; await pause(backoffMs(backoff, failures + 1), closed)) {
      try {
        await this.#watch(await this.#list());
        failures = 0;
      } catch (error) {
        failures += 1;
        if (closed.aborted || (error instanceof ApiRefusal && error.code === EXPIRED)) continue;
        if (this.#connected) failures = 0;
        this.#connected = false;
        if (failures <= 1) this.#tell({ type: 'disconnected', reason: messageOf(error) });
      }
    }
  }

  async #list(): Promise<string | undefined> {
    const kind = this.#kind;
    this.#overtaken.clear();
    const { items, metadata } = await this.#api.list<T>({
      what: `list ${kind.plural}`,
      kind,
      query: { labelSelector: this.#labelSelector },
    });
    const listed = new Set(items.map(nameOf));
    for (const [name, known] of this.#objects) {
      if (!listed.has(name) && !this.#overtaken.has(name)) this.noteDeleted(known);
    }
    for (const object of items) {
      if (this.#overtaken.has(nameOf(object)) || this.#deleted.has(uidOf(object))) this.note(object);
      else this.#put(object);
    }
    if (!this.#connected) {
      this.#connected = true;
      this.#tell({ type: 'connected' });
    }
    return metadata.resourceVersion;
  }

  async #watch(resourceVersion: string | undefined): Promise<void> {
    const kind = this.#kind;
    const term = childController();
    const timer = setTimeout(() => term.abort(cancelled()), this.#api.settings.resyncMs);
    const query = { watch: true, resourceVersion, labelSelector: this.#labelSelector };
    try {
      const call = { what: `watch ${kind.plural}`, kind, query, signal: term.signal };
      for await (const line of this.#api.lines(call, LONGEST_OBJECT)) {
        const { type, object } = JSON.parse(line) as WatchLine<T>;
        if (type === 'ERROR') {
          const message = `the watch ended: ${object.message}`;
          throw object.code === EXPIRED ? new ApiRefusal(EXPIRED, message) : new Unavailable(message);
        }
        if (type === 'DELETED') this.noteDeleted(object);
        else if (type !== 'BOOKMARK') this.note(object);
      }
    } catch (error) {
      if (!term.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}
