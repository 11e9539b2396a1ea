import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { Refused } from '../../../machines/kit/errors.ts';

/** The lines of one paste come closer together than this. */
const PASTE_MS = 150;

/** Reads from the terminal without showing what is typed, until Ctrl-D or, with `endsAtEnter`, a last Enter. */
export async function readHidden(prompt: string, endsAtEnter: boolean): Promise<Buffer> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const reader = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  // Only now is the echo off.
  process.stderr.write(prompt);
  let typed = '';
  let isInterrupted = false;
  let ending: NodeJS.Timeout | undefined;
  reader.on('line', (line) => {
    typed += `${line}\n`;
    clearTimeout(ending);
    if (endsAtEnter) ending = setTimeout(() => reader.close(), PASTE_MS);
  });
  reader.on('SIGINT', () => {
    isInterrupted = true;
    reader.close();
  });
  await once(reader, 'close');
  process.stderr.write('\n');
  if (isInterrupted) throw new Refused('interrupted');
  return Buffer.from(typed === '\n' ? reader.line : typed + reader.line);
}
