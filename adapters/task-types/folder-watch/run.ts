import { type BigIntStats, constants } from 'node:fs';
import { mkdir, open, realpath } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { WholeSourceRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { asOutage, hasCode } from '../../shared/disk/basics.ts';
import { beingWritten } from '../../shared/disk/open-files.ts';
import { parseDuration } from '../../shared/units.ts';
import { Alarm } from '../alarm.ts';
import { requiredOption, warn } from '../context.ts';
import { type Drain, Drains } from '../drains.ts';
import { FolderEvents } from './folder-events.ts';
import { type FolderListing, listFolder } from './listing.ts';
import { omissionsOf, type Watched } from './omissions.ts';
import { PathPattern } from './pattern.ts';
import { PublishedFiles, stateOf } from './published-files.ts';

const DEFAULT_SETTLE = '2s';
/** Network file systems send no events. */
const POLL_MS = 5000;
const SHORTEST_PAUSE_MS = 50;

interface Sighting {
  readonly stats: BigIntStats;
  readonly unchangedSince: number;
  /** Why it cannot be read. */
  fault?: string;
}

export function folderWatch(): BuiltInType {
  const watchers = new Set<Watched>();
  return { kind: 'source', run: async (context) => new FolderWatch(context).run(watchers) };
}

class FolderWatch {
  readonly #context: WholeSourceRun;
  readonly #folder: string;
  readonly #settleMs: number;
  readonly #pattern: PathPattern;
  readonly #published: PublishedFiles;
  /** The files that are yet to be published, by their path below the folder. */
  #waiting = new Map<string, Sighting>();
  #listing: FolderListing | undefined;

  constructor(context: WholeSourceRun) {
    const { pattern, settle } = context.options;
    this.#context = context;
    this.#folder = resolve(requiredOption(context, 'path'));
    this.#settleMs = settleMs(settle || DEFAULT_SETTLE);
    this.#pattern = new PathPattern(pattern || '*');
    this.#published = new PublishedFiles(context);
  }

  async run(watchers: Set<Watched>): Promise<void> {
    const { signal } = this.#context;
    const change = new Alarm(signal);
    const drains = new Drains<string[]>(this.#context, change.ring);
    this.#context.passesOver(() =>
      this.#listing ? omissionsOf(this.#listing, this.#unreadable(), this.#folder, [...watchers]) : [],
    );
    const pause = new Alarm(signal);
    const events = new FolderEvents(change.ring);
    const watched = { folder: this.#folder, pattern: this.#pattern };
    watchers.add(watched);
    try {
      await this.#published.load();
      await mkdir(this.#folder, { recursive: true });
      while (!signal.aborted) {
        const startedAt = performance.now();
        const asked = drains.waiting();
        await this.#scan(events);
        const finished = await this.#finished(startedAt);
        const scanMs = performance.now() - startedAt;
        for (const [name, sighting] of finished) if (!signal.aborted) await this.#publish(name, sighting);
        if (!signal.aborted) for (const drain of asked) this.#answer(drain);
        // A large or busy folder gets no more than a fifth of the time.
        await pause.sleep(Math.max(SHORTEST_PAUSE_MS, 4 * scanMs));
        await change.sleep(this.#nextLookMs(startedAt));
      }
    } catch (error) {
      throw asOutage(error, this.#folder);
    } finally {
      watchers.delete(watched);
      events.close();
    }
  }

  /** A drain waits for the files that its first scan found, so later ones cannot keep it waiting. */
  #answer(drain: Drain<string[]>): void {
    drain.goal = (drain.goal ?? [...this.#waiting.keys()]).filter((name) => this.#waiting.has(name));
    if (drain.goal.some((name) => this.#waiting.get(name)?.fault === undefined)) return;
    const [unread] = this.#unreadable();
    if (unread === undefined) drain.finish();
    else
      drain.fail(
        new Refused(`${JSON.stringify(join(this.#folder, unread[0]))} cannot be read: ${unread[1]}`),
      );
  }

  #unreadable(): Map<string, string> {
    const unreadable = new Map(this.#listing?.unreadable);
    for (const [name, { fault }] of this.#waiting) if (fault !== undefined) unreadable.set(name, fault);
    return unreadable;
  }

  async #scan(events: FolderEvents): Promise<void> {
    const now = performance.now();
    const listing = await listFolder(this.#folder, this.#pattern, events.enter);
    events.prune();
    for (const [name, cause] of listing.unreadable)
      if (!this.#listing?.unreadable.has(name)) this.#skip(join(this.#folder, name), cause);
    this.#listing = listing;
    await this.#published.match(
      new Map([...listing.wanted].map(([name, stats]) => [join(this.#folder, name), stats])),
    );
    const waiting = new Map<string, Sighting>();
    for (const [name, stats] of listing.wanted) {
      if (this.#published.isUpToDate(join(this.#folder, name), stats)) continue;
      const earlier = this.#waiting.get(name);
      const unchanged = earlier && stateOf(earlier.stats) === stateOf(stats);
      waiting.set(name, unchanged ? earlier : { stats, unchangedSince: now });
    }
    this.#waiting = waiting;
  }

  /** The waiting files that are fully written, oldest first. */
  async #finished(scannedAt: number): Promise<[string, Sighting][]> {
    const settled = [...this.#waiting]
      .filter(([, { unchangedSince }]) => scannedAt - unchangedSince >= this.#settleMs)
      .sort(
        ([name, { stats }], [otherName, other]) =>
          Number(stats.mtimeNs - other.stats.mtimeNs) ||
          name.localeCompare(otherName, 'en', { numeric: true }),
      );
    if (settled.length === 0) return [];
    const unfinished = await beingWritten(new Map(settled.map(([name, { stats }]) => [name, stats])));
    return settled.filter(([name]) => !unfinished.has(name));
  }

  async #publish(name: string, sighting: Sighting): Promise<void> {
    const path = join(this.#folder, name);
    await this.#context.room();
    const payload = await this.#store(name, sighting);
    if (payload === undefined) return;
    await this.#published.once(path, sighting.stats, payload.uri, (key) =>
      this.#context.publish(payload, { name: basename(name), keys: this.#pattern.keysOf(name), key }),
    );
    this.#waiting.delete(name);
  }

  /** Gives nothing if the file is not, from start to end, as it was seen. */
  async #store(name: string, sighting: Sighting): Promise<Payload | undefined> {
    const path = join(this.#folder, name);
    const { files, signal } = this.#context;
    try {
      const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      const isAsSeen = async (): Promise<boolean> =>
        stateOf(await file.stat({ bigint: true })) === stateOf(sighting.stats);
      try {
        // A subfolder may have been swapped for a link while it was listed.
        if (name.includes('/') && (await realpath(path)) !== join(await realpath(this.#folder), name))
          return undefined;
        if (!(await isAsSeen())) return undefined;
        const bytes = file.createReadStream({ autoClose: false, end: Number(sighting.stats.size) });
        const payload = await files.put(bytes, { signal });
        return (await isAsSeen()) ? payload : undefined;
      } finally {
        await file.close();
      }
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return undefined;
      if (!hasCode(error, 'EACCES', 'EPERM', 'EIO')) throw error;
      if (sighting.fault === undefined) this.#skip(path, messageOf(error));
      sighting.fault = messageOf(error);
      return undefined;
    }
  }

  #skip(path: string, reason: string): void {
    warn(
      this.#context,
      'source.skipped',
      `${JSON.stringify(path)} is left out until it can be read: ${reason}`,
    );
  }

  #nextLookMs(scannedAt: number): number {
    let waitMs = POLL_MS;
    for (const { unchangedSince, fault } of this.#waiting.values()) {
      const settlesAt = unchangedSince + this.#settleMs;
      // Closing a file sends no event, so one that is settled but still open is looked at each second.
      if (fault === undefined)
        waitMs = Math.min(waitMs, settlesAt > scannedAt ? settlesAt - performance.now() : 1000);
    }
    return Math.max(0, Math.ceil(waitMs));
  }
}

function settleMs(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new Refused('the option "settle" must be a duration, such as 500ms or 5s');
  return ms;
}
