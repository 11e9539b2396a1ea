import { checkedLedger, type Ledger } from '../../../machines/pipelines/task/ledger.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import type { Log, Placed, TaskStore } from '../../ports/links.ts';

const BATCH = 256;

export type OnDamage = (damage: Damaged) => unknown;

/** The entries past `after`, until the log's end. With `onDamage` it goes on behind those that cannot be read. */
export async function* entriesOf<T>(
  log: Log<T>,
  after: number,
  signal?: AbortSignal,
  onDamage?: OnDamage,
): AsyncGenerator<Placed<T>> {
  for (let cursor = after; ; ) {
    let batch: Placed<T>[];
    try {
      batch = await log.read(cursor, BATCH, signal);
    } catch (error) {
      if (!(error instanceof Damaged) || onDamage === undefined) throw error;
      onDamage(error);
      cursor = error.span.last;
      continue;
    }
    const last = batch.at(-1);
    if (last === undefined) return;
    yield* batch;
    cursor = last.position;
  }
}

/** A large one is only an outline: its rows are left out, and its values have just their ids. See `wholeLedger`. */
export async function ledgerOf(store: TaskStore, signal?: AbortSignal): Promise<Ledger> {
  return checkedLedger((await store.journal.latest<Ledger>(signal))?.state);
}
