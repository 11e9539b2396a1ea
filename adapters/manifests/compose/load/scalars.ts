/** What an unquoted scalar means to Compose, whose YAML reader follows neither version 1.1 nor 1.2. */
import type { Item } from './item.ts';

type Scalar = Omit<Item, 'at'>;

const INTEGER = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9]\d*)$/i;
const FRACTION = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const DATE = /^(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+))?(Z|[-+]\d\d:\d\d)?)?$/;

export function readScalar(text: string): Scalar {
  if (/^(|~|null|Null|NULL)$/.test(text)) return { value: null };
  if (/^(true|True|TRUE)$/.test(text)) return { value: true };
  if (/^(false|False|FALSE)$/.test(text)) return { value: false };
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text)) return { value: Number.NaN };
  if (!/^[-+.\d]/.test(text)) return { value: text };
  // After a leading point, an underscore counts only between digits.
  const digits = text.replaceAll(text.startsWith('.') ? /(?<=\d)_(?=\d)/g : /_/g, '');
  return date(text) ?? integer(digits) ?? fraction(digits) ?? { value: text };
}

function integer(text: string): Scalar | undefined {
  const [, sign, digits] = INTEGER.exec(text) ?? [];
  if (digits === undefined || digits.length > 70 || text === '-0') return undefined;
  const whole = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  if (whole < -(2n ** 63n) || whole >= 2n ** (sign ? 63n : 64n)) return undefined;
  const value = Number(whole);
  return Number.isSafeInteger(value) ? { value } : { value, printed: String(whole) };
}

function fraction(text: string): Scalar | undefined {
  const value = Number(text);
  if (!FRACTION.test(text) || !Number.isFinite(value)) return undefined;
  const [digits, power] = value.toExponential().split('e');
  const exponent = Number(power);
  if (exponent >= -4 && exponent < 6) return { value, printed: Object.is(value, -0) ? '-0' : String(value) };
  return {
    value,
    printed: `${digits}e${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`,
  };
}

function date(text: string): Scalar | undefined {
  const [, year, month = '', day = '', between, hour = '', minute = '', second = '', part = '', zone] =
    DATE.exec(text) ?? [];
  if (year === undefined || /t/i.test(between ?? '') !== (zone !== undefined)) return undefined;
  const two = (parts: readonly string[]): string[] => parts.map((digits) => digits.padStart(2, '0'));
  const [calendar, clock] = [two([year, month, day]).join('-'), two([hour, minute, second]).join(':')];
  // Date would take 30 February for a day in March.
  const moment = new Date(`${calendar}T${clock}Z`);
  if (Number.isNaN(moment.getTime()) || !moment.toISOString().startsWith(`${calendar}T${clock}`))
    return undefined;
  const offset = zone === undefined || /^(Z|.00:00)$/.test(zone) ? undefined : zone.replace(':', '');
  const fine = `.${part.slice(0, 9)}`.replace(/\.?0*$/, '');
  return { value: text, printed: `${calendar} ${clock}${fine} ${offset ?? '+0000'} ${offset ?? 'UTC'}` };
}
