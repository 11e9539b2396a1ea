let last = { ms: Number.NaN, text: '' };

/** `toISOString` takes a microsecond, and what is handled together mostly has one time. */
export function isoTime(ms: number): string {
  if (ms !== last.ms) last = { ms, text: new Date(ms).toISOString() };
  return last.text;
}
