import { type Result, type Row, ROWS } from './rows.ts';

export function median(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export const figure = (value: number): string => value.toLocaleString('en', { maximumSignificantDigits: 3 });

export function holds({ row, troupe, peer }: Result): boolean {
  const { must, absolute, more }: Row = ROWS[row];
  if (must === undefined) return true;
  const value = median(troupe) / (absolute ? 1 : median(peer));
  return more ? value >= must : value <= must;
}

function cells(result: Result): string[] {
  const { work, peer = '', unit, more, must, absolute, aim }: Row = ROWS[result.row];
  const bound = (limit: number | undefined, suffix: string) =>
    limit === undefined ? '' : `${more ? '≥' : '≤'} ${limit}${suffix}`;
  const [ours, theirs] = [median(result.troupe), median(result.peer)];
  return [
    work,
    `${figure(ours)} ${unit}`,
    peer,
    ...(peer ? [`${figure(theirs)} ${unit}`, `${figure(ours / theirs)}×`] : ['', '']),
    bound(must, absolute ? ` ${unit}` : '×') + (holds(result) ? '' : ' (**missed**)'),
    bound(aim, '×'),
    result.bare ? `${figure(median(result.bare) / theirs)}×` : '',
  ];
}

/** The results as Markdown, in the order of `ROWS`. */
export function table(results: readonly Result[]): string {
  const order = Object.keys(ROWS);
  const rows = results.toSorted((a, b) => order.indexOf(a.row) - order.indexOf(b.row)).map(cells);
  const head = ['Work', 'Troupe', 'Against', 'Its figure', 'Ratio', 'Must reach', 'Aim', 'A bare script'];
  const used = (line: string[]) => line.filter((_, column) => rows.some((row) => row[column]));
  return [head, head.map(() => '---'), ...rows].map((line) => `| ${used(line).join(' | ')} |`).join('\n');
}
