import { type ByteString, codeOf, hex, isPrintable, RUNE } from './bytes.ts';

const HTML = new Map([
  ['"', '&#34;'],
  ["'", '&#39;'],
  ['&', '&amp;'],
  ['<', '&lt;'],
  ['>', '&gt;'],
  ['\0', '\xef\xbf\xbd'],
]);
const CONTROLS = '\x07\b\f\n\r\t\v';

export function escapeHtml(text: ByteString): ByteString {
  return text.replace(/["'&<>\0]/g, (byte) => HTML.get(byte) ?? byte);
}

export function escapeJs(text: ByteString): ByteString {
  return text.replace(RUNE, (rune) => {
    const code = codeOf(rune);
    if (code === undefined) return rune;
    if ('\\\'"'.includes(rune)) return `\\${rune}`;
    const isPlain = code < 0x80 ? code >= 0x20 && !'<>&='.includes(rune) : isPrintable(code);
    return isPlain ? rune : `\\u${hex(code, 4).toUpperCase()}`;
  });
}

export function escapeQuery(text: ByteString): ByteString {
  return text.replace(/[^\w.~-]/g, (byte) =>
    byte === ' ' ? '+' : `%${hex(byte.charCodeAt(0), 2).toUpperCase()}`,
  );
}

/** The text as a Go literal between `mark`s. */
export function quote(text: ByteString, mark: '"' | "'", asciiOnly: boolean): ByteString {
  const body = text.replace(RUNE, (rune) => {
    const code = codeOf(rune);
    if (code === undefined) return `\\x${hex(rune.charCodeAt(0), 2)}`;
    if (rune === mark || rune === '\\') return `\\${rune}`;
    if (isPrintable(code) && (code < 0x80 || !asciiOnly)) return rune;
    if (CONTROLS.includes(rune)) return `\\${'abfnrtv'.charAt(CONTROLS.indexOf(rune))}`;
    if (code < 0x80) return `\\x${hex(code, 2)}`;
    return code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
  });
  return mark + body + mark;
}

export function canBackquote(text: ByteString): boolean {
  for (const [rune] of text.matchAll(RUNE)) {
    const code = codeOf(rune) ?? 0;
    if ((code < 0x20 && rune !== '\t') || rune === '`' || code === 0x7f || code === 0xfeff) return false;
  }
  return true;
}
