/** Payloads that arrive in pieces: a file for each, named `SLOT.ITEM` by their hashes. */
import { createReadStream } from 'node:fs';
import { appendFile, readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { PayloadCache } from '../../../actors/ports/fleet.ts';
import type { PartialKey, Partials } from '../../../actors/ports/forward.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { asOutage, ignoring } from '../../shared/disk/basics.ts';
import { CHUNK_BYTES, sha256 } from '../../shared/disk/content.ts';
import { flush, makeLastingFolder } from '../../shared/disk/flush.ts';

const HOUR_MS = 3_600_000;
/** Since its last piece. A sender that comes back later starts the payload again. */
const KEEP_MS = 14 * 24 * HOUR_MS;
/** The same, when another payload needs its room. */
const KEEP_WHEN_FULL_MS = HOUR_MS;
const MOST_PARTIALS = 1000;

const hashed = (text: string): string => sha256(Buffer.from(text)).slice(0, 32);

export function partialStore(
  { folder, sync }: { readonly folder: string; readonly sync: boolean },
  files: Pick<PayloadCache, 'receive'>,
): Partials & { close(): Promise<void> } {
  const pathOf = ({ slot, item }: PartialKey): string => join(folder, `${hashed(slot)}.${hashed(item)}`);
  const names = async (): Promise<string[]> => (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];
  const isInSlot = (name: string, key?: PartialKey): boolean => !!key && name.startsWith(hashed(key.slot));
  const onDisk = <T>(work: Promise<T>): Promise<T> =>
    work.catch((error: unknown) => Promise.reject(asOutage(error, folder)));

  async function held(key: PartialKey): Promise<number> {
    return (await stat(pathOf(key)).catch(ignoring('ENOENT')))?.size ?? 0;
  }

  async function removeIdle(idleMs: number, spared?: PartialKey): Promise<void> {
    for (const name of await names()) {
      const stats = await stat(join(folder, name)).catch(ignoring('ENOENT'));
      if (stats && Date.now() - stats.mtimeMs > idleMs && !isInSlot(name, spared))
        await rm(join(folder, name), { force: true });
    }
  }

  async function begin(key: PartialKey): Promise<void> {
    await makeLastingFolder(folder, 0o700);
    for (const name of await names()) if (isInSlot(name, key)) await rm(join(folder, name), { force: true });
    if ((await names()).length < MOST_PARTIALS) return;
    await removeIdle(KEEP_WHEN_FULL_MS);
    throw new Unavailable(`${MOST_PARTIALS} other large payloads are arriving`);
  }

  async function append(key: PartialKey, bytes: Uint8Array): Promise<void> {
    if (bytes.length === 0) return;
    if ((await held(key)) === 0) await begin(key);
    await appendFile(pathOf(key), bytes, { mode: 0o600 });
    if (sync) await flush(pathOf(key));
  }

  // A failure leaves them for the next round.
  const tidy = (): Promise<void> => removeIdle(KEEP_MS).catch(() => {});
  const firstRound = tidy();
  const rounds = setInterval(() => void tidy(), HOUR_MS).unref();

  return {
    held: (key) => onDisk(held(key)),
    append: (key, bytes) => onDisk(append(key, bytes)),
    async *read(key) {
      try {
        yield* createReadStream(pathOf(key), { highWaterMark: CHUNK_BYTES });
      } catch (error) {
        throw asOutage(error, folder);
      }
    },
    drop: (key) => onDisk(rm(pathOf(key), { force: true })),
    makeRoom: (key) => onDisk(removeIdle(KEEP_WHEN_FULL_MS, key)),
    store: (uri, bytes) => files.receive(uri, bytes),
    close() {
      clearInterval(rounds);
      return firstRound;
    },
  };
}
