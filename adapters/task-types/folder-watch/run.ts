import { type BigIntStats, constants, type FSWatcher, watch } from 'node:fs';
import { lstat, mkdir, open, readdir } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { WholeSourceRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { asOutage, hasCode, ignoring } from '../../shared/disk/basics.ts';
import { beingWritten } from '../../shared/disk/open-files.ts';
import { parseDuration } from '../../shared/units.ts';
import { Alarm } from '../alarm.ts';
import { requiredOption, warn } from '../context.ts';
import { type Drain, Drains } from '../drains.ts';
import { nameFilter, placeholdersAmong } from './litter.ts';
import { PublishedFiles, stateOf } from './published-files.ts';

const DEFAULT_SETTLE = '2s';
/** Network file systems send no events. */
const POLL_MS = 5000;
const SHORTEST_PAUSE_MS = 50;

interface Sighting {
  readonly stats: BigIntStats;
  readonly unchangedSince: number;
  /** Set once it has been reported as unreadable. */
  reported?: boolean;
}

export const folderWatch: BuiltInType = { kind: 'source', run: (context) => new FolderWatch(context).run() };

class FolderWatch {
  readonly #context: WholeSourceRun;
  readonly #folder: string;
  readonly #settleMs: number;
  readonly #wanted: (name: string) => boolean;
  readonly #published: PublishedFiles;
  /** The files that are yet to be published, by name. */
  #waiting = new Map<string, Sighting>();
  readonly #misnamed = new Set<string>();

  constructor(context: WholeSourceRun) {
    const { pattern, settle } = context.options;
    this.#context = context;
    this.#folder = resolve(requiredOption(context, 'path'));
    this.#settleMs = settleMs(settle || DEFAULT_SETTLE);
    this.#wanted = nameFilter(pattern);
    this.#published = new PublishedFiles(context);
  }

  async run(): Promise<void> {
    const { signal } = this.#context;
    const change = new Alarm(signal);
    const drains = new Drains<string[]>(this.#context, change.ring);
    await this.#published.load();
    const pause = new Alarm(signal);
    let watcher: FSWatcher | undefined;
    try {
      await mkdir(this.#folder, { recursive: true });
      watcher = tryToWatch(this.#folder, change.ring);
      while (!signal.aborted) {
        const startedAt = performance.now();
        const asked = drains.waiting();
        await this.#scan();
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
      watcher?.close();
    }
  }

  /** A drain waits for the files that its first scan found, so later ones cannot keep it waiting. */
  #answer(drain: Drain<string[]>): void {
    drain.goal = (drain.goal ?? [...this.#waiting.keys()]).filter((name) => this.#waiting.has(name));
    if (drain.goal.some((name) => !this.#waiting.get(name)?.reported)) return;
    const [unread] = drain.goal;
    if (unread === undefined) drain.finish();
    else drain.fail(new Refused(`${JSON.stringify(join(this.#folder, unread))} cannot be read`));
  }

  async #scan(): Promise<void> {
    const now = performance.now();
    const listing = await this.#list();
    await this.#published.match(listing);
    const waiting = new Map<string, Sighting>();
    for (const [path, stats] of listing) {
      if (this.#published.isUpToDate(path, stats)) continue;
      const earlier = this.#waiting.get(basename(path));
      const unchanged = earlier && stateOf(earlier.stats) === stateOf(stats);
      waiting.set(basename(path), unchanged ? earlier : { stats, unchangedSince: now });
    }
    this.#waiting = waiting;
  }

  /** The wanted files, by path. */
  async #list(): Promise<Map<string, BigIntStats>> {
    const names = await readdir(this.#folder);
    const isPlaceholder = placeholdersAmong(names);
    const listing = new Map<string, BigIntStats>();
    for (const name of names.filter(this.#wanted)) {
      const path = join(this.#folder, name);
      const stats = await lstat(path, { bigint: true }).catch(ignoring('ENOENT'));
      if (stats === undefined && name.includes('\uFFFD') && !this.#misnamed.has(name)) {
        this.#misnamed.add(name);
        this.#skip(path, 'its name is not UTF-8');
      }
      if (stats?.isFile() && !isPlaceholder(name, stats.size === 0n)) listing.set(path, stats);
    }
    return listing;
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
    const payload = await this.#store(path, sighting);
    if (payload === undefined) return;
    await this.#published.once(path, sighting.stats, payload.uri, (key) =>
      this.#context.publish(payload, { name, key }),
    );
    this.#waiting.delete(name);
  }

  /** Gives nothing if the file is not, from start to end, as it was seen. */
  async #store(path: string, sighting: Sighting): Promise<Payload | undefined> {
    const { files, signal } = this.#context;
    try {
      const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      const isAsSeen = async (): Promise<boolean> =>
        stateOf(await file.stat({ bigint: true })) === stateOf(sighting.stats);
      try {
        if (!(await isAsSeen())) return undefined;
        const bytes = file.createReadStream({ autoClose: false, end: Number(sighting.stats.size) });
        const payload = await files.put(bytes, { signal });
        return (await isAsSeen()) ? payload : undefined;
      } finally {
        await file.close();
      }
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ELOOP')) return undefined;
      if (!hasCode(error, 'EACCES', 'EPERM', 'EIO')) throw error;
      if (!sighting.reported) this.#skip(path, messageOf(error));
      sighting.reported = true;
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
    for (const { unchangedSince, reported } of this.#waiting.values()) {
      const settlesAt = unchangedSince + this.#settleMs;
      // Closing a file sends no event, so one that is settled but still open is looked at each second.
      if (!reported) waitMs = Math.min(waitMs, settlesAt > scannedAt ? settlesAt - performance.now() : 1000);
    }
    return Math.max(0, Math.ceil(waitMs));
  }
}

/** Events only make us quicker, so running out of watches is no failure. */
function tryToWatch(folder: string, listener: () => void): FSWatcher | undefined {
  try {
    return watch(folder, listener).on('error', listener);
  } catch {
    return undefined;
  }
}

function settleMs(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new Refused('the option "settle" must be a duration, such as 500ms or 5s');
  return ms;
}
