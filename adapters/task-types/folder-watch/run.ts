import { basename, join, resolve } from 'node:path';
import type { Bytes } from '../../../actors/ports/files.ts';
import type { WholeSourceRun, BuiltInType, KeyedPayload } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { asOutage, hasCode, makeFolders } from '../../shared/disk/basics.ts';
import { beingWritten } from '../../shared/disk/open-files.ts';
import { parseDuration } from '../../shared/units.ts';
import { Alarm } from '../alarm.ts';
import { requiredOption, warn } from '../context.ts';
import { type Drain, Drains } from '../drains.ts';
import { type FileState, fieldsOf } from './file-state.ts';
import { FolderEvents } from './folder-events.ts';
import { type FolderListing, listFolder } from './listing.ts';
import { type Note, PAGE_NOTES } from './notebook.ts';
import { omissionsOf, type Watched } from './omissions.ts';
import { PathPattern } from './pattern.ts';
import { PublishedFiles } from './published-files.ts';
import { SMALL_BYTES, whileAsSeen } from './reading.ts';

const DEFAULT_SETTLE = '2s';
/** Network file systems send no events. */
const POLL_MS = 5000;
const SHORTEST_PAUSE_MS = 50;
/** So many small files are stored at once, and share their flushes. */
const STORED_TOGETHER = 32;
/** No file waits for more than this of others to be copied. */
const GROUP_BYTES = 16 * 1024 * 1024;
const byName = new Intl.Collator('en', { numeric: true }).compare;

interface Sighting {
  /** Its path below the folder. */
  readonly name: string;
  readonly file: FileState;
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
      await makeFolders(this.#folder);
      for (let paidAt = 0; !signal.aborted; ) {
        const startedAt = performance.now();
        const asked = drains.waiting();
        await this.#scan(events);
        const finished = await this.#finished(startedAt);
        const scanMs = performance.now() - startedAt;
        for (let at = 0; at < finished.length && !signal.aborted; )
          at += await this.#publish(groupFrom(finished, at));
        if (!signal.aborted) for (const drain of asked) this.#answer(drain);
        // A large or busy folder gets no more than a fifth of the time. One look is on credit: files settle by two.
        const restUntil = paidAt;
        paidAt = Math.max(paidAt, startedAt) + 5 * scanMs;
        await pause.sleep(Math.max(SHORTEST_PAUSE_MS, Math.ceil(restUntil - performance.now())));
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
    const listing = await listFolder(this.#folder, this.#pattern, events.enter, this.#listing);
    events.prune();
    for (const [name, cause] of listing.unreadable)
      if (!this.#listing?.unreadable.has(name)) this.#skip(join(this.#folder, name), cause);
    this.#listing = listing;
    await this.#published.match(
      new Map([...listing.wanted].map(([name, file]) => [join(this.#folder, name), file])),
    );
    const waiting = new Map<string, Sighting>();
    for (const [name, file] of listing.wanted) {
      if (this.#published.isUpToDate(join(this.#folder, name), file)) continue;
      const earlier = this.#waiting.get(name);
      waiting.set(name, earlier?.file.state === file.state ? earlier : { name, file, unchangedSince: now });
    }
    this.#waiting = waiting;
  }

  /** The waiting files that are fully written, oldest first. */
  async #finished(scannedAt: number): Promise<Sighting[]> {
    const settled = [...this.#waiting.values()]
      .filter(({ unchangedSince }) => scannedAt - unchangedSince >= this.#settleMs)
      .map((sighting) => {
        const { ino, mtimeNs } = fieldsOf(sighting.file.state);
        const isInDoubt = this.#published.isInDoubt(join(this.#folder, sighting.name));
        return { sighting, dev: sighting.file.dev, ino, mtimeNs, isInDoubt };
      })
      .sort(
        (a, b) =>
          // Those that a crash cut off go first, before others push their keys out of the inbox.
          Number(b.isInDoubt) - Number(a.isInDoubt) ||
          Number(a.mtimeNs - b.mtimeNs) ||
          byName(a.sighting.name, b.sighting.name),
      );
    if (settled.length === 0) return [];
    const unfinished = await beingWritten(new Map(settled.map((each) => [each.sighting.name, each])));
    return settled.map(({ sighting }) => sighting).filter(({ name }) => !unfinished.has(name));
  }

  /** Deals with as many of these as there is room for, and says how many that were. */
  async #publish(group: readonly Sighting[]): Promise<number> {
    let taken: readonly Sighting[] = [];
    let stored: [Sighting, Payload][] = [];
    let notes: Note[] = [];
    await this.#context.publishGroup(group.length, async (room) => {
      taken = group.slice(0, room);
      stored = await this.#store(taken);
      notes = await this.#published.begin(
        stored.map(([{ name, file }, { uri }]) => ({ path: join(this.#folder, name), file, uri })),
      );
      return stored.flatMap(([{ name }, payload], index): KeyedPayload[] => {
        const traits = { name: basename(name), keys: this.#pattern.keysOf(name) };
        return notes[index]?.pending ? [{ payload: { ...payload, ...traits }, key: notes[index].key }] : [];
      });
    });
    await this.#published.finish(notes);
    for (const [{ name }] of stored) this.#waiting.delete(name);
    return taken.length;
  }

  /** The folder is read by one call at a time, so that a share which hangs holds just one of Node's threads. */
  async #store(sightings: readonly Sighting[]): Promise<[Sighting, Payload][]> {
    const { files, signal } = this.#context;
    const put = (bytes: Bytes): Promise<Payload> => files.put(bytes, { signal });
    const stored: [Sighting, Payload][] = [];
    for (let at = 0; at < sightings.length; at += STORED_TOGETHER) {
      const read: [Sighting, Bytes | Payload][] = [];
      for (const sighting of sightings.slice(at, at + STORED_TOGETHER)) {
        const isSmall = sizeOf(sighting) <= SMALL_BYTES;
        const content = await this.#read<Bytes | Payload>(sighting, isSmall ? (bytes) => bytes : put);
        if (content !== undefined) read.push([sighting, content]);
      }
      const storing = read.map(
        async ([sighting, content]): Promise<[Sighting, Payload]> => [
          sighting,
          'uri' in content ? content : await put(content),
        ],
      );
      stored.push(...(await Promise.all(storing)));
    }
    return stored;
  }

  /** Gives nothing if the file has changed, or cannot be read. */
  async #read<T>(sighting: Sighting, use: (bytes: Bytes) => T | Promise<T>): Promise<T | undefined> {
    try {
      return await whileAsSeen(this.#folder, sighting.name, sighting.file.state, use);
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return undefined;
      if (!hasCode(error, 'EACCES', 'EPERM', 'EIO')) throw error;
      if (sighting.fault === undefined) this.#skip(join(this.#folder, sighting.name), messageOf(error));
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

function sizeOf({ file }: Sighting): number {
  return Number(fieldsOf(file.state).size);
}

function groupFrom(sightings: readonly Sighting[], first: number): Sighting[] {
  const group = sightings.slice(first, first + PAGE_NOTES);
  let bytes = 0;
  const over = group.findIndex((sighting) => (bytes += sizeOf(sighting)) > GROUP_BYTES);
  return over < 0 ? group : group.slice(0, Math.max(1, over));
}

function settleMs(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new Refused('the option "settle" must be a duration, such as 500ms or 5s');
  return ms;
}
