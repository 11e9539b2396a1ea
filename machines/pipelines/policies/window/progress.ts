/**
 * How far each key's time has come, so that no window is made twice. The rows are
 * - `k` KEY: its progress;
 * - `i` TIME KEY: a key that has open windows, by when its last value came;
 * - `o` TIME KEY: one that has none, by its progress;
 * - `t`: what holds for all keys.
 */
import { firstUnder, LOWEST, type Rows, rowAt, sortable, withoutRow, withRow } from '../held/rows.ts';

export interface KeyProgress {
  /** Its windows that end by this time are closed. */
  readonly through: number;
  /** The same for those far in the future, so that one wrong clock does not make all that follows late. */
  readonly ahead: number;
  /** When its last value came, while it has open windows. */
  readonly activeAt?: number;
}

export interface Overall {
  /** The latest time of any value. */
  readonly watermark: number;
  /** The progress of the keys that were forgotten. */
  readonly floor: number;
  readonly keys: number;
}

export function overallOf(rows: Rows): Overall {
  return rowAt<Overall>(rows, 't') ?? { watermark: LOWEST, floor: LOWEST, keys: 0 };
}

export function withOverall(rows: Rows, change: Partial<Overall>): Rows {
  return withRow(rows, 't', { ...overallOf(rows), ...change });
}

export function progressOf(rows: Rows, key: string): KeyProgress {
  return rowAt<KeyProgress>(rows, `k${key}`) ?? { through: overallOf(rows).floor, ahead: LOWEST };
}

function turnOf(key: string, { through, activeAt }: KeyProgress): string {
  return [activeAt === undefined ? 'o' : 'i', sortable(activeAt ?? through), key].join('');
}

export function withProgress(rows: Rows, key: string, progress: KeyProgress): Rows {
  const before = rowAt<KeyProgress>(rows, `k${key}`);
  const cleared = before
    ? withoutRow(rows, turnOf(key, before))
    : withOverall(rows, { keys: overallOf(rows).keys + 1 });
  return withRow(withRow(cleared, `k${key}`, progress), turnOf(key, progress), key);
}

/** The key whose open windows have gone longest without a value. */
export function idlestKey(rows: Rows): string | undefined {
  return firstUnder<string>(rows, 'i')?.[1];
}

/** Past the limit, the key that is furthest behind is forgotten. From then on every new key counts as that far. */
export function withinLimit(rows: Rows, limit: number): Rows {
  const { keys, floor } = overallOf(rows);
  const [turn, key] = keys > limit ? (firstUnder<string>(rows, 'o') ?? []) : [];
  if (turn === undefined || key === undefined) return rows;
  const change = { keys: keys - 1, floor: Math.max(floor, progressOf(rows, key).through) };
  return withOverall(withoutRow(withoutRow(rows, turn), `k${key}`), change);
}
