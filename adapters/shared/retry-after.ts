import type { IncomingHttpHeaders } from 'node:http';

/** The wait that an answer asks for. A date counts from the answer's own, since the two clocks may differ. */
export function retryAfterMs({
  'retry-after': text = '',
  date = '',
}: IncomingHttpHeaders): number | undefined {
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : timeOf(text) - (timeOf(date) || Date.now());
  return Number.isNaN(ms) ? undefined : ms;
}

/** The oldest form of an HTTP date names no zone. */
function timeOf(text: string): number {
  return /^[a-z]{3}.* \d\d:\d\d:\d\d /i.test(text)
    ? Date.parse(text.replace(/ \d{4}$/, '$& GMT'))
    : Number.NaN;
}
