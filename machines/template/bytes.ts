/** A Go string, one character a byte: Go measures, indexes, slices and orders strings by their UTF-8. */
export type ByteString = string;

const CHUNK = 8192;
const ASCII = /^[^\u0080-\uffff]*$/;
const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

export function fromArray(array: Uint8Array): ByteString {
  let bytes = '';
  for (let at = 0; at < array.length; at += CHUNK) {
    bytes += Reflect.apply(String.fromCharCode, undefined, array.subarray(at, at + CHUNK));
  }
  return bytes;
}

export function toArray(bytes: ByteString): Uint8Array {
  const array = new Uint8Array(bytes.length);
  for (let at = 0; at < bytes.length; at++) array[at] = bytes.charCodeAt(at);
  return array;
}

export function encode(text: string): ByteString {
  return ASCII.test(text) ? text : fromArray(encoder.encode(text));
}

/** What is not UTF-8 becomes U+FFFD. */
export function decode(bytes: ByteString): string {
  return ASCII.test(bytes) ? bytes : decoder.decode(toArray(bytes));
}

/** One well-formed UTF-8 sequence, or else one byte. */
export const RUNE =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[^]/g;

/** The code point of one match of `RUNE`; nothing for a stray byte. */
export function codeOf(rune: ByteString): number | undefined {
  const first = rune.charCodeAt(0);
  if (rune.length === 1) return first < 0x80 ? first : undefined;
  let code = first & (0x7f >> rune.length);
  for (let at = 1; at < rune.length; at++) code = (code << 6) | (rune.charCodeAt(at) & 0x3f);
  return code;
}

/** Up to `most` runes from the start, without looking at the rest. */
export function firstRunes(bytes: ByteString, most: number): ByteString[] {
  return (bytes.slice(0, most * 4).match(RUNE) ?? []).slice(0, most);
}

export function isCodePoint(code: number): boolean {
  return code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

export function encodeRune(code: number): ByteString {
  return encode(String.fromCodePoint(isCodePoint(code) ? code : 0xfffd));
}

export function isPrintable(code: number): boolean {
  return isCodePoint(code) && /[\p{L}\p{M}\p{N}\p{P}\p{S} ]/u.test(String.fromCodePoint(code));
}

export function hex(code: number, digits: number): string {
  return code.toString(16).padStart(digits, '0');
}
