import { once } from 'node:events';
import { printable } from '../../shared/terminal.ts';

export const CLEAR_LINE = '\r\x1b[K';

/** Whether stderr takes escape sequences. */
export const isTerminal = (): boolean => process.stderr.isTTY && process.env.TERM !== 'dumb';

const gone = new AbortController();

/** Aborts when nobody reads stdout any more. A command that only shows things then ends; any other goes on. */
export const readerGone: AbortSignal = gone.signal;

export function watchOutput(): void {
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !readerGone.aborted) {
      note(`error: cannot write the output: ${error.message}`);
      process.exitCode = 1;
    }
    gone.abort();
  });
}

export async function write(chunk: string | Uint8Array): Promise<void> {
  if (readerGone.aborted || process.stdout.write(chunk)) return;
  await once(process.stdout, 'drain', { signal: readerGone }).catch(() => {});
}

/** Resolves once all that was printed has left this process, however slow its reader. */
export function outputTaken(): Promise<unknown> {
  return new Promise((resolve) => process.stdout.write('', resolve));
}

const harmless = (text: string): string => text.split('\n').map(printable).join('\n');

/** A result, on stdout. */
export function print(text = ''): Promise<void> {
  return write(`${harmless(text)}\n`);
}

/** Progress or trouble, on stderr. */
export function note(text: string): void {
  // A line of progress may be showing.
  process.stderr.write(`${isTerminal() ? CLEAR_LINE : ''}${harmless(text)}\n`);
}

export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value));
}

/** Byte for byte, except on a terminal, which must not obey what a payload holds. */
export async function printPayload(chunks: AsyncIterable<Uint8Array>): Promise<void> {
  const decoder = new TextDecoder();
  for await (const chunk of chunks)
    await write(process.stdout.isTTY ? harmless(decoder.decode(chunk, { stream: true })) : chunk);
}

export type Columns<T> = Readonly<Record<string, (item: T) => string | number | undefined>>;

/** Lays rows out in batches. Columns only ever widen, so a list of any length needs little memory. */
function layout<T>(columns: Columns<T>): (items: readonly T[]) => string {
  const widths = Object.keys(columns).map(() => 0);
  let heading = [Object.keys(columns)];
  return (items) => {
    const cells = items.map((item) =>
      Object.values(columns).map((cell) => printable(String(cell(item) ?? ''))),
    );
    const rows = [...heading, ...cells];
    heading = [];
    for (const row of rows)
      row.forEach((cell, index) => void (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
    return rows
      .map((row) =>
        row
          .map((cell, index) => cell.padEnd(widths[index] ?? 0))
          .join('  ')
          .trimEnd(),
      )
      .join('\n');
  };
}

export function table<T>(items: readonly T[], columns: Columns<T>): string {
  return layout(columns)(items);
}

const BATCH_ROWS = 500;

/** A table, or one JSON object a line. A followed list shows each row as it comes. */
export async function printList<T>(
  items: AsyncIterable<T> | Iterable<T>,
  columns: Columns<T>,
  { json, follow }: { readonly json?: boolean; readonly follow?: boolean },
): Promise<void> {
  if (json) {
    for await (const item of items) await printJson(item);
    return;
  }
  const lay = layout(columns);
  const batch: T[] = [];
  for await (const item of items)
    if (batch.push(item) >= (follow ? 1 : BATCH_ROWS)) await print(lay(batch.splice(0)));
  const rest = lay(batch);
  if (rest) await print(rest);
}

/** As `K=V K=V`. Text that could pass for another key, or for none, is quoted. */
export function keysView(keys: Readonly<Record<string, string>> = {}): string {
  return Object.entries(keys)
    .map(([key, text]) => `${key}=${/^[\p{L}\p{N}_@%+:,./-]+$/u.test(text) ? text : JSON.stringify(text)}`)
    .join(' ');
}
