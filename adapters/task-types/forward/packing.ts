/** Deals a snapshot's values into requests. */
import { bytesOf } from '../../../actors/ports/files.ts';
import { MOST_PARCEL_VALUES, type ParcelAnswer, type ParcelValue } from '../../../actors/ports/forward.ts';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Corrupt, messageOf } from '../../../machines/kit/errors.ts';
import { checkedTraits, stated } from '../../../machines/pipelines/values/traits.ts';
import { isStored, parseUri } from '../../../machines/pipelines/values/uri.ts';

export type Outbound = WholeStepRun['inputs'][string][number];

/** For the fields that are not a value's own. */
const FRAMING_BYTES = 32;
const ANNOUNCED_PIECES = 4;

/** The receiver checks too, but a request with too long a name would never get that far. */
function described(value: Outbound): Omit<ParcelValue, 'bytes'> {
  try {
    checkedTraits(value);
  } catch (error) {
    throw new Corrupt(messageOf(error));
  }
  return { uri: value.uri, size: value.size, ...stated(value) };
}

/** What it adds to a request. The length of a folder's archive is not known beforehand. */
function weightOf(value: Outbound): number {
  const parsed = parseUri(value.uri);
  if (parsed.scheme === 'koalja-file' && parsed.isDir) return Infinity;
  const payload = isStored(value.uri) ? value.size : 0;
  return Buffer.byteLength(JSON.stringify(described(value))) + FRAMING_BYTES + payload;
}

/** The first of these values, as many as fit. */
async function wholeValues(values: readonly Outbound[], budget: number): Promise<ParcelValue[]> {
  const packed: ParcelValue[] = [];
  let left = budget;
  for (const value of values) {
    try {
      left -= weightOf(value);
      if (left < 0 && (packed.length > 0 || isStored(value.uri))) break;
      packed.push({ ...described(value), bytes: await bytesOf(isStored(value.uri) ? value.read() : []) });
    } catch (error) {
      // Those before a damaged one still go.
      if (error instanceof Corrupt && packed.length > 0) break;
      throw error;
    }
  }
  return packed;
}

/** What comes before `from` is read too, since that checks the payload, and makes a folder's archive. */
async function* piecesOf(value: Outbound, from: number, budget: () => number): AsyncGenerator<ParcelValue> {
  // An empty piece finds out whether there is room, so that waiting for that costs the link little.
  if (value.size > ANNOUNCED_PIECES * budget())
    yield { ...described(value), bytes: new Uint8Array(), offset: from, more: true };
  let offset = 0;
  let waiting: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of value.read()) {
    const skipped = Math.min(chunk.length, Math.max(0, from - offset));
    offset += skipped;
    if (skipped < chunk.length) waiting.push(chunk.subarray(skipped));
    length += chunk.length - skipped;
    for (let size = budget(); length > size; size = budget()) {
      const [only] = waiting;
      const all = only && waiting.length === 1 ? only : Buffer.concat(waiting);
      yield { ...described(value), bytes: all.subarray(0, size), offset, more: true };
      waiting = [all.subarray(size)];
      offset += size;
      length -= size;
    }
  }
  yield { ...described(value), bytes: Buffer.concat(waiting), offset };
}

/** What a receiver that stands here needs next: one request of whole values, or the rest of a large one. */
export async function* loadsFrom(
  values: readonly Outbound[],
  { have, offset }: ParcelAnswer,
  budget: () => number,
): AsyncGenerator<ParcelValue[]> {
  const next = values.slice(have, have + MOST_PARCEL_VALUES);
  const [first] = next;
  const isBegun = offset > 0 && first !== undefined && isStored(first.uri);
  const whole = isBegun ? [] : await wholeValues(next, budget());
  if (whole.length > 0) yield whole;
  else if (first) for await (const piece of piecesOf(first, offset, budget)) yield [piece];
}
