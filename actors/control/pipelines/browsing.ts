/** An output's values from the newest back, a page at a time. One call does a bounded amount of work. */
import { own } from '../../../machines/kit/own.ts';
import { Damaged, type Span } from '../../../machines/pipelines/values/extent.ts';
import { mayHold } from '../../../machines/pipelines/values/sieve.ts';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import { Segments } from '../../pipelines/retention/segments.ts';
import type { OutputChoice, ValuePage, ValueSearch } from '../../ports/control.ts';
import type { OutputLog, Placed } from '../../ports/links.ts';
import { chosenOutput, type Front, findOutput } from './lookup.ts';

/** After so long a search gives what it has, and says where to go on. */
const TURN_MS = 500;

function fits({ name = '', keys = {} }: Value, search: ValueSearch): boolean {
  const lastPart = (path: string): string | undefined => path.split('/').findLast(Boolean);
  const isNamed = (wanted: string): boolean => (wanted.includes('/') ? name : lastPart(name)) === wanted;
  return (
    (search.name === undefined || isNamed(search.name)) &&
    (search.partOfName === undefined || name.toLowerCase().includes(search.partOfName.toLowerCase())) &&
    Object.entries(search.keys ?? {}).every(([key, text]) => own(keys, key) === text)
  );
}

/** Values are stored in the order in which they were made, so halving finds the last one that is early enough. */
async function lastMadeBy(log: OutputLog, span: Span, time: number, signal: AbortSignal): Promise<number> {
  let [low, high] = [span.first - 1, span.last];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    const [found] = await log.read(middle - 1, 1, signal).catch((error: unknown) => {
      if (error instanceof Damaged) return [];
      throw error;
    });
    if (found && Date.parse(found.entry.createdAt) > time) high = middle - 1;
    else low = middle;
  }
  return low;
}

export async function browse(
  front: Front,
  choice: OutputChoice,
  search: ValueSearch,
  signal: AbortSignal,
): Promise<ValuePage> {
  const { stage } = front;
  const { task, log } = await findOutput(front, await chosenOutput(front, choice, signal), signal);
  const extent = await log.extent(signal);
  const { name, keys = {}, partOfName, madeBy, limit } = search;
  const isSieved = name !== undefined || Object.keys(keys).length > 0;
  const isPlain = !isSieved && partOfName === undefined;
  const length = stage.settings.segmentValues;
  const endsAt = stage.environment.now() + TURN_MS;
  let damage: string | undefined;
  const segments = new Segments(stage, task, log, signal, ({ message }) => (damage ??= message));

  const values: Value[] = [];
  let last = Math.min(extent.last, search.from ?? Infinity);
  if (madeBy !== undefined) last = await lastMadeBy(log, { first: extent.first, last }, madeBy, signal);
  while (last >= extent.first && values.length < limit) {
    const start = isPlain ? last - (limit - values.length) + 1 : last - ((last - 1) % length);
    const span = { first: Math.max(extent.first, start), last };
    const outline = isSieved ? await segments.outlineOf({ ...extent, ...span }) : undefined;
    const found: Placed<Value>[] = [];
    if (outline === undefined || mayHold(outline.sieve, { name, keys }))
      for await (const placed of segments.valuesIn(span)) if (fits(placed.entry, search)) found.push(placed);
    const taken = found.reverse().slice(0, limit - values.length);
    values.push(...taken.map(({ entry }) => entry));
    last = found[taken.length]?.position ?? span.first - 1;
    if (stage.environment.now() > endsAt) break;
  }
  const left = Math.max(0, last - extent.first + 1);
  return { values, left, ...(left > 0 && { next: last }), ...(damage !== undefined && { damage }) };
}
