import { type ByteString, encodeRune, firstRunes, hex, isPrintable } from './bytes.ts';
import { TemplateFault } from './errors.ts';
import { canBackquote, quote } from './escapes.ts';
import { formatFloat } from './floats.ts';
import { checkSize } from './limits.ts';
import { Byte, Complex, Dict, isNil, List, type Struct, type TemplateValue, typeOf } from './values.ts';

/** One `%` directive of Go's fmt. */
export interface Directive {
  readonly verb: ByteString;
  readonly width?: number | undefined;
  readonly precision?: number | undefined;
  readonly left?: boolean;
  readonly zero?: boolean;
  readonly space?: boolean;
  readonly plus?: boolean;
  readonly sharp?: boolean;
  /** `%+v` */
  readonly fieldNames?: boolean;
  /** `%#v` */
  readonly goSyntax?: boolean;
}

const BASES: Readonly<Record<string, number>> = { v: 10, d: 10, b: 2, o: 8, O: 8, x: 16, X: 16 };

/** As `%v`. */
export function show(value: TemplateValue): ByteString {
  return typeof value === 'string' ? value : format(value, { verb: 'v' });
}

export function format(value: TemplateValue, how: Directive): ByteString {
  if (isNil(value)) return 'vT'.includes(how.verb) ? pad('<nil>', how) : `%!${how.verb}(<nil>)`;
  if (how.verb === 'T') return text(typeOf(value), { ...how, verb: 's' }) ?? '';
  if (how.verb === 'p' && (value instanceof List || value instanceof Dict)) {
    throw new TemplateFault('%p cannot be used: values have no addresses');
  }
  return 'pw'.includes(how.verb) ? wrongVerb(value, how) : nested(value, how);
}

function wrongVerb(value: TemplateValue, how: Directive): ByteString {
  return `%!${how.verb}(${typeOf(value)}=${nested(value, { ...how, verb: 'v' })})`;
}

function nested(value: TemplateValue, how: Directive): ByteString {
  if (isNil(value)) return how.goSyntax ? 'interface {}(nil)' : '<nil>';
  let formatted: ByteString | undefined;
  if (typeof value === 'string') formatted = text(value, how);
  else if (typeof value === 'boolean')
    formatted = 'tv'.includes(how.verb) ? pad(String(value), how) : undefined;
  else if (typeof value === 'bigint') formatted = integer(value, how);
  else if (typeof value === 'number') formatted = float(value, how);
  else if (value instanceof Byte) formatted = byte(value, how);
  else if (value instanceof Complex) formatted = complex(value, how);
  else formatted = value instanceof List ? list(value, how) : record(value, how);
  return formatted ?? wrongVerb(value, how);
}

function pad(body: ByteString, { width = 0, left, zero }: Directive): ByteString {
  const missing = width === 0 ? 0 : width - firstRunes(body, width).length;
  return left ? body + ' '.repeat(missing) : (zero ? '0' : ' ').repeat(missing) + body;
}

function padWithSpaces(body: ByteString, how: Directive): ByteString {
  return pad(body, { ...how, zero: false });
}

function signOf(isNegative: boolean, { plus, space }: Directive): string {
  if (isNegative) return '-';
  if (plus) return '+';
  return space ? ' ' : '';
}

function text(value: ByteString, how: Directive): ByteString | undefined {
  const { verb, precision, sharp, space } = how;
  if (verb === 'x' || verb === 'X') {
    const prefix = sharp ? '0x' : '';
    const between = space ? ` ${prefix}` : '';
    const cut = value.slice(0, precision);
    checkSize(cut.length * 2);
    const pairs = cut.replace(/[^]/g, (one, at) => (at === 0 ? prefix : between) + hex(one.charCodeAt(0), 2));
    return pad(verb === 'X' ? pairs.toUpperCase() : pairs, how);
  }
  const cut = precision === undefined ? value : firstRunes(value, precision).join('');
  if (verb === 's' || (verb === 'v' && !how.goSyntax)) return pad(cut, how);
  if (verb !== 'q' && verb !== 'v') return undefined;
  return pad(sharp && canBackquote(cut) ? `\`${cut}\`` : quote(cut, '"', how.plus === true), how);
}

function byte({ value }: Byte, how: Directive): ByteString | undefined {
  return integer(value, how.goSyntax && how.verb === 'v' ? { ...how, verb: 'x', sharp: true } : how);
}

function integer(value: bigint, how: Directive): ByteString | undefined {
  const { verb, precision, sharp } = how;
  if (verb === 'c') return pad(encodeRune(Number(value)), how);
  if (verb === 'q') return pad(quote(encodeRune(Number(value)), "'", how.plus === true), how);
  if (verb === 'U') {
    const code = BigInt.asUintN(64, value).toString(16).toUpperCase();
    const shown = sharp && isPrintable(Number(value)) ? ` '${encodeRune(Number(value))}'` : '';
    return padWithSpaces(`U+${code.padStart(Math.max(precision ?? 0, 4), '0')}${shown}`, how);
  }
  const base = BASES[verb];
  if (base === undefined) return undefined;
  if (precision === 0 && value === 0n) return padWithSpaces('', how);
  const sign = signOf(value < 0n, how);
  const least = precision ?? (how.zero && !how.left ? (how.width ?? 0) - sign.length : 0);
  let digits = (value < 0n ? -value : value).toString(base).padStart(least, '0');
  if (sharp && base === 8 && !digits.startsWith('0')) digits = `0${digits}`;
  if (sharp && (base === 2 || base === 16)) digits = `0${verb}${digits}`;
  if (verb === 'O') digits = `0o${digits}`;
  return padWithSpaces(sign + (verb === 'X' ? digits.toUpperCase() : digits), how);
}

function float(value: number, how: Directive): ByteString | undefined {
  const { verb, precision } = how;
  if (!'vbeEfFgGxX'.includes(verb)) return undefined;
  const sign = signOf(value < 0 || Object.is(value, -0), how);
  if (Number.isNaN(value)) return padWithSpaces(`${sign}NaN`, how);
  if (!Number.isFinite(value)) return padWithSpaces(`${sign || '+'}Inf`, how);
  let digits = formatFloat(Math.abs(value), verb === 'v' ? 'g' : verb.toLowerCase(), precision);
  if (how.sharp && verb !== 'b') digits = withPoint(digits, 'vgGx'.includes(verb) ? (precision ?? 6) : 0);
  if ('EGX'.includes(verb)) digits = digits.toUpperCase();
  if (how.zero && !how.left) digits = digits.padStart((how.width ?? 0) - sign.length, '0');
  return padWithSpaces(sign + digits, how);
}

/** The `#` flag: always a decimal point, and trailing zeros up to `significant` digits. */
function withPoint(number: string, significant: number): string {
  const end = number.search(number.startsWith('0x') ? /p/ : /e|$/);
  const body = number.slice(0, end);
  const present = body === '0' ? 1 : body.replace('.', '').replace(/^0+/, '').length;
  const zeros = '0'.repeat(Math.max(significant - present, 0));
  return `${body}${body.includes('.') ? '' : '.'}${zeros}${number.slice(end)}`;
}

function complex(value: Complex, how: Directive): ByteString | undefined {
  const real = float(value.real, how);
  return real && `(${real}${float(value.imaginary, { ...how, plus: true })}i)`;
}

/** Stops at the size limit: a width applies to every item, so a short directive can ask for gigabytes. */
function join(count: number, item: (index: number) => ByteString, how: Directive): ByteString {
  const items: ByteString[] = [];
  for (let index = 0, size = 0; index < count; index++) {
    const formatted = item(index);
    size += formatted.length + 1;
    checkSize(size);
    items.push(formatted);
  }
  return items.join(how.goSyntax ? ', ' : ' ');
}

function list(value: List, how: Directive): ByteString | undefined {
  if (value.holdsBytes && 'sqxX'.includes(how.verb)) {
    const needed = Math.min(value.length, (how.precision ?? Infinity) * 4);
    return text(value.slice(0, needed).bytes(), how);
  }
  const items = join(value.length, (index) => nested(value.at(index), how), how);
  return how.goSyntax ? `${value.holdsBytes ? '[]byte' : typeOf(value)}{${items}}` : `[${items}]`;
}

function record(value: Dict | Struct, how: Directive): ByteString {
  const { keys } = value;
  const label = (key: ByteString): ByteString => {
    if (value instanceof Dict) return `${nested(key, how)}:`;
    return how.fieldNames || how.goSyntax ? `${key}:` : '';
  };
  const entry = (key: ByteString): ByteString => label(key) + nested(value.get(key), how);
  const entries = join(keys.length, (index) => entry(keys[index] ?? ''), how);
  if (how.goSyntax) return `${typeOf(value)}{${entries}}`;
  return value instanceof Dict ? `map[${entries}]` : `{${entries}}`;
}
