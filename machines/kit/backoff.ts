export interface Backoff {
  readonly firstMs: number;
  readonly longestMs: number;
}

/** The wait after this many failures in a row: `firstMs` after one, then doubling. */
export function backoffMs({ firstMs, longestMs }: Backoff, failures: number): number {
  return Math.min(longestMs, firstMs * 2 ** Math.max(0, failures - 1));
}
