/** Compose's spellings are narrower than a manifest's, and its sizes binary. Each gives nothing for bad text. */
import { parseDuration } from '../../../shared/units.ts';

const LONGEST = 100;
/** Go counts nanoseconds in 63 bits. */
const LONGEST_DURATION_MS = 2 ** 63 / 1e6;

export function readDecimal(text: string): number | undefined {
  const value = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : Number.NaN;
  return Number.isFinite(value) ? value : undefined;
}

export function readInteger(text: string): number | undefined {
  return /^[-+]?\d+$/.test(text) && Math.abs(Number(text)) <= 2 ** 63 ? Number(text) || 0 : undefined;
}

/** In milliseconds, rounded up. */
export function readDuration(text: string): number | undefined {
  if (text.length > LONGEST || /\s/.test(text)) return undefined;
  const length = parseDuration(text.replace(/^[-+]/, '').replaceAll('\u03bc', '\u00b5'));
  if (length === undefined || length > LONGEST_DURATION_MS) return undefined;
  return text.startsWith('-') ? 0 - length : length;
}

/** In bytes. Only a bare number may be negative, as -1 is for no limit. */
export function readSize(text: string): number | undefined {
  if (text.length > LONGEST) return undefined;
  const [, digits = '', prefix = ' '] = /^(.*[\d.]) ?(?:([kmgtp])(?:i?b)?|b)?$/i.exec(text) ?? [];
  const bytes = (readDecimal(digits) ?? -1) * 1024 ** ' kmgtp'.indexOf(prefix.toLowerCase());
  return readInteger(text) ?? (bytes >= 0 && bytes < 2 ** 63 ? Math.trunc(bytes) || 0 : undefined);
}
