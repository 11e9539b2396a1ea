/** What the manual says of each snapshot policy, written without the agent's own rules. */
import type { TaskShape } from '../scenario.ts';

/** The ids of a snapshot's values, by input. */
export type Cut = Record<string, readonly string[]>;

/** Every snapshot that may follow those so far, given all that was published on the links into `a` and `b`. */
export function mayFollow(
  kind: TaskShape['kind'],
  before: readonly Cut[],
  [a = [], b = []]: string[][],
): Cut[] {
  const count = before.length;
  const whole = (...cuts: Record<string, (string | undefined)[]>[]) =>
    cuts.filter((cut) => Object.values(cut).flat().every(Boolean)) as Cut[];
  switch (kind) {
    case 'pairs':
      return whole({ a: [a[2 * count], a[2 * count + 1]] });
    case 'window':
      return whole({ a: [a[count], a[count + 1]] });
    case 'join':
      return whole({ a: [a[count]], b: [b[count]] });
    case 'kept':
      // Which of `b` was the newest depends on timing, but it never goes back.
      return whole(
        ...b
          .slice(Math.max(0, b.indexOf(before.at(-1)?.b?.[0] ?? '')))
          .map((id) => ({ a: [a[count]], b: [id] })),
      );
    case 'merge': {
      // Both links may come from one output, so a value is owed once for each link that carries it.
      const left = [[...a], [...b]];
      for (const cut of before)
        left
          .toSorted((x, y) => y.length - x.length)
          .find(([head]) => head === cut.a?.[0])
          ?.shift();
      return whole(...left.map(([head]) => ({ a: [head] })));
    }
    case 'latest': {
      const last = before.at(-1);
      // Until both have a value, newer ones of the first replace older ones unseen.
      if (!last)
        return whole(...a.map((id) => ({ a: [id], b: [b[0]] })), ...b.map((id) => ({ a: [a[0]], b: [id] })));
      const [i, j] = [a.indexOf(last.a?.[0] ?? ''), b.indexOf(last.b?.[0] ?? '')];
      return whole({ a: [a[i + 1]], b: [b[j]] }, { a: [a[i]], b: [b[j + 1]] });
    }
    default:
      return whole({ a: [a[count]] });
  }
}
