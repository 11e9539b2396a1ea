import { statSync } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { LogRequest } from '../../../actors/ports/runtime.ts';
import { LineSplitter } from '../shared/lines.ts';
import { isMissing } from '../shared/records.ts';

function unlessMissing(error: unknown): undefined {
  if (isMissing(error)) return undefined;
  throw error;
}

/** Reads `log.1` and then `log` as one stream, following the keeper when it moves the one to the other. */
class LogCursor {
  readonly lines = new LineSplitter();
  readonly #paths: readonly string[];
  #file: FileHandle | undefined;
  #next: FileHandle | undefined;

  constructor(folder: string) {
    this.#paths = [join(folder, 'log.1'), join(folder, 'log')];
  }

  /** The lines written since the last call. */
  async *catchUp(): AsyncGenerator<string> {
    for (;;) {
      // Opened first: a file with a successor is complete, and an open successor may be moved while we read.
      const path = await this.#successor();
      this.#next = path === undefined ? undefined : await open(path).catch(unlessMissing);
      while (this.#file) {
        const { buffer, bytesRead } = await this.#file.read(Buffer.allocUnsafe(65_536));
        if (bytesRead === 0) break;
        yield* this.lines.push(buffer.subarray(0, bytesRead));
      }
      if (!this.#next) return;
      await this.#file?.close();
      this.#file = this.#next;
    }
  }

  async #successor(): Promise<string | undefined> {
    const reading = (await this.#file?.stat())?.ino;
    const inodes = await Promise.all(
      this.#paths.map(async (path) => (await stat(path).catch(unlessMissing))?.ino),
    );
    const position = reading === undefined ? -1 : inodes.lastIndexOf(reading);
    return this.#paths.find((_, index) => index > position && inodes[index] !== undefined);
  }

  async close(): Promise<void> {
    await this.#next?.close();
    await this.#file?.close();
  }
}

/** `moreMayCome` waits a little, and answers whether the workload can still write. */
export async function* readLogs(
  folder: string,
  { tail, follow }: LogRequest,
  moreMayCome: () => Promise<boolean>,
): AsyncGenerator<string> {
  // Most short commands print nothing. `log` is looked at first, since it may become `log.1` meanwhile.
  const isEmpty = (name: string): boolean => !statSync(join(folder, name), { throwIfNoEntry: false })?.size;
  if (!follow && isEmpty('log') && isEmpty('log.1')) return;
  const cursor = new LogCursor(folder);
  async function* backlog(): AsyncGenerator<string> {
    yield* cursor.catchUp();
    if (!follow) yield* cursor.lines.end();
  }
  try {
    yield* tail === undefined ? backlog() : await lastOf(backlog(), tail);
    if (!follow) return;
    while (await moreMayCome()) yield* cursor.catchUp();
    yield* cursor.catchUp();
    yield* cursor.lines.end();
  } finally {
    await cursor.close();
  }
}

async function lastOf(lines: AsyncIterable<string>, count: number): Promise<string[]> {
  let kept: string[] = [];
  const last = (): string[] => kept.slice(Math.max(0, kept.length - count));
  for await (const line of lines) {
    if (kept.push(line) > 2 * count) kept = last();
  }
  return last();
}
