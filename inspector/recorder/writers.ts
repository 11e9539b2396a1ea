import { type FileHandle, mkdir, open, rm } from 'node:fs/promises';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { Turns } from '../../machines/kit/turns.ts';
import type { Redactor } from '../redaction.ts';
import type { InspectorSettings } from '../settings.ts';
import type { Chunk, Outlet } from './outlet.ts';
import { checkRecording, newest, segmentPath, segmentsIn } from './recordings.ts';
import { scrubFile } from './scrubbing.ts';

const RETRY_MS = 10_000;
const MOST_SEGMENTS = 64;

/** Where a recording goes. */
export interface Destination {
  readonly name: string;
  /** After this many bytes of changes it wants a whole frame. */
  readonly reopenAfterBytes: number;
  /** The file for what follows a whole frame. */
  next(): Promise<string>;
  files(): Promise<string[]>;
}

/** The flight recorder's files: a new one for each whole frame, and the oldest removed. */
export function rotatingFiles(folder: string, { segmentBytes, keptBytes }: InspectorSettings): Destination {
  return {
    name: folder,
    reopenAfterBytes: segmentBytes,
    files: async () => (await segmentsIn(folder)).map(({ path }) => path),
    async next() {
      // Not recursive: a state folder that was removed must stay so.
      await mkdir(folder, { mode: 0o700 }).catch(() => {});
      const segments = await segmentsIn(folder);
      const kept = newest(segments, keptBytes - segmentBytes).slice(1 - MOST_SEGMENTS);
      for (const segment of segments) if (!kept.includes(segment)) await rm(segment.path, { force: true });
      return segmentPath(folder, (segments.at(-1)?.number ?? 0) + 1);
    },
  };
}

/** One file that keeps everything. A recording that it holds already is continued; any other content is refused. */
export async function growingFile(path: string): Promise<Destination> {
  async function next(): Promise<string> {
    const file = await open(path, 'a', 0o600);
    try {
      if ((await file.stat()).size > 0) {
        await checkRecording(path);
        await file.appendFile('\n');
      }
      return path;
    } finally {
      await file.close();
    }
  }
  try {
    await next();
  } catch (cause) {
    throw new Refused(`cannot record to ${path}: ${messageOf(cause)}`);
  }
  return { name: path, reopenAfterBytes: Infinity, next, files: () => Promise.resolve([path]) };
}

/** Writes until the outlet closes. While the disk refuses, frames are dropped; `warn` hears of each spell once. */
export class RecordingWriter {
  readonly done: Promise<void>;
  readonly #outlet: Outlet;
  readonly #to: Destination;
  readonly #warn: (message: string) => void;
  readonly #turns = new Turns();
  #path: string | undefined;
  #file: FileHandle | undefined;
  #written = 0;
  #failedAt: number | undefined;
  #isScrubDue = false;

  constructor(outlet: Outlet, to: Destination, warn: (message: string) => void) {
    this.#outlet = outlet;
    this.#to = to;
    this.#warn = warn;
    this.done = this.#run();
  }

  /** Resolves when the files hold all that has been offered. */
  drained(): Promise<void> {
    return this.#outlet.drained();
  }

  /** Takes secrets out of what was written before they were known. Calls that come together share one pass. */
  async scrub(redactor: Redactor): Promise<void> {
    await this.drained();
    this.#isScrubDue = true;
    await this.#turns.next(async () => {
      if (!this.#isScrubDue) return;
      this.#isScrubDue = false;
      await this.#close();
      for (const path of await this.#to.files())
        await scrubFile(path, redactor).catch((error: unknown) =>
          this.#warn(`${path} may still hold a secret, so remove it: ${messageOf(error)}`),
        );
    });
  }

  async #run(): Promise<void> {
    for await (const chunk of this.#outlet.chunks())
      await this.#turns.next(() => this.#write(chunk).catch((error: unknown) => this.#fail(error)));
    await this.#turns.next(() => this.#close());
  }

  async #write({ text, opens }: Chunk): Promise<void> {
    if (opens) {
      await this.#close();
      this.#path = await this.#to.next();
      this.#written = -text.length;
    }
    if (this.#path === undefined) {
      if (performance.now() - (this.#failedAt ?? 0) < RETRY_MS) return;
      this.#failedAt = performance.now();
      return this.#outlet.reopen();
    }
    this.#file ??= await open(this.#path, 'a', 0o600);
    await this.#file.appendFile(text);
    this.#failedAt = undefined;
    this.#written += text.length;
    if (this.#written > this.#to.reopenAfterBytes) {
      this.#written = -Infinity;
      this.#outlet.reopen();
    }
  }

  async #fail(error: unknown): Promise<void> {
    await this.#close();
    this.#path = undefined;
    if (this.#failedAt === undefined)
      this.#warn(`nothing is being recorded to ${this.#to.name}: ${messageOf(error)}`);
    this.#failedAt = performance.now();
  }

  async #close(): Promise<void> {
    await this.#file?.close().catch(() => {});
    this.#file = undefined;
  }
}
