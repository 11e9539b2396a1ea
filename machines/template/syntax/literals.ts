import { type ByteString, encode, encodeRune, isCodePoint } from '../bytes.ts';
import { TemplateFault } from '../errors.ts';
import { Complex } from '../values.ts';

const ESCAPES = 'abfnrtv\\';
const ESCAPED = '\x07\b\f\n\r\t\v\\';
const CHARACTER = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|[^])|[^]/gu;

/** The code of one match of `CHARACTER`, and whether it stands for a byte rather than a code point. */
function unescape(text: string, quote: string): { code: number; isByte: boolean } {
  if (!text.startsWith('\\')) return { code: text.codePointAt(0) ?? 0, isByte: false };
  const letter = text.charAt(1);
  if (text.length > 3) {
    const isOctal = /\d/.test(letter);
    const code = isOctal ? Number.parseInt(text.slice(1), 8) : Number.parseInt(text.slice(2), 16);
    if (isCodePoint(code)) return { code, isByte: isOctal || letter === 'x' };
  } else if (letter === quote || ESCAPES.includes(letter)) {
    return { code: (ESCAPED[ESCAPES.indexOf(letter)] ?? quote).charCodeAt(0), isByte: true };
  }
  throw new TemplateFault(`${text} is not an escape that Go knows`);
}

export function parseString(literal: string): ByteString {
  const body = literal.slice(1, -1);
  if (literal.startsWith('`')) return encode(body.replaceAll('\r', ''));
  return body.replace(CHARACTER, (text) => {
    const { code, isByte } = unescape(text, '"');
    return isByte ? String.fromCharCode(code) : encodeRune(code);
  });
}

export function parseCharacter(literal: string): bigint {
  const [first, second] = literal.slice(1, -1).match(CHARACTER) ?? [];
  if (first === undefined || second !== undefined) {
    throw new TemplateFault(`${literal} is not one character; strings take double quotes`);
  }
  return BigInt(unescape(first, "'").code);
}

const INTEGER = /^[+-]?(?:0x(?:_?[\da-f])+|0o?(?:_?[0-7])+|0b(?:_?[01])+|0|[1-9](?:_?\d)*)$/i;
const DIGITS = String.raw`\d(?:_?\d)*`;
const HEX_DIGITS = String.raw`[\da-f](?:_?[\da-f])*`;
const DECIMAL = new RegExp(
  String.raw`^[+-]?(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:e[+-]?${DIGITS})?$`,
  'i',
);
const HEX_FLOAT = new RegExp(
  String.raw`^[+-]?0x(?:_?${HEX_DIGITS}(?:\.(?:${HEX_DIGITS})?)?|\.${HEX_DIGITS})p[+-]?${DIGITS}$`,
  'i',
);

function floatOf(text: string): number {
  const plain = text.replaceAll('_', '');
  let value = DECIMAL.test(text) ? Number(plain) : Number.NaN;
  if (HEX_FLOAT.test(text)) {
    const [, whole = '', fraction = '', exponent] = /x(\w*)\.?(\w*)p(.*)/i.exec(plain) ?? [];
    const size = Number(`0x${whole}${fraction}`) * 2 ** (Number(exponent) - 4 * fraction.length);
    value = text.startsWith('-') ? -size : size;
  }
  if (!Number.isFinite(value)) throw new TemplateFault(`${text} is not a number that Go accepts`);
  return value;
}

export function parseNumber(text: string): bigint | number | Complex {
  if (text.endsWith('i')) {
    const split = text.search(/(?<=[^eEpP])[+-]/);
    if (split < 0) return new Complex(0, floatOf(text.slice(0, -1)));
    return new Complex(floatOf(text.slice(0, split)), floatOf(text.slice(split, -1)));
  }
  if (!INTEGER.test(text)) {
    if (/[.ep]/i.test(text)) return floatOf(text);
    throw new TemplateFault(`${text} is not a number that Go accepts`);
  }
  const size = BigInt(text.replace(/[_+-]/g, '').replace(/^0(?=\d)/, '0o'));
  const value = text.startsWith('-') ? -size : size;
  if (BigInt.asIntN(64, value) !== value) throw new TemplateFault(`${text} does not fit in 64 bits`);
  // Go takes the digit e of a signed hexadecimal number for an exponent.
  return /^[+-].*e/i.test(text) ? Number(value) : value;
}
