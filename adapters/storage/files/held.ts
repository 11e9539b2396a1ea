/** A held list is a file with one line of JSON for each call of `hold`. A line without its end was never held. */
import { open } from 'node:fs/promises';
import type { Held } from '../../../actors/ports/files.ts';
import { Corrupt } from '../../../machines/kit/errors.ts';
import { ignoring } from '../../shared/disk/basics.ts';

export interface HeldExtent {
  readonly count: number;
  readonly bytes: number;
}

const NEWLINE = 0x0a;

async function* linesOf(path: string): AsyncGenerator<{ entries: Held[]; bytes: number }> {
  const file = await open(path, 'r').catch(ignoring('ENOENT', 'ENOTDIR'));
  if (file === undefined) return;
  let pieces: Buffer[] = [];
  for await (let chunk of file.createReadStream() as AsyncIterable<Buffer>) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      const line = Buffer.concat([...pieces, chunk.subarray(0, end + 1)]);
      yield { entries: parsed(line, path), bytes: line.length };
      pieces = [];
      chunk = chunk.subarray(end + 1);
    }
    pieces.push(chunk);
  }
}

function parsed(line: Buffer, path: string): Held[] {
  try {
    return JSON.parse(line.toString()) as Held[];
  } catch {
    throw new Corrupt(`${path}, the list of what a run has published, is damaged`);
  }
}

export async function* readHeld(path: string): AsyncGenerator<Held> {
  for await (const { entries } of linesOf(path)) yield* entries;
}

/** Appends after `known`, or else after the last whole line, and gives the new extent. */
export async function appendHeld(
  path: string,
  entries: readonly Held[],
  known: HeldExtent | undefined,
  flush: boolean,
): Promise<HeldExtent> {
  const before = known ?? (await extentOf(path));
  const line = Buffer.from(`${JSON.stringify(entries)}\n`);
  const file = await open(path, 'a', 0o600);
  try {
    if (known === undefined) await file.truncate(before.bytes);
    await file.writeFile(line);
    if (flush) await file.sync();
  } catch (error) {
    // The caller will try again, and must not find the entries there twice.
    await file.truncate(before.bytes).catch(() => {});
    throw error;
  } finally {
    await file.close();
  }
  return { count: before.count + entries.length, bytes: before.bytes + line.length };
}

async function extentOf(path: string): Promise<HeldExtent> {
  const extent = { count: 0, bytes: 0 };
  for await (const { entries, bytes } of linesOf(path)) {
    extent.count += entries.length;
    extent.bytes += bytes;
  }
  return extent;
}
