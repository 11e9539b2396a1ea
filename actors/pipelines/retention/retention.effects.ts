import { DiskFull, messageOf, Unavailable } from '../../../machines/kit/errors.ts';
import { linksFrom } from '../../../machines/pipelines/plan.ts';
import type { RetentionRule } from '../../../machines/pipelines/spec.ts';
import { cursorOf, type Ledger } from '../../../machines/pipelines/task/ledger.ts';
import type { Log, PipelineStore, TaskStore } from '../../ports/links.ts';
import { forgetOldResults } from '../snapshot/cache-effects.ts';
import type { Stage } from '../stage.ts';
import { lowDisk } from '../task/backpressure.ts';
import { passingDamage } from '../task/damage.ts';
import { entriesOf, ledgerOf, type OnDamage } from '../task/reading.ts';
import { keepReceipts } from '../task/receipts.ts';
import { graceOf, neededUris } from './references.ts';
import { lastOverSize, type Spent } from './size-rule.ts';

/** Reports why a part of a round failed, so that the rest can go on. An outage has an event of its own. */
export function reportingFailure(
  stage: Stage,
  signal: AbortSignal,
  pipeline?: string,
): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof Unavailable || signal.aborted) throw error;
    const what = pipeline === undefined ? 'no payload is removed' : `${pipeline}: its values are not trimmed`;
    const message = `${what}: ${messageOf(error)}`;
    stage.environment.report({ type: 'retention.failed', level: 'error', pipeline, message });
  };
}

/** The last position, up to `through`, such that all entries so far were stored before `cutoff`. */
async function lastBefore<T>(
  log: Log<T>,
  through: number,
  cutoff: number,
  timeOf: (entry: T) => string,
  signal: AbortSignal,
  onDamage?: OnDamage,
): Promise<number> {
  let last = 0;
  for await (const { position, entry } of entriesOf(log, 0, signal, onDamage)) {
    if (position > through || Date.parse(timeOf(entry)) >= cutoff) break;
    last = position;
  }
  return last;
}

async function trimTo<T>(
  log: Log<T>,
  through: number,
  signal: AbortSignal,
  before?: () => Promise<void>,
): Promise<boolean> {
  if (through < Math.max(1, (await log.extent(signal)).first)) return false;
  try {
    await before?.();
    await log.trim(through, signal);
  } catch (error) {
    // The trim of another log may make the room.
    if (!(error instanceof DiskFull)) throw error;
  }
  return true;
}

async function applyRule(
  stage: Stage,
  spent: readonly Spent[],
  { maxAgeMs, maxBytes }: RetentionRule,
  signal: AbortSignal,
): Promise<boolean> {
  const bySize = maxBytes === undefined ? undefined : await lastOverSize(stage, spent, maxBytes, signal);
  let trimmed = false;
  for (const { log, through, onDamage } of spent) {
    const cutoff = stage.environment.now() - (maxAgeMs ?? 0);
    const byAge =
      maxAgeMs === undefined
        ? 0
        : await lastBefore(log, through, cutoff, ({ createdAt }) => createdAt, signal, onDamage);
    if (await trimTo(log, Math.max(byAge, bySize?.get(log) ?? 0), signal)) trimmed = true;
  }
  return trimmed;
}

/** Entries that were moved on stay for a while, because they are what remembers idempotency keys. */
async function trimInbox(
  { settings, environment }: Stage,
  task: TaskStore,
  { inboxCursor }: Ledger,
  signal: AbortSignal,
): Promise<void> {
  const { inbox } = task;
  const trim = (through: number): Promise<boolean> =>
    trimTo(inbox, through, signal, () => keepReceipts(task, through, signal));
  await trim(inboxCursor - settings.keyKeepCount);
  const cutoff = environment.now() - settings.keyKeepMs;
  await trim(await lastBefore(inbox, inboxCursor, cutoff, ({ storedAt }) => storedAt, signal));
}

export async function trimPipeline(
  stage: Stage,
  { spec, tasks }: PipelineStore,
  diskIsLow: boolean,
  signal: AbortSignal,
): Promise<boolean> {
  const ledgers = new Map<string, Ledger>();
  for (const [name, task] of tasks) {
    const ledger = await ledgerOf(task, signal);
    ledgers.set(name, ledger);
    await trimInbox(stage, task, ledger, signal);
    if (spec.tasks.some((each) => each.name === name && each.executor))
      await forgetOldResults(stage, task, signal);
  }
  const intermediates: Spent[] = [];
  const results: Spent[] = [];
  for (const [name, task] of tasks) {
    const onDamage = passingDamage(stage, { pipeline: spec.name, task: name });
    for (const [output, log] of task.outputs) {
      const cursors = linksFrom(spec, name, output).map(({ key, to }) => {
        const reader = ledgers.get(to.task);
        return reader === undefined ? 0 : cursorOf(reader, key);
      });
      const through = Math.min((await log.extent(signal)).last, ...cursors);
      (cursors.length > 0 ? intermediates : results).push({ task, log, through, onDamage });
    }
  }
  const freed = await applyRule(
    stage,
    intermediates,
    diskIsLow ? { maxBytes: 0 } : spec.retention.intermediates,
    signal,
  );
  return (await applyRule(stage, results, spec.retention.results, signal)) || freed;
}

export async function trimLogs(stage: Stage, signal: AbortSignal): Promise<{ trimmed: boolean }> {
  const diskIsLow = (await lowDisk(stage)) !== undefined;
  let trimmed = false;
  for (const store of Array.from(stage.stores.values()))
    if (
      await trimPipeline(stage, store, diskIsLow, signal).catch(
        reportingFailure(stage, signal, store.spec.name),
      )
    )
      trimmed = true;
  return { trimmed };
}

export async function sweepPayloads(
  stage: Stage,
  liveLedgers: () => Ledger[],
  signal: AbortSignal,
): Promise<void> {
  // Run against another NATS server, the agent would take all the first one's payloads for garbage.
  for (const [key, { pipeline }] of await stage.owners.all()) {
    if ((await stage.links.taskOf(key, signal)) !== undefined) continue;
    const cause = `this NATS server lacks the data that ${pipeline} had before`;
    const advice = `go back to the earlier server, or give that data up with "troupe delete --purge ${pipeline}"`;
    stage.environment.report({
      type: 'retention.paused',
      level: 'warn',
      pipeline,
      message: `no payload is removed, since ${cause}: ${advice}`,
    });
    return;
  }
  // With no pipeline open, no payload can be on its way into one.
  const graceMs = stage.stores.size === 0 ? 0 : graceOf(stage);
  const swept = await stage.files
    .sweep(neededUris(stage, liveLedgers, signal), graceMs)
    .catch(reportingFailure(stage, signal));
  if (!swept?.removed) return;
  stage.environment.report({
    type: 'retention.swept',
    level: 'debug',
    message: `removed ${swept.removed} payloads, ${swept.freedBytes} bytes`,
  });
}
