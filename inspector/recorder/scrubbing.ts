/** Takes secrets out of a recording that was made before they were known. */
import { createReadStream } from 'node:fs';
import { realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import type { Frame } from '../format.ts';
import type { Redactor } from '../redaction.ts';
import { cleanFrame } from './cleaning.ts';

type Parts = AsyncIterable<string | Uint8Array>;

/** The same text, cut only at the ends of lines. */
async function* wholeLines(parts: Parts): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const part of parts) {
    const text = typeof part === 'string' ? decoder.decode() + part : decoder.decode(part, { stream: true });
    const end = text.lastIndexOf('\n') + 1;
    if (end > 0) yield rest + text.slice(0, end);
    rest = end > 0 ? text.slice(end) : rest + text;
  }
  if (rest) yield rest;
}

function scrubbedLine(line: string, redactor: Redactor): string {
  if (!redactor.mayBeIn(line)) return line;
  try {
    return JSON.stringify(cleanFrame(redactor, JSON.parse(line) as Frame));
  } catch {
    // A crash has torn it, so no reader could use it.
    return '';
  }
}

export async function* scrubbed(recording: Parts, redactor: Redactor): AsyncGenerator<string> {
  for await (const text of wholeLines(recording)) {
    const lines = redactor.mayBeIn(text) ? text.split('\n') : undefined;
    yield lines?.map((line) => scrubbedLine(line, redactor)).join('\n') ?? text;
  }
}

async function holdsSecret(path: string, redactor: Redactor): Promise<boolean> {
  for await (const text of wholeLines(createReadStream(path))) if (redactor.mayBeIn(text)) return true;
  return false;
}

/** Nothing else may write to the file meanwhile. */
export async function scrubFile(given: string, redactor: Redactor): Promise<void> {
  const path = await realpath(given);
  if (!(await stat(path)).isFile() || !(await holdsSecret(path, redactor))) return;
  const draft = `${path}.unfinished`;
  try {
    await writeFile(draft, scrubbed(createReadStream(path), redactor), { mode: 0o600, flush: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
