import { createReadStream } from 'node:fs';
import { open, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { FORMAT, type Header, VERSION } from '../format.ts';

/** The recorder's folder within a state folder. */
export const RECORDER_FOLDER = 'recorder';

/** A file, as far as it had been written when it was listed. */
export interface Segment {
  readonly path: string;
  readonly number: number;
  readonly bytes: number;
}

export function segmentPath(folder: string, number: number): string {
  return join(folder, `${String(number).padStart(8, '0')}.jsonl`);
}

/** Oldest first. */
export async function segmentsIn(folder: string): Promise<Segment[]> {
  const names = await readdir(folder).catch(() => []);
  const numbers = names.filter((name) => /^\d+\.jsonl$/.test(name)).map((name) => Number.parseInt(name, 10));
  const segments: Segment[] = [];
  for (const number of numbers.sort((a, b) => a - b)) {
    const path = segmentPath(folder, number);
    const stats = await stat(path).catch(() => undefined);
    if (stats) segments.push({ path, number, bytes: stats.size });
  }
  return segments;
}

/** The newest that fit into `bytes`, and always the very newest. */
export function newest(segments: readonly Segment[], bytes: number): Segment[] {
  let total = 0;
  return segments
    .toReversed()
    .filter((segment, index) => (total += segment.bytes) <= bytes || index === 0)
    .reverse();
}

/** One recording from several files. A last line that a crash has torn stays a line of its own. */
export async function* joined(segments: readonly Segment[]): AsyncGenerator<Uint8Array | string> {
  for (const { path, bytes } of segments) {
    if (bytes === 0) continue;
    try {
      yield* createReadStream(path, { end: bytes - 1 }) as AsyncIterable<Buffer>;
    } catch (error) {
      // The recorder has removed it meanwhile.
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    }
    yield '\n';
  }
}

/** Refuses, by its path, a file that is no recording or one of a newer Troupe. */
export async function checkRecording(path: string): Promise<void> {
  checkHeader(path, await startOf(path));
}

export async function startOf(path: string): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(4096), 0, 4096, 0).finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

export function checkHeader(path: string, start: Buffer): void {
  let header: Partial<Header> | null = null;
  try {
    header = JSON.parse(start.toString('utf8', 0, 4096).split('\n')[0] ?? '') as Header | null;
  } catch {
    // Refused below.
  }
  if (header?.format !== FORMAT) throw new Refused(`${path} is not a Troupe recording`);
  if (header.version !== VERSION)
    throw new Refused(
      `${path} has format ${header.version}, and this Troupe reads ${VERSION}: upgrade Troupe`,
    );
}

/** The files of a recording, given as a file or as the state folder of an agent. */
export async function findRecording(path: string): Promise<Segment[]> {
  const stats = await stat(path).catch((cause: unknown) => {
    throw new Refused(`cannot read ${path}: ${messageOf(cause)}`);
  });
  const segments = stats.isDirectory()
    ? (await segmentsIn(join(path, RECORDER_FOLDER))).filter(({ bytes }) => bytes > 0)
    : [{ path, number: 0, bytes: stats.size }];
  if (segments[0] === undefined) throw new Refused(`no agent has recorded anything in ${path}`);
  await checkRecording(segments[0].path);
  return segments;
}
