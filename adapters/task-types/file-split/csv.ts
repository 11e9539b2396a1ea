import { setImmediate as nextTurn } from 'node:timers/promises';
import { CsvError, parse } from 'csv-parse';
import { Refused } from '../../../machines/kit/errors.ts';
import { type Block, lineEndsIn } from './blocks.ts';

const LONGEST_RECORD_MIB = 16;
/** The parser runs on the agent's thread, and is slow on rows of uneven length. */
const SLICE_BYTES = 8192;
const MEND = 'quote the whole field and double the quotes in it, or leave "format: csv" out';
const PROBLEMS = new Map([
  ['CSV_QUOTE_NOT_CLOSED', 'opens a quote that is never closed'],
  ['CSV_INVALID_CLOSING_QUOTE', `has a quote that is not closed, or text after a closing one; ${MEND}`],
  ['INVALID_OPENING_QUOTE', `has a quote inside a field that does not start with one; ${MEND}`],
]);

/** Blocks of whole records. A blank line goes with the record after it. Errors call the file `subject`. */
export async function* recordBlocks(
  chunks: AsyncIterable<Uint8Array>,
  subject: string,
): AsyncGenerator<Block, void, void> {
  let unfinished: Uint8Array[] = [];
  let [given, read, line] = [0, 0, 1];
  let ends: number[] = [];
  const parser = parse({
    // Quotes stand only at the edges of fields, so records end in the same places whichever of these the file uses.
    delimiter: [',', ';', '\t', '|'],
    record_delimiter: ['\r\n', '\n', '\r'],
    encoding: 'latin1',
    relax_column_count: true,
    skip_empty_lines: true,
    on_record: (_, { bytes }) => void ends.push(bytes - given),
  }).on('error', () => {});

  function finished(): Block {
    const length = ends.at(-1) ?? 0;
    if (length === 0) return { bytes: new Uint8Array(), ends: [] };
    const all = Buffer.concat(unfinished);
    const block = { bytes: all.subarray(0, length), ends };
    unfinished = [all.subarray(length)];
    ends = [];
    given += length;
    line += lineEndsIn(block.bytes).length;
    return block;
  }

  function refusal(problem: string): Refused {
    const rest = Buffer.concat(unfinished);
    const start = rest.findIndex((byte) => byte !== 0x0a && byte !== 0x0d);
    const blanks = lineEndsIn(rest.subarray(0, Math.max(0, start))).length;
    return new Refused(`${subject} is not CSV: the record that starts at line ${line + blanks} ${problem}`);
  }

  async function feed(send: (done: (error?: Error | null) => void) => void): Promise<Block> {
    const error = await new Promise<Error | null | undefined>(send);
    const block = finished();
    if (error) throw error instanceof CsvError ? refusal(PROBLEMS.get(error.code) ?? error.code) : error;
    if (read - given > LONGEST_RECORD_MIB * 2 ** 20)
      throw refusal(`is longer than ${LONGEST_RECORD_MIB} MiB; a quote may not be closed`);
    return block;
  }

  try {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
        if (at > 0) await nextTurn();
        const slice = Buffer.from(chunk.subarray(at, at + SLICE_BYTES));
        unfinished.push(slice);
        read += slice.length;
        yield await feed((done) => parser.write(slice, done));
      }
    }
    yield await feed((done) => parser.end(done));
  } finally {
    parser.destroy();
  }
}
