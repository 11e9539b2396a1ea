import { printable } from '../../shared/terminal.ts';
import { CLEAR_LINE, isTerminal } from './output.ts';

const EVERY_MS = 500;

/** Keeps one line of a terminal up to date while `work` lasts. Elsewhere, and for short work, it shows nothing. */
export async function withProgress<T>(line: () => string | Promise<string>, work: Promise<T>): Promise<T> {
  const { stderr } = process;
  if (!isTerminal()) return work;
  let isOver = false;
  let isShown = false;
  const show = async (): Promise<void> => {
    const text = await line();
    if (isOver) return;
    isShown = true;
    // A line that wraps could not be written over.
    stderr.write(`\r${printable(text).slice(0, (stderr.columns || 80) - 1)}\x1b[K`);
  };
  const timer = setInterval(() => void show().catch(() => {}), EVERY_MS);
  try {
    return await work;
  } finally {
    isOver = true;
    clearInterval(timer);
    if (isShown) stderr.write(CLEAR_LINE);
  }
}

export function sizeText(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** The same bytes, and a line that says how many of them have been taken. */
export function metered(
  source: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  name: string,
  size?: number,
): { bytes: AsyncIterable<Uint8Array>; line: () => string } {
  let sent = 0;
  let isAllSent = false;
  async function* counted(): AsyncIterable<Uint8Array> {
    for await (const chunk of source) {
      sent += chunk.length;
      yield chunk;
    }
    isAllSent = true;
  }
  function line(): string {
    const share = size ? ` of ${sizeText(size)} (${Math.min(100, Math.floor((100 * sent) / size))}%)` : '';
    return `${sizeText(sent)}${share} sent${isAllSent ? ', waiting to be stored' : ''}: ${name}`;
  }
  return { bytes: counted(), line };
}
