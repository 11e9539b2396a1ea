import { type FileHandle, mkdir, open, rm } from 'node:fs/promises';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import type { InspectorSettings } from '../settings.ts';
import type { Outlet } from './outlet.ts';
import { checkRecording, newest, segmentPath, segmentsIn } from './recordings.ts';

const RETRY_MS = 10_000;
const MOST_SEGMENTS = 64;

/** Where a recording goes. */
export interface Destination {
  readonly name: string;
  /** After this many bytes of changes it wants a whole frame. */
  readonly reopenAfterBytes: number;
  /** The file for what follows a whole frame. */
  next(): Promise<FileHandle>;
}

/** The flight recorder's files: a new one for each whole frame, and the oldest removed. */
export function rotatingFiles(folder: string, { segmentBytes, keptBytes }: InspectorSettings): Destination {
  return {
    name: folder,
    reopenAfterBytes: segmentBytes,
    async next() {
      // Not recursive: a state folder that was removed must stay so.
      await mkdir(folder, { mode: 0o700 }).catch(() => {});
      const segments = await segmentsIn(folder);
      const kept = newest(segments, keptBytes - segmentBytes).slice(1 - MOST_SEGMENTS);
      for (const segment of segments) if (!kept.includes(segment)) await rm(segment.path, { force: true });
      return open(segmentPath(folder, (segments.at(-1)?.number ?? 0) + 1), 'a', 0o600);
    },
  };
}

/** One file that keeps everything. A recording that it holds already is continued; any other content is refused. */
export async function growingFile(path: string): Promise<Destination> {
  async function next(): Promise<FileHandle> {
    const file = await open(path, 'a', 0o600);
    try {
      if ((await file.stat()).size > 0) {
        await checkRecording(path);
        await file.appendFile('\n');
      }
      return file;
    } catch (error) {
      await file.close();
      throw error;
    }
  }
  try {
    await (await next()).close();
  } catch (cause) {
    throw new Refused(`cannot record to ${path}: ${messageOf(cause)}`);
  }
  return { name: path, reopenAfterBytes: Infinity, next };
}

/** Writes until the outlet closes. While the disk refuses, frames are dropped; `warn` hears of each spell once. */
export async function writeOut(
  outlet: Outlet,
  to: Destination,
  warn: (message: string) => void,
): Promise<void> {
  let file: FileHandle | undefined;
  let written = 0;
  let failedAt: number | undefined;
  const close = async (): Promise<void> => {
    await file?.close().catch(() => {});
    file = undefined;
  };
  for await (const { text, opens } of outlet.chunks()) {
    try {
      if (opens) {
        await close();
        file = await to.next();
        written = -text.length;
      }
      if (file === undefined) {
        if (performance.now() - (failedAt ?? 0) < RETRY_MS) continue;
        failedAt = performance.now();
        outlet.reopen();
        continue;
      }
      await file.appendFile(text);
      failedAt = undefined;
      written += text.length;
      if (written > to.reopenAfterBytes) {
        written = -Infinity;
        outlet.reopen();
      }
    } catch (error) {
      await close();
      if (failedAt === undefined) warn(`nothing is being recorded to ${to.name}: ${messageOf(error)}`);
      failedAt = performance.now();
    }
  }
  await close();
}
