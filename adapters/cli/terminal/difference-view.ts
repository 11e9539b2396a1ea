import type { Comparison } from '../../../machines/desired/differences.ts';

const LONGEST_VALUE = 200;

function shown(value: unknown): string {
  const text = JSON.stringify(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

export function comparisonView({ differences = [], replaces = [] }: Partial<Comparison>): string[] {
  const lines = differences.map(({ field, from, to }) => {
    if (from === undefined) return `  + ${field}: ${shown(to)}`;
    return to === undefined ? `  - ${field}: ${shown(from)}` : `  ~ ${field}: ${shown(from)} -> ${shown(to)}`;
  });
  return replaces.length > 0 ? [...lines, `  replaces ${replaces.join(', ')}`] : lines;
}
