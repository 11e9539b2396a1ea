import { randomBytes } from 'node:crypto';
import { lstat, readdir, readFile, rename } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { hasCode, ignoring, Maker, makeFolders } from '../../shared/disk/basics.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { flush } from '../../shared/disk/flush.ts';
import { removeTree } from '../../shared/disk/tree.ts';

const FORMAT_VERSION = 1;
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

// A temporary file's name says who is writing it, since agents may share a store.
const HOST = sha256(Buffer.from(hostname())).slice(0, 8);
const THIS_PROCESS = `${HOST}-${process.pid}-${randomBytes(4).toString('hex')}-`;
let namesGiven = 0;

export function uniqueName(): string {
  return `${THIS_PROCESS}${++namesGiven}`;
}

/** The store's folders, and the upkeep of those that hold nothing of value. */
export class StoreLayout {
  readonly maker = new Maker();
  readonly root: string;
  readonly sync: boolean;
  readonly payloads: string;
  readonly work: string;
  /** Payloads that a sweep is about to remove. */
  readonly condemned: string;
  readonly #incoming: string;
  readonly #leftovers: string;
  readonly #unlock: ((folder: string) => Promise<void>) | undefined;

  constructor(root: string, sync: boolean, unlock?: (folder: string) => Promise<void>) {
    this.#unlock = unlock;
    this.root = root;
    this.sync = sync;
    this.payloads = join(root, 'payloads');
    this.work = join(root, 'work');
    this.condemned = join(root, 'condemned');
    this.#incoming = join(root, 'incoming');
    this.#leftovers = join(root, 'leftovers');
  }

  async prepare(): Promise<void> {
    const stampPath = join(this.root, 'format.json');
    const stamp = await readFile(stampPath, 'utf8').catch(ignoring('ENOENT'));
    if (stamp !== undefined) checkStamp(stamp, stampPath);
    for (const folder of [this.payloads, this.work, this.condemned, this.#incoming, this.#leftovers]) {
      await makeFolders(folder, 0o700);
    }
    await this.tidy();
    if (stamp === undefined) {
      await this.withTemporary(async (path) => {
        const text = `${JSON.stringify({ version: FORMAT_VERSION })}\n`;
        await this.maker.file(path, 0o644, true, (file) => file.writeFile(text));
        await rename(path, stampPath);
      });
    }
    if (this.sync) for (const folder of [this.payloads, this.root, dirname(this.root)]) await flush(folder);
  }

  temporaryPath(): string {
    return `${this.#incoming}/${uniqueName()}`;
  }

  /** Lends an unused path. `use` must move away what it puts there, unless it fails. */
  async withTemporary<T>(use: (path: string) => Promise<T>): Promise<T> {
    const path = this.temporaryPath();
    try {
      return await use(path);
    } catch (error) {
      await removeTree(path).catch(() => {});
      throw error;
    }
  }

  /** Frees a path. What we may not remove, such as a container's root-owned folders, is moved out of the way. */
  async discard(path: string): Promise<void> {
    try {
      await removeTree(path);
    } catch (error) {
      if (!hasCode(error, 'EACCES', 'EPERM', 'ENOTEMPTY', 'EBUSY', 'EMFILE')) throw error;
      const leftover = join(this.#leftovers, uniqueName());
      await rename(path, leftover);
      await this.#removeLeftover(leftover).catch(() => {});
    }
  }

  /** Has the runtime's help, so it may take long. */
  async removeLeftovers(): Promise<void> {
    for (const name of await readdir(this.#leftovers))
      await this.#removeLeftover(join(this.#leftovers, name)).catch(() => {});
  }

  async #removeLeftover(path: string): Promise<void> {
    await this.#unlock?.(path);
    await removeTree(path);
  }

  /** Removes the temporary files of writers that died, and has another try at the leftovers. */
  async tidy(): Promise<void> {
    for (const name of await readdir(this.#incoming)) {
      const path = join(this.#incoming, name);
      if (await isAbandoned(name, path)) await removeTree(path);
    }
    for (const name of await readdir(this.#leftovers)) {
      await removeTree(join(this.#leftovers, name)).catch(() => {});
    }
  }
}

function checkStamp(text: string, path: string): void {
  let version: unknown;
  try {
    ({ version } = JSON.parse(text) as { version?: unknown });
  } catch {
    // Refused below, like any stamp without a version.
  }
  if (version === FORMAT_VERSION) return;
  throw new Refused(
    typeof version === 'number' && version > FORMAT_VERSION
      ? `${path}: this file store has format ${version}, and this Troupe knows only ${FORMAT_VERSION}; upgrade Troupe`
      : `${path}: this is not the version stamp of a Troupe file store`,
  );
}

async function isAbandoned(name: string, path: string): Promise<boolean> {
  const [host, pid] = name.split('-');
  if (host === HOST && !name.startsWith(THIS_PROCESS) && !isAnotherLiveProcess(Number(pid))) return true;
  const stats = await lstat(path).catch(ignoring('ENOENT'));
  return stats !== undefined && Date.now() - stats.ctimeMs > ABANDONED_AFTER_MS;
}

function isAnotherLiveProcess(pid: number): boolean {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return hasCode(error, 'EPERM');
  }
}
