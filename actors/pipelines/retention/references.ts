import { Corrupt, NotFound } from '../../../machines/kit/errors.ts';
import {
  emptyLedger,
  type Ledger,
  type Produced,
  type Result,
} from '../../../machines/pipelines/task/ledger.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import type {
  PackedContents,
  Page,
  TaskAddress,
  ValueRef,
} from '../../../machines/pipelines/values/value.ts';
import type { TaskStore } from '../../ports/links.ts';
import type { Stage } from '../stage.ts';
import { passingDamage } from '../task/damage.ts';
import { pagesOf, refsInLedger } from '../task/entries.ts';
import { readPage, refsInContents } from '../task/pages.ts';
import { entriesOf, ledgerOf } from '../task/reading.ts';
import { dropSpentSummaries, Segments } from './segments.ts';

/** The values that a task keeps its own copy of, and which therefore outlive a trim of their log. */
export async function* heldRefs(
  { files }: Stage,
  task: TaskStore,
  ledger: Ledger,
  signal?: AbortSignal,
): AsyncGenerator<ValueRef> {
  yield* refsInLedger(files, ledger);
  for await (const snapshot of task.setAside.all(signal)) yield* refsInContents(files, snapshot);
}

async function* urisInContents({ files }: Stage, contents: PackedContents): AsyncGenerator<string> {
  yield* urisOf(contents.more);
  for await (const { uri } of refsInContents(files, contents)) yield uri;
}

function urisOf(pages: readonly Page[] = []): string[] {
  return pages.map(({ uri }) => uri);
}

export async function* urisInResult(
  stage: Stage,
  { pages, values, aside }: Pick<Result, 'pages' | 'values' | 'aside'>,
): AsyncGenerator<string> {
  // A builder moves values into pages meanwhile, so take both lists now.
  const [pageUris, valueUris] = [pages.map(({ uri }) => uri), values.map(({ uri }) => uri)];
  yield* valueUris;
  yield* urisOf(aside);
  for (const uri of pageUris) {
    yield uri;
    for (const produced of await readPage<Produced>(stage.files, uri)) yield produced.uri;
  }
}

async function* urisInResults(stage: Stage, { open }: Ledger): AsyncGenerator<string> {
  for (const { outcome } of open) {
    if (outcome?.kind !== 'succeeded') continue;
    yield* urisInResult(stage, { ...outcome, pages: [] });
    for (const page of outcome.pages) {
      try {
        yield* urisInResult(stage, { pages: [page], values: [] });
      } catch (error) {
        // A lost page names nothing. Its task says so when it comes to publish it.
        if (!(error instanceof Corrupt)) throw error;
      }
    }
  }
}

async function* urisInLedger(stage: Stage, ledger: Ledger): AsyncGenerator<string> {
  yield* urisInResults(stage, ledger);
  yield* urisOf(pagesOf(ledger));
  for await (const { uri } of refsInLedger(stage.files, ledger)) yield uri;
}

/** A value that cannot be read keeps no payload: nothing could tell which. */
export async function* urisInTask(
  stage: Stage,
  address: TaskAddress,
  task: TaskStore,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const unlessGone = (error: unknown): undefined => {
    if (!(error instanceof NotFound)) throw error;
    const message = `${error.message}, so the payloads that only it named are removed`;
    stage.environment.report(taskNotice(address, { type: 'nats.lost', level: 'error', message }));
  };
  const ledger = (await ledgerOf(task, signal).catch(unlessGone)) ?? emptyLedger;
  yield* urisInLedger(stage, ledger);
  for await (const snapshot of task.setAside.all(signal)) yield* urisInContents(stage, snapshot);
  try {
    for await (const { entry } of entriesOf(task.inbox, ledger.inboxCursor, signal)) {
      if (entry.kind === 'value') yield entry.payload.uri;
      if (entry.kind === 'rerun' || entry.kind === 'admit') yield* urisInContents(stage, entry);
    }
  } catch (error) {
    unlessGone(error);
  }
  for (const log of task.outputs.values()) {
    try {
      yield* new Segments(stage, task, log, signal, passingDamage(stage, address)).storedUris();
    } catch (error) {
      unlessGone(error);
    }
  }
}

/** Keeps these payloads from the sweep until `work` ends. It may add more to the list. */
export async function sparing<T>(
  { arriving }: Stage,
  payloads: readonly { readonly uri: string }[],
  work: () => Promise<T>,
): Promise<T> {
  arriving.add(payloads);
  try {
    return await work();
  } finally {
    arriving.delete(payloads);
  }
}

/** Keeps what `work` stores from the sweep until it ends. The caller must name it somewhere at once after that. */
export async function whileStoring<T>({ storing, environment }: Stage, work: () => Promise<T>): Promise<T> {
  const call = { since: environment.now() };
  storing.add(call);
  try {
    return await work();
  } finally {
    storing.delete(call);
  }
}

/** The grace counts from the start of the oldest such work, or a step of the clock would age what it has stored. */
export function graceOf({ storing, environment, settings }: Stage): number {
  const now = environment.now();
  return settings.sweepGraceMs + [...storing].reduce((most, { since }) => Math.max(most, now - since), 0);
}

/** The payloads of this agent's arrivals and results under way, and of its live ledgers. */
export async function* urisInHand(stage: Stage, liveLedgers: () => Ledger[]): AsyncGenerator<string> {
  yield* [...stage.arriving].flat().map(({ uri }) => uri);
  for (const builder of Array.from(stage.building)) yield* urisInResult(stage, builder);
  for (const ledger of liveLedgers()) yield* urisInLedger(stage, ledger);
}

/** An append may yet land until the journal is past its revision, by this agent's hand or by another's. */
export function forgetPassedAppends({ unanswered }: Stage, taskKey: string, newest: number): void {
  for (const [ledger, { key, revision }] of unanswered)
    if (key === taskKey && revision < newest) unanswered.delete(ledger);
}

async function* urisInUnanswered(stage: Stage, task: TaskStore, signal: AbortSignal): AsyncGenerator<string> {
  const appends = [...stage.unanswered].filter(([, { key }]) => key === task.key);
  if (appends.length === 0) return;
  const newest = (await task.journal.latest(signal))?.revision ?? 0;
  forgetPassedAppends(stage, task.key, newest);
  for (const [ledger, { revision }] of appends) if (revision >= newest) yield* urisInLedger(stage, ledger);
}

/**
 * Every payload that something still needs. Places are read in the order in which references move (result
 * under way, live ledger, unanswered append, journal, set aside, inbox, output), so one that moves meanwhile
 * is not missed.
 */
export async function* neededUris(
  stage: Stage,
  liveLedgers: () => Ledger[],
  signal: AbortSignal,
): AsyncGenerator<string> {
  yield* urisInHand(stage, liveLedgers);
  for (const name of await stage.links.pipelines(signal)) {
    const store = await stage.links.find(name, signal);
    for (const [taskName, task] of store?.tasks ?? []) {
      yield* urisInUnanswered(stage, task, signal);
      yield* urisInTask(stage, { pipeline: name, task: taskName }, task, signal);
      await dropSpentSummaries(stage, task, signal);
    }
  }
}
