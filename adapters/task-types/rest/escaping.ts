/** Keeps a name or a key what it is, text, wherever a request's templates print it. */
import { Refused } from '../../../machines/kit/errors.ts';
import { type ByteString, decode, hex } from '../../../machines/template/bytes.ts';
import { escapeHtml } from '../../../machines/template/escapes.ts';
import type { Piece } from '../../../machines/template/tracing.ts';

/** These stand around text from outside. No byte has their codes. */
const MARK = '\u0100';
const END = '\u0101';
const JSON_SCALAR = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false|null)$/;

/** What a template escaped by itself is not escaped twice. */
function unescaped({ text, escaped }: Piece, by: string): ByteString {
  return escaped?.by === by ? escaped.from : text;
}

function percentEncoded(piece: Piece): string {
  return unescaped(piece, 'urlquery').replace(
    /[^\w.~-]/g,
    (byte) => `%${hex(byte.charCodeAt(0), 2).toUpperCase()}`,
  );
}

function joined(pieces: readonly Piece[], escapeOutside: (piece: Piece) => ByteString): ByteString {
  return pieces.map((piece) => (piece.origin === 'outside' ? escapeOutside(piece) : piece.text)).join('');
}

export function urlOf(pieces: readonly Piece[]): string {
  const marked = joined(pieces, (piece) => MARK + percentEncoded(piece) + END).trim();
  const plain = (text: string): string => text.replaceAll(MARK, '').replaceAll(END, '');
  const [, authority = '', path = ''] = /^[^:]*:[/\\]*([^/\\?#]*)([^?#]*)/.exec(marked) ?? [];
  // Even when encoded, such a part is taken for a step along the path.
  const step = path
    .split(/[/\\]/)
    .find((part) => part.includes(MARK) && /^(\.|%2e){0,2}$/i.test(plain(part)));
  if (step !== undefined) {
    throw new Refused(
      `a name or key gives "${plain(step)}" as a part of the path in the option "url", which would lead to another address`,
    );
  }
  if (/.\u0100[^\u0101]*\./.test(authority.slice(authority.lastIndexOf('@') + 1)))
    throw new Refused(
      'a name or key with a "." follows a part of the host in the option "url", which would lead to another host',
    );
  return decode(plain(marked));
}

/** Only a line break that the author wrote starts a header, and nothing from outside names one. */
export function headerLinesOf(pieces: readonly Piece[]): ByteString[] {
  const lines = [''];
  for (const { text, origin } of pieces) {
    const [first = '', ...more] = origin === 'written' ? text.split('\n') : [text];
    const line = lines.pop() ?? '';
    if (origin === 'outside' && !line.includes(':')) {
      throw new Refused(
        `in line ${lines.length + 1} of the option "headers", a name or key may stand only after "Name: "`,
      );
    }
    lines.push(line + first);
    for (const each of more) lines.push(each);
  }
  return lines;
}

export function bodyOf(pieces: readonly Piece[], contentType: string): ByteString {
  if (/x-www-form-urlencoded/i.test(contentType)) return joined(pieces, percentEncoded);
  if (/[/+]xml\s*(;|$)/i.test(contentType))
    return joined(pieces, (piece) => escapeHtml(unescaped(piece, 'html')));
  const known = joined(pieces, () => '');
  const isJson = /json/i.test(contentType) || /^[\s[]*[[{]\s*"/.test(known);
  return isJson ? jsonOf(pieces) : joined(pieces, ({ text }) => text);
}

function jsonOf(pieces: readonly Piece[]): ByteString {
  let [isInString, isEscaping] = [false, false];
  const last = pieces.findLastIndex(({ origin }) => origin === 'outside' || origin === 'secret');
  const texts = pieces.map((piece, index) => {
    const { text, origin } = piece;
    if (isInString && !isEscaping && (origin === 'outside' || origin === 'secret'))
      return JSON.stringify(unescaped(piece, 'js')).slice(1, -1);
    if (origin === 'outside' && (isInString || !(JSON_SCALAR.test(text) || isJsonString(text)))) {
      throw new Refused(
        'a name or key in the JSON of the option "body" is not a number, so it must stand inside a string, as in "{{.name}}"',
      );
    }
    for (let at = 0; index < last && at < text.length; at++) {
      if (text[at] === '"' && !isEscaping) isInString = !isInString;
      isEscaping = isInString && !isEscaping && text[at] === '\\';
    }
    return text;
  });
  return texts.join('');
}

function isJsonString(text: ByteString): boolean {
  try {
    return typeof JSON.parse(text) === 'string';
  } catch {
    return false;
  }
}
