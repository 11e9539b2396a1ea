/** Reads a payload as text. Bytes without a byte-order mark stay as they are, so Latin-1 passes through too. */
import { Refused } from './errors.ts';

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

const HEAD_BYTES = 4096;
const LF = 0x0a;
const UTF8 = new TextDecoder('utf-8', { fatal: true });
const RESAVE = 'save it as UTF-8';

/** The same text without its byte-order mark, and in UTF-8 if it was in UTF-16. Errors call it `subject`. */
export async function* plainText(chunks: Chunks, subject: string): AsyncGenerator<Uint8Array, void, void> {
  let convert: Converter | undefined;
  for await (const chunk of withWholeHead(chunks)) {
    if (convert === undefined) {
      convert = converterFor(chunk, subject);
      checkNotBinary(chunk, subject);
    }
    yield convert(chunk);
  }
  if (convert) yield convert();
}

/** The same at once, as a string. Throws a `TypeError` where it is not UTF-8. */
export function decodedText(bytes: Uint8Array, subject: string): string {
  const text = wholePlainText(bytes, subject);
  checkNotBinary(bytes, subject);
  return UTF8.decode(text);
}

function checkNotBinary(head: Uint8Array, subject: string): void {
  if (isUnmarkedWide(head))
    throw new Refused(`${subject} is binary, or UTF-16 or UTF-32 without a byte-order mark; ${RESAVE}`);
}

/** The same for a payload that is in memory, and may be binary. */
export function wholePlainText(bytes: Uint8Array, subject: string): Uint8Array {
  const convert = converterFor(bytes, subject);
  return joined(convert(bytes), convert());
}

/** The first chunk is long enough to tell the encoding by. */
async function* withWholeHead(chunks: Chunks): AsyncGenerator<Uint8Array, void, void> {
  let head: Uint8Array | undefined = new Uint8Array();
  for await (const chunk of chunks) {
    head &&= joined(head, chunk);
    if (head && head.length < HEAD_BYTES) continue;
    yield head ?? chunk;
    head = undefined;
  }
  if (head) yield head;
}

/** In UTF-16 and UTF-32, an ASCII character or a line's end has a zero byte beside it. */
function isUnmarkedWide(head: Uint8Array): boolean {
  if (utf16Of(head) !== undefined) return false;
  const [end, zero] = [head.indexOf(LF), head.indexOf(0)];
  return (
    (zero >= 0 && zero < 4) || (end > 0 && end < HEAD_BYTES && (head[end - 1] === 0 || head[end + 1] === 0))
  );
}

function utf16Of(head: Uint8Array): string | undefined {
  if (startsWith(head, 0xff, 0xfe)) return 'utf-16le';
  return startsWith(head, 0xfe, 0xff) ? 'utf-16be' : undefined;
}

function startsWith(head: Uint8Array, ...mark: number[]): boolean {
  return mark.every((byte, at) => head[at] === byte);
}

/** Takes each chunk in turn, and then none. */
type Converter = (chunk?: Uint8Array) => Uint8Array;

function converterFor(head: Uint8Array, subject: string): Converter {
  if (startsWith(head, 0xff, 0xfe, 0, 0) || startsWith(head, 0, 0, 0xfe, 0xff))
    throw new Refused(`${subject} is UTF-32; ${RESAVE}`);
  const utf16 = utf16Of(head);
  if (utf16 !== undefined) return fromUtf16(utf16, subject);
  let markBytes = startsWith(head, 0xef, 0xbb, 0xbf) ? 3 : 0;
  return (chunk = new Uint8Array()) => {
    const text = markBytes > 0 ? chunk.subarray(markBytes) : chunk;
    markBytes = 0;
    return text;
  };
}

function fromUtf16(encoding: string, subject: string): Converter {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const encoder = new TextEncoder();
  return (chunk) => {
    try {
      return encoder.encode(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw new Refused(`${subject} is not valid UTF-16, although its byte-order mark says so`);
    }
  };
}

function joined(first: Uint8Array, second: Uint8Array): Uint8Array {
  if (second.length === 0) return first;
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}
