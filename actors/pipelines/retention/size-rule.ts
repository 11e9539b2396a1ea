/** How far logs must be trimmed to fit a size together. */
import type { Value } from '../../../machines/pipelines/values/value.ts';
import type { OutputLog, Placed, TaskStore } from '../../ports/links.ts';
import type { Stage } from '../stage.ts';
import type { OnDamage } from '../task/reading.ts';
import { Segments } from './segments.ts';
import type { Outline } from './summary.ts';

/** What a value's record is taken to weigh, so that a size rule also bounds a flood of tiny values. */
const RECORD_BYTES = 512;

/** A log, and the position up to which nothing needs it any more. */
export interface Spent {
  readonly task: TaskStore;
  readonly log: OutputLog;
  readonly through: number;
  readonly onDamage: OnDamage;
}

async function weightOf(
  stage: Stage,
  spent: readonly Spent[],
  bySummaries: boolean,
  signal: AbortSignal,
): Promise<number> {
  let weight = 0;
  const mustBeRead = ({ bytes, count }: Outline): boolean => {
    if (bySummaries) weight += bytes + count * RECORD_BYTES;
    return !bySummaries;
  };
  for (const { task, log, through, onDamage } of spent)
    for await (const { entry } of new Segments(stage, task, log, signal, onDamage).values(
      mustBeRead,
      through,
    ))
      weight += entry.size + RECORD_BYTES;
  return weight;
}

/** For each log, the last position that goes when the oldest values of all make up this weight. */
async function oldestOf(
  stage: Stage,
  spent: readonly Spent[],
  weight: number,
  signal: AbortSignal,
): Promise<{ lasts: Map<OutputLog, number>; metDamage: boolean }> {
  const found = { lasts: new Map<OutputLog, number>(), metDamage: false };
  if (weight <= 0) return found;
  const heads = new Map<OutputLog, { next: Placed<Value>; later: AsyncGenerator<Placed<Value>> }>();
  const advance = async (log: OutputLog, later: AsyncGenerator<Placed<Value>>): Promise<void> => {
    const next = await later.next();
    if (next.done) heads.delete(log);
    else heads.set(log, { next: next.value, later });
  };
  for (const { task, log, through, onDamage } of spent) {
    const segments = new Segments(stage, task, log, signal, (damage) => {
      found.metDamage = true;
      onDamage(damage);
    });
    await advance(log, segments.valuesIn({ first: 1, last: through }));
  }
  for (let left = weight; left > 0 && heads.size > 0; ) {
    const [log, { next, later }] = [...heads].reduce((a, b) =>
      b[1].next.entry.createdAt <= a[1].next.entry.createdAt ? b : a,
    );
    found.lasts.set(log, next.position);
    left -= next.entry.size + RECORD_BYTES;
    await advance(log, later);
  }
  return found;
}

/** For each log, the last position that does not fit when the newest values of all are kept first. */
export async function lastOverSize(
  stage: Stage,
  spent: readonly Spent[],
  maxBytes: number,
  signal: AbortSignal,
): Promise<Map<OutputLog, number>> {
  if (maxBytes === 0) return new Map(spent.map(({ log, through }) => [log, through]));
  const find = async (bySummaries: boolean): ReturnType<typeof oldestOf> =>
    oldestOf(stage, spent, (await weightOf(stage, spent, bySummaries, signal)) - maxBytes, signal);
  const found = await find(true);
  // A summary still counts values that have been damaged since, and sound ones would go in their place.
  return (found.metDamage ? await find(false) : found).lasts;
}
