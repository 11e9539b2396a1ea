/** Reads a watched file, as long as it is the one that was listed. */
import { constants } from 'node:fs';
import { type FileHandle, open, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import type { Bytes } from '../../../actors/ports/files.ts';
import { fieldsOf, stateOf } from './file-state.ts';

/** A file of up to this size is read whole. */
export const SMALL_BYTES = 64 * 1024;

/** Gives what `use` made of the bytes, or nothing if the file is not in this state from start to end. */
export async function whileAsSeen<T>(
  folder: string,
  name: string,
  state: string,
  use: (bytes: Bytes) => T | Promise<T>,
): Promise<T | undefined> {
  const path = join(folder, name);
  const handle = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  const isAsSeen = async (): Promise<boolean> => stateOf(await handle.stat({ bigint: true })) === state;
  try {
    // A subfolder may have been swapped for a link while it was listed.
    if (name.includes('/') && (await realpath(path)) !== join(await realpath(folder), name)) return undefined;
    if (!(await isAsSeen())) return undefined;
    const size = Number(fieldsOf(state).size);
    const made = await use(
      size <= SMALL_BYTES
        ? [await whole(handle, size)]
        : handle.createReadStream({ autoClose: false, end: size }),
    );
    return (await isAsSeen()) ? made : undefined;
  } finally {
    await handle.close();
  }
}

async function whole(handle: FileHandle, size: number): Promise<Uint8Array> {
  const bytes = Buffer.allocUnsafe(size);
  let filled = 0;
  while (filled < size) {
    const { bytesRead } = await handle.read(bytes, filled, size - filled, filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return bytes.subarray(0, filled);
}
