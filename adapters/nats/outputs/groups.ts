/**
 * The messages of an output's stream. A lone value is its JSON. A group is a list of rows, each with only the fields
 * that differ from the value before, so what the results of one run share is stored once.
 */
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Span } from '../../../machines/pipelines/values/extent.ts';
import type { Origin, Value } from '../../../machines/pipelines/values/value.ts';
import type { Headers } from '../client/connection.ts';
import { damaged } from '../streams/documents.ts';
import type { Stored } from '../streams/stored.ts';

const MOST_VALUES = 1024;
const MOST_BYTES = 256 * 1024;
const STEP_ROWS = 32;

/** The highest origin of each kind up to some message. Every message carries them. */
export type Marks = readonly [inbox: number, snapshot: number, index: number];

export const NO_MARKS: Marks = [-1, -1, -1];

/** What a message says without its body: the positions of its values, and the marks after them. */
export interface Head extends Span {
  readonly sequence: number;
  readonly marks: Marks;
}

/** A field that is `null` is one that the value lacks. */
type Row = Readonly<Record<string, unknown>>;

export interface StoredGroup {
  readonly head: Head;
  readonly rows: readonly Row[];
}

export function isPast(origin: Origin, [inbox, snapshot, index]: Marks): boolean {
  if (origin.kind === 'inbox') return origin.position > inbox;
  return origin.snapshot > snapshot || (origin.snapshot === snapshot && origin.index > index);
}

export function raised([inbox, snapshot, index]: Marks, origin: Origin): Marks {
  return origin.kind === 'inbox'
    ? [origin.position, snapshot, index]
    : [inbox, origin.snapshot, origin.index];
}

/** How far positions have run ahead of sequences by the end of a message. It never falls along a log. */
export function leadOf({ last, sequence }: Head): number {
  return last - sequence;
}

export function headersOf({ first, last, marks }: Head): Headers {
  return { 'Troupe-Marks': marks.join(' '), 'Troupe-Positions': `${first} ${last}` };
}

/** Nothing for a message that no agent wrote. In format 1 a value's position is its sequence. */
export function headIn({ sequence, headers }: Stored): Head | undefined {
  const marks = /^(-?\d+) (-?\d+) (-?\d+)$/.exec(headers.get('troupe-marks') ?? '');
  const span = /^(\d+) (\d+)$/.exec(headers.get('troupe-positions') ?? `${sequence} ${sequence}`);
  if (!marks || !span) return undefined;
  return {
    sequence,
    first: Number(span[1]),
    last: Number(span[2]),
    marks: [Number(marks[1]), Number(marks[2]), Number(marks[3])],
  };
}

export function groupIn(message: Stored): StoredGroup {
  const head = headIn(message);
  if (head === undefined) throw damaged(message, 'no agent wrote it');
  try {
    const { body } = message;
    if (head.first === head.last) return { head, rows: [JSON.parse(body.toString()) as Row] };
    return {
      head,
      rows: JSON.parse(inflateRawSync(body, { maxOutputLength: MOST_BYTES }).toString()) as Row[],
    };
  } catch {
    throw damaged(message, 'it is not JSON');
  }
}

export function valuesIn({ rows }: StoredGroup): Value[] {
  let before: Record<string, unknown> = {};
  return rows.map((row) => {
    before = { ...before, ...row };
    for (const field in row) if (row[field] === null) delete before[field];
    return before as unknown as Value;
  });
}

function rowOf(value: Row, before: Row): Row {
  const row: Record<string, unknown> = {};
  for (const field in value) if (value[field] !== before[field]) row[field] = value[field] ?? null;
  for (const field in before) if (!(field in value)) row[field] = null;
  return row;
}

/** As many of these values, from the first on, as one message holds, as the JSON of their rows. */
export function leadingRows(values: readonly Value[], room: number): { count: number; json: string } {
  const taken = values.slice(0, MOST_VALUES) as unknown as Row[];
  // Bytes that do not compress grow a little.
  const most = Math.min(MOST_BYTES, room * 0.99);
  let [count, bytes] = [0, 1];
  // Several at a time are quicker to write, and the first that do not fit are then tried one by one.
  const pieces: string[] = [];
  for (let step = STEP_ROWS; count < taken.length; ) {
    const from = count;
    const more = taken
      .slice(from, from + step)
      .map((value, index) => rowOf(value, taken[from + index - 1] ?? {}));
    const piece = JSON.stringify(more).slice(1, -1);
    const size = Buffer.byteLength(piece) + 1;
    if (bytes + size <= most) {
      count += more.length;
      pieces.push(piece);
      bytes += size;
    } else if (step > 1) step = 1;
    else break;
  }
  return { count, json: `[${pieces.join()}]` };
}

export function bodyOf(rows: string): Buffer {
  return deflateRawSync(rows, { level: 1 });
}
