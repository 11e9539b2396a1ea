import { lstat, mkdir, readdir, rename, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Corrupt, NotFound, Refused } from '../../../machines/kit/errors.ts';
import type { FileUri } from '../../../machines/pipelines/values/uri.ts';
import { hasCode, ignoring } from '../../shared/disk/basics.ts';
import { type CopyPlan, copy, hashOf, sha256 } from '../../shared/disk/content.ts';
import { flush, flushTree } from '../../shared/disk/flush.ts';
import { entriesOf, type Opened, openPlain, removeTree } from '../../shared/disk/tree.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { bytesOf } from './archive.ts';
import type { StoreLayout } from './layout.ts';
import { attempt, placeNew, QUICK_BYTES, readSmall, renewIfSame } from './small-files.ts';

export type PayloadKey = Pick<FileUri, 'digest' | 'isDir' | 'executable'>;

const PAYLOAD_NAME = /^[0-9a-f]{64}(\.[dx])?$/;

function nameOf({ digest, isDir, executable }: PayloadKey): string {
  return `${digest}${isDir ? '.d' : executable ? '.x' : ''}`;
}

/** A sweep removes only what was stored before this time. */
export interface Cutoff {
  ms: number;
}

/** The stored payloads. Each one's modification time is when it was last stored, which is what a sweep goes by. */
export class Payloads {
  readonly #layout: StoreLayout;
  readonly #now: () => number;
  readonly #turns = new Turns();
  /** Those of the sweeps under way. */
  readonly #cutoffs = new Set<Cutoff>();

  constructor(layout: StoreLayout, now: () => number) {
    this.#layout = layout;
    this.#now = now;
  }

  /** Stores a file that is in memory, and gives its digest. */
  async addBytes(bytes: Uint8Array, executable?: true): Promise<string> {
    const key = { digest: sha256(bytes), isDir: false, executable };
    const { maker, sync } = this.#layout;
    await this.#turns.take(nameOf(key), async () => {
      if (!sync && !executable && bytes.length <= QUICK_BYTES) {
        const [path, temporary] = [this.#pathOf(nameOf(key)), this.#layout.temporaryPath()];
        const time = this.#stamp();
        if (attempt(() => placeNew(maker, path, temporary, bytes, time) ?? renewIfSame(path, bytes, time)))
          return;
      }
      if (await this.#keepIfSound(key)) return;
      await this.#layout.withTemporary(async (path) => {
        await maker.file(path, executable ? 0o555 : 0o444, sync, (file) => file.writeFile(bytes));
        await this.#moveIn(path, nameOf(key));
      });
    });
    return key.digest;
  }

  /** Takes over a finished temporary file or folder. It replaces a damaged payload of the same name. */
  add(temporary: string, key: PayloadKey): Promise<void> {
    const name = nameOf(key);
    return this.#turns.take(name, async () => {
      // A file is replaced in one step. A folder cannot be, so a sound one stays for its readers.
      if (key.isDir && (await this.#keepIfSound(key))) return removeTree(temporary);
      await this.#moveIn(temporary, name).catch(async (error: unknown) => {
        if (!hasCode(error, 'ENOTEMPTY', 'EEXIST', 'EISDIR', 'ENOTDIR')) throw error;
        if (await this.#keepIfSound(key)) return removeTree(temporary);
        await this.#remove(this.#pathOf(name));
        await this.#moveIn(temporary, name);
      });
    });
  }

  /** Marks a payload as stored just now, and gives its size. */
  async renew(key: PayloadKey): Promise<number> {
    const name = nameOf(key);
    if (!(await this.#turns.take(name, () => this.#touch(this.#pathOf(name))))) throw this.#missing(key);
    return this.#using(key, sizeOf);
  }

  /** A small plain file's bytes, if they are sound. */
  readQuickly(key: PayloadKey): Uint8Array | undefined {
    const file = key.isDir || key.executable ? undefined : readSmall(this.#pathOf(nameOf(key)), QUICK_BYTES);
    return file && sha256(file.bytes) === key.digest ? file.bytes : undefined;
  }

  /** The caller must throw away what is at `to` if this fails. */
  copyOut(key: PayloadKey, to: string, plan: CopyPlan): Promise<void> {
    return this.#using(key, async (source) =>
      this.#check(key, (await copy(source, 'payload', to, plan)).digest),
    );
  }

  async *read(key: PayloadKey, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const source = await this.#open(key);
    try {
      yield* bytesOf(source, (digest) => this.#check(key, digest), signal);
    } catch (error) {
      throw this.#asDamage(key, error);
    } finally {
      await source.handle.close();
    }
  }

  async *names(): AsyncGenerator<string> {
    for (const shard of await readdir(this.#layout.payloads)) {
      const names = await readdir(join(this.#layout.payloads, shard)).catch(ignoring('ENOTDIR', 'ENOENT'));
      yield* (names ?? []).filter((name) => PAYLOAD_NAME.test(name));
    }
  }

  /** Runs a sweep with a cutoff that spares whatever is stored meanwhile, even if the clock is set back. */
  async withCutoff<T>(graceMs: number, sweep: (cutoff: Cutoff) => Promise<T>): Promise<T> {
    const cutoff = { ms: this.#now() - graceMs };
    this.#cutoffs.add(cutoff);
    try {
      return await sweep(cutoff);
    } finally {
      this.#cutoffs.delete(cutoff);
    }
  }

  /** Removes a payload unless it was stored at or after `cutoff`, and gives its size if it did. */
  removeIfOlder(name: string, cutoff: Cutoff): Promise<number | undefined> {
    const isOld = async (path: string): Promise<boolean> =>
      Math.round((await lstat(path)).mtimeMs) < cutoff.ms;
    const path = this.#pathOf(name);
    const condemned = join(this.#layout.condemned, name);
    return this.#turns
      .take(name, async () => {
        if (!(await isOld(path))) return undefined;
        // Turns do not hold back another agent. Once the payload has moved, its time can be trusted.
        await rename(path, condemned);
        if (await isOld(condemned)) {
          const size = await sizeAt(condemned);
          await this.#remove(condemned);
          return size;
        }
        await this.#pardon(name);
        return undefined;
      })
      .catch(ignoring('ENOENT'));
  }

  /** Puts back what an interrupted sweep had not yet decided on. */
  async recover(): Promise<void> {
    for (const name of await readdir(this.#layout.condemned)) {
      if (PAYLOAD_NAME.test(name)) await this.#turns.take(name, () => this.#pardon(name));
    }
  }

  async #pardon(name: string): Promise<void> {
    const condemned = join(this.#layout.condemned, name);
    const storedAgain = await lstat(this.#pathOf(name)).catch(ignoring('ENOENT'));
    if (storedAgain) await removeTree(condemned);
    else await rename(condemned, this.#pathOf(name)).catch(ignoring('ENOENT'));
  }

  /** By way of a temporary name, so that a crash leaves no half of a folder under a payload's name. */
  #remove(path: string): Promise<void> {
    return this.#layout.withTemporary(async (temporary) => {
      await rename(path, temporary);
      await removeTree(temporary);
    });
  }

  #pathOf(name: string): string {
    return `${this.#layout.payloads}/${name.slice(0, 2)}/${name}`;
  }

  /** The time for a payload that is stored now, which no sweep under way will take for old. */
  #stamp(): Date {
    const now = this.#now();
    for (const cutoff of this.#cutoffs) cutoff.ms = Math.min(cutoff.ms, now);
    return new Date(now);
  }

  async #touch(path: string): Promise<boolean> {
    const now = this.#stamp();
    return (await utimes(path, now, now).then(() => true, ignoring('ENOENT'))) ?? false;
  }

  async #keepIfSound(key: PayloadKey): Promise<boolean> {
    const path = this.#pathOf(nameOf(key));
    try {
      if (!(await this.#touch(path))) return false;
      await this.#using(key, async (source) => this.#check(key, (await hashOf(source, 'payload')).digest));
    } catch (error) {
      if (error instanceof Corrupt || hasCode(error, 'EIO')) return false;
      throw error;
    }
    // Whoever stored it may have been killed before the flush, or run without one.
    if (this.#layout.sync) await Promise.all([flushTree(path), flush(dirname(path))]);
    return true;
  }

  async #moveIn(temporary: string, name: string): Promise<void> {
    const path = this.#pathOf(name);
    await this.#touch(temporary);
    await rename(temporary, path).catch(async (error: unknown) => {
      if (!hasCode(error, 'ENOENT')) throw error;
      await mkdir(dirname(path), 0o700).catch(ignoring('EEXIST'));
      await rename(temporary, path);
    });
    if (this.#layout.sync) await Promise.all([dirname(path), this.#layout.payloads].map(flush));
  }

  async #open(key: PayloadKey): Promise<Opened> {
    const source = await openPlain(this.#pathOf(nameOf(key)), 'payload').catch((error: unknown) => {
      throw error instanceof NotFound ? this.#missing(key) : this.#asDamage(key, error);
    });
    if (source.stats.isDirectory() === key.isDir) return source;
    await source.handle.close();
    throw this.#altered(key);
  }

  async #using<T>(key: PayloadKey, use: (source: Opened) => Promise<T>): Promise<T> {
    const source = await this.#open(key);
    try {
      return await use(source);
    } catch (error) {
      throw this.#asDamage(key, error);
    } finally {
      await source.handle.close();
    }
  }

  #check(key: PayloadKey, digest: string): void {
    if (digest !== key.digest) throw this.#altered(key);
  }

  /** Nothing that we refuse was ever stored, so finding it in a payload means damage. */
  #asDamage(key: PayloadKey, error: unknown): unknown {
    return error instanceof Refused ? this.#altered(key) : error;
  }

  #missing(key: PayloadKey): Corrupt {
    return new Corrupt(`the payload ${this.#pathOf(nameOf(key))} is missing from the file store`);
  }

  #altered(key: PayloadKey): Corrupt {
    return new Corrupt(
      `the payload ${this.#pathOf(nameOf(key))} fails its checksum; storing the same content again repairs it`,
    );
  }
}

async function sizeOf(source: Opened): Promise<number> {
  if (source.stats.isFile()) return source.stats.size;
  let size = 0;
  for await (const entry of entriesOf(source, 'payload'))
    if (entry.kind === 'file') size += entry.file.stats.size;
  return size;
}

/** Unlike `sizeOf`, this takes whatever a damaged payload may hold. */
async function sizeAt(path: string): Promise<number> {
  const stats = await lstat(path);
  if (!stats.isDirectory()) return stats.isFile() ? stats.size : 0;
  let size = 0;
  for (const name of await readdir(path))
    size += (await sizeAt(join(path, name)).catch(ignoring('ENOENT'))) ?? 0;
  return size;
}
