/**
 * An output's log as segments of equal length. Each that is full and untrimmed has a summary, which whoever first
 * needs it stores. Any may be lost, and none is believed unless the log still bears it out.
 */
import { Unavailable } from '../../../machines/kit/errors.ts';
import { Damaged, outside, type Span, unread } from '../../../machines/pipelines/values/extent.ts';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import type { Extent, OutputLog, Placed, TaskStore } from '../../ports/links.ts';
import type { Stage } from '../stage.ts';
import { lowDisk } from '../task/backpressure.ts';
import type { OnDamage } from '../task/reading.ts';
import { type Outline, type Summary, storedUrisOf, summaryOf } from './summary.ts';

const VERSION = 1;
const BATCH = 256;
const PARTS = ['outline', 'payloads'] as const;

type Part = keyof Summary;

interface Stored<P extends Part> {
  readonly version: number;
  readonly name: string;
  /** Changes if the log loses any of these positions, even if it gives them again. */
  readonly seal: string;
  readonly madeAt: number;
  /** The log said the same again once it had had time to reach its disk. */
  readonly confirmed: boolean;
  readonly content: Summary[P];
}

function nameOf(log: OutputLog, { first, last }: Span, part: Part): string {
  return `${log.key} ${first}-${last} ${part}`;
}

/** Those that lie wholly inside. */
function fullSegments({ settings: { segmentValues: length } }: Stage, { first, last }: Span): Span[] {
  const spans: Span[] = [];
  for (let end = (Math.ceil((first - 1) / length) + 1) * length; end <= last; end += length)
    spans.push({ first: end - length + 1, last: end });
  return spans;
}

export class Segments {
  readonly #stage: Stage;
  readonly #task: TaskStore;
  readonly #log: OutputLog;
  readonly #signal: AbortSignal;
  readonly #onDamage?: OnDamage;
  #mayStore = true;

  /** With `onDamage` it goes on behind values that cannot be read. */
  constructor(stage: Stage, task: TaskStore, log: OutputLog, signal: AbortSignal, onDamage?: OnDamage) {
    this.#stage = stage;
    this.#task = task;
    this.#log = log;
    this.#signal = signal;
    this.#onDamage = onDamage;
  }

  /** All that the log's values keep in the file store. */
  async *storedUris(): AsyncGenerator<string> {
    for await (const { span, summary } of this.#walk('payloads', Infinity)) {
      if (summary) yield* summary;
      else for await (const { entry } of this.valuesIn(span)) yield* storedUrisOf(entry);
    }
  }

  /** The values up to a position, without the segments that `isWanted` turns down. */
  async *values(isWanted: (outline: Outline) => boolean, through = Infinity): AsyncGenerator<Placed<Value>> {
    for await (const { span, summary } of this.#walk('outline', through))
      if (summary === undefined || isWanted(summary)) yield* this.valuesIn(span);
  }

  /** Nothing unless the span is one whole segment. */
  async outlineOf(held: Extent): Promise<Outline | undefined> {
    const [segment] = fullSegments(this.#stage, held);
    const isWhole = segment?.first === held.first && segment.last === held.last;
    return isWhole && unread(held, 0) > 0 ? this.#summary('outline', held) : undefined;
  }

  async *valuesIn({ first, last }: Span): AsyncGenerator<Placed<Value>> {
    for (let cursor = first - 1; cursor < last; ) {
      let batch: Placed<Value>[];
      try {
        batch = await this.#log.read(cursor, Math.min(BATCH, last - cursor), this.#signal);
      } catch (error) {
        if (!(error instanceof Damaged) || this.#onDamage === undefined) throw error;
        this.#onDamage(error);
        cursor = error.span.last;
        continue;
      }
      yield* batch.filter(({ position }) => position <= last);
      cursor = batch.at(-1)?.position ?? last;
    }
  }

  /** Spans that cover the log up to a position. Those at either end have no summary. */
  async *#walk<P extends Part>(
    part: P,
    through: number,
  ): AsyncGenerator<{ span: Span; summary?: Summary[P] }> {
    const extent = await this.#log.extent(this.#signal);
    let first = extent.first;
    for (const span of fullSegments(this.#stage, { first, last: Math.min(through, extent.last) })) {
      if (first < span.first) yield { span: { first, last: span.first - 1 } };
      const held = { ...extent, ...span };
      if (unread(held, 0) > 0) yield { span, summary: await this.#summary(part, held) };
      first = span.last + 1;
    }
    yield { span: { first, last: through } };
  }

  async #summary<P extends Part>(part: P, segment: Extent): Promise<Summary[P]> {
    const { files, environment, settings } = this.#stage;
    const stored = await this.#stored(part, segment);
    // A log that is not flushed can lose values and get others, and yet end in the same one. Payloads are at stake.
    if (stored && (stored.confirmed || part === 'outline')) return stored.content;
    const startedAt = environment.now();
    const { last, ...parts } = await summaryOf(files, this.valuesIn(segment), this.#signal);
    const summary: Summary = parts;
    // Fewer were read if damage or a trim came between.
    if (last === undefined || summary.outline.count !== unread(segment, 0)) return summary[part];
    const seal = this.#sealOf(segment, last);
    const isSame = stored?.seal === seal && JSON.stringify(stored.content) === JSON.stringify(summary[part]);
    const madeAt = isSame ? stored.madeAt : startedAt;
    const confirmed = startedAt - madeAt >= settings.sweepGraceMs;
    for (const each of isSame ? (confirmed ? [part] : []) : PARTS) {
      const name = nameOf(this.#log, segment, each);
      await this.#store({ version: VERSION, name, seal, madeAt, confirmed, content: summary[each] });
    }
    return summary[part];
  }

  async #stored<P extends Part>(part: P, segment: Extent): Promise<Stored<P> | undefined> {
    try {
      const name = nameOf(this.#log, segment, part);
      const stored = (await this.#task.summaries.get(name, this.#signal)) as Stored<P> | undefined;
      if (stored?.version !== VERSION) return undefined;
      const position = outside(segment.gaps ?? [], segment.last, -1);
      const [last] = await this.#log.read(position - 1, 1, this.#signal);
      return last?.position === position && this.#sealOf(segment, last.entry) === stored.seal
        ? stored
        : undefined;
    } catch (error) {
      // Above all no `NotFound` may pass, which the sweep would take for the loss of the log.
      if (error instanceof Unavailable || this.#signal.aborted) throw error;
      return undefined;
    }
  }

  #sealOf(segment: Extent, { id, createdAt, uri }: Value): string {
    const cuts = this.#task.unflushed?.cuts ?? 0;
    return this.#stage.environment.sha256(JSON.stringify([cuts, unread(segment, 0), id, createdAt, uri]));
  }

  /** A sweep must go on without it, above all when the disk is full. */
  async #store(stored: Stored<Part>): Promise<void> {
    try {
      this.#mayStore &&= (await lowDisk(this.#stage)) === undefined;
      if (this.#mayStore) await this.#task.summaries.put(stored.name, stored, this.#signal);
    } catch {
      this.#signal.throwIfAborted();
      this.#mayStore = false;
    }
  }
}

/** Drops the summaries of what has been trimmed, and of outputs that are gone. What fails is left for next time. */
export async function dropSpentSummaries(
  stage: Stage,
  { outputs, summaries }: TaskStore,
  signal: AbortSignal,
): Promise<void> {
  try {
    const count = await summaries.count(signal);
    if (count === 0) return;
    const wanted = new Set<string>();
    for (const log of outputs.values())
      for (const span of fullSegments(stage, await log.extent(signal)))
        for (const part of PARTS) wanted.add(nameOf(log, span, part));
    if (count <= wanted.size) return;
    const spent: string[] = [];
    for await (const stored of summaries.all(signal)) {
      const { name } = stored as Stored<Part>;
      if (!wanted.has(name)) spent.push(name);
    }
    await summaries.deleteAll(spent, signal);
  } catch {
    signal.throwIfAborted();
  }
}
