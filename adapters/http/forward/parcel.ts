/** Reads a request's body: a line of JSON, and then the bytes that it announces. */
import { z } from 'zod';
import { FORWARD_VERSION, MOST_PARCEL_VALUES, type Parcel } from '../../../actors/ports/forward.ts';
import { Refused } from '../../../machines/kit/errors.ts';

const count = z.int().min(0);
const text = z.string();

/** Only the shape. What a value may say is decided later, so that a bad one fails alone. */
const head = z.object({
  version: z.literal(FORWARD_VERSION, `must be ${FORWARD_VERSION}; upgrade the older of the two agents`),
  sender: text.regex(/^[0-9a-z]{1,64}$/),
  snapshot: count,
  fingerprint: text.regex(/^[0-9a-f]{32}$/),
  total: count.min(1),
  first: count,
  values: z
    .array(
      z.object({
        uri: text,
        size: count,
        name: text.optional(),
        keys: z.record(text, text).optional(),
        time: text.optional(),
        window: z.object({ start: text, end: text }).optional(),
        length: count,
        offset: count.optional(),
        more: z.boolean().optional(),
      }),
    )
    .max(MOST_PARCEL_VALUES),
});

function headOf(line: Buffer): z.infer<typeof head> {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(line));
  } catch {
    throw new Refused('the body must start with one line of JSON, in UTF-8');
  }
  const { data, error } = head.safeParse(json);
  if (data) return data;
  const [issue] = error.issues;
  throw new Refused(`${issue?.path.join('.').slice(0, 200) || 'the first line'}: ${issue?.message}`);
}

/** Of a body that was cut short, what has come still counts: its last value is then a piece. */
export function parcelOf(body: Buffer, isWhole: boolean): Parcel {
  const lineEnd = body.indexOf('\n');
  const { values: announced, ...parcel } = headOf(body.subarray(0, Math.max(0, lineEnd)));
  if (parcel.first + announced.length > parcel.total)
    throw new Refused('values: there are more than "total"');
  let end = lineEnd + 1;
  const values = announced.map(({ length, ...value }) => {
    const bytes = body.subarray(end, (end += length));
    return { ...value, bytes, ...(bytes.length < length && { more: true }) };
  });
  if (isWhole && end !== body.length)
    throw new Refused(`the lengths of the values make a body of ${end} bytes, but it has ${body.length}`);
  return { ...parcel, values };
}
