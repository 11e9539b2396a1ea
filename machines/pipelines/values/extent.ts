import { Corrupt } from '../../kit/errors.ts';

/** Positions of a log, both ends included. It is empty when `first` is above `last`. */
export interface Span {
  readonly first: number;
  readonly last: number;
}

/** What a log holds. */
export interface Extent extends Span {
  /** Positions that hold nothing, because stored data was lost. In order, apart, and absent if there are none. */
  readonly gaps?: readonly Span[];
}

/** These entries of a log cannot be read. Those behind them may be sound. */
export class Damaged extends Corrupt {
  readonly span: Span;

  constructor(message: string, span: Span) {
    super(message);
    this.span = span;
  }
}

/** How many values of a log lie past a cursor. */
export function unread(extent: Extent | undefined, cursor: number): number {
  if (extent === undefined) return 0;
  const after = Math.max(cursor, extent.first - 1);
  const past = ({ first, last }: Span): number =>
    Math.max(0, Math.min(last, extent.last) - Math.max(after, first - 1));
  return (extent.gaps ?? []).reduce((count, gap) => count - past(gap), past(extent));
}

export function withGaps(gaps: readonly Span[], more: readonly Span[]): Span[] {
  const joined: Span[] = [];
  for (const { first, last } of [...gaps, ...more].toSorted((a, b) => a.first - b.first)) {
    const before = joined.at(-1);
    if (before === undefined || first > before.last + 1) joined.push({ first, last });
    else joined[joined.length - 1] = { first: before.first, last: Math.max(before.last, last) };
  }
  return joined;
}

/** This position or, if it is in a gap, the nearest in that direction which is not. */
export function outside(gaps: readonly Span[], position: number, step: 1 | -1): number {
  const gap = gaps.find(({ first, last }) => first <= position && position <= last);
  return gap === undefined ? position : (step > 0 ? gap.last : gap.first) + step;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Such as "value 3" or "values 3 to 5". */
export function numbered(noun: string, { first, last }: Span): string {
  return first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`;
}
