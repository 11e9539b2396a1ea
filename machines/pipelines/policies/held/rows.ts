/**
 * A sorted map that is never changed in place, so that a context can hold one of any size. It is a treap whose
 * shape follows from its keys alone, so two versions differ only along what was changed.
 */
export type Rows = RowNode | undefined;

interface RowNode {
  readonly key: string;
  readonly value: unknown;
  readonly rank: number;
  readonly size: number;
  readonly left: Rows;
  readonly right: Rows;
}

/** A row as it now is, or just the key of one that is gone. */
export type RowChange = readonly [key: string, value?: unknown];

const LAST_CHARACTER = '\uffff';

function rankOf(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d);
  return Math.imul(hash ^ (hash >>> 12), 0x297a2d39) >>> 2;
}

export function rowCount(rows: Rows): number {
  return rows?.size ?? 0;
}

type Head = Pick<RowNode, 'key' | 'value' | 'rank'>;

function node({ key, value, rank }: Head, left: Rows, right: Rows): RowNode {
  return { key, value, rank, size: rowCount(left) + 1 + rowCount(right), left, right };
}

function outranks(a: Head, b: Head): boolean {
  return a.rank > b.rank || (a.rank === b.rank && a.key < b.key);
}

/** Those before a key, and the rest. */
function split(rows: Rows, key: string): [Rows, Rows] {
  if (rows === undefined) return [undefined, undefined];
  if (rows.key < key) {
    const [before, rest] = split(rows.right, key);
    return [before === rows.right ? rows : node(rows, rows.left, before), rest];
  }
  const [before, rest] = split(rows.left, key);
  return [before, rest === rows.left ? rows : node(rows, rest, rows.right)];
}

function joined(low: Rows, high: Rows): Rows {
  if (low === undefined || high === undefined) return low ?? high;
  return outranks(low, high)
    ? node(low, low.left, joined(low.right, high))
    : node(high, joined(low, high.left), high.right);
}

function inserted(rows: Rows, head: Head): RowNode {
  if (rows?.key === head.key) return node({ ...head, key: rows.key }, rows.left, rows.right);
  if (rows === undefined || outranks(head, rows)) return node(head, ...split(rows, head.key));
  return head.key < rows.key
    ? node(rows, inserted(rows.left, head), rows.right)
    : node(rows, rows.left, inserted(rows.right, head));
}

export function rowAt<T>(rows: Rows, key: string): T | undefined {
  while (rows !== undefined && rows.key !== key) rows = key < rows.key ? rows.left : rows.right;
  return rows?.value as T | undefined;
}

export function withRow(rows: Rows, key: string, value: unknown): Rows {
  return inserted(rows, { key, value, rank: rankOf(key) });
}

export function withoutRow(rows: Rows, key: string): Rows {
  if (rows === undefined) return undefined;
  if (rows.key === key) return joined(rows.left, rows.right);
  return key < rows.key
    ? node(rows, withoutRow(rows.left, key), rows.right)
    : node(rows, rows.left, withoutRow(rows.right, key));
}

/** The character after the prefix must be ASCII. */
export function withoutRowsUnder(rows: Rows, prefix: string): Rows {
  const [before, rest] = split(rows, prefix);
  return joined(before, split(rest, prefix + LAST_CHARACTER)[1]);
}

export function withChange(rows: Rows, [key, value]: RowChange): Rows {
  return value === undefined ? withoutRow(rows, key) : withRow(rows, key, value);
}

/** The rows whose keys have this prefix, in order, from the key `start` on. */
export function* rowsUnder<T>(
  rows: Rows,
  prefix: string,
  start = prefix,
): Generator<[key: string, value: T], undefined> {
  const above: RowNode[] = [];
  for (let next = rows; ; ) {
    while (next !== undefined) {
      if (next.key >= start) above.push(next);
      next = next.key >= start ? next.left : next.right;
    }
    const row = above.pop();
    if (!row?.key.startsWith(prefix)) return;
    yield [row.key, row.value as T];
    next = row.right;
  }
}

export function firstUnder<T>(
  rows: Rows,
  prefix: string,
  start = prefix,
): [key: string, value: T] | undefined {
  return rowsUnder<T>(rows, prefix, start).next().value;
}

/** What makes `before` into `after`. It passes over all that the two share. */
export function* changesBetween(before: Rows, after: Rows): Generator<RowChange> {
  const pairs: [Rows, Rows][] = [[before, after]];
  for (let pair = pairs.pop(); pair !== undefined; pair = pairs.pop()) {
    const [old, next] = pair;
    if (old === next) continue;
    if (old && next && old.key === next.key) {
      if (old.value !== next.value) yield [next.key, next.value];
      pairs.push([old.right, next.right], [old.left, next.left]);
    } else if (old && (next === undefined || outranks(old, next))) {
      // It would be on top if it were still there.
      yield [old.key];
      const [low, high] = split(next, old.key);
      pairs.push([old.right, high], [old.left, low]);
    } else if (next) {
      yield [next.key, next.value];
      const [low, high] = split(old, next.key);
      pairs.push([high, next.right], [low, next.left]);
    }
  }
}

/** A number as a part of a key, which sorts as the number does. Times back to the year 0 fit. */
export function sortable(number: number): string {
  return (number - LOWEST).toString(36).padStart(10, '0');
}

export const LOWEST = -1e14;
