import { Corrupt } from '../../../machines/kit/errors.ts';
import type { Append } from '../../../machines/pipelines/task/context.ts';
import type { Arrival } from '../../../machines/pipelines/task/input.machine.ts';
import type { Moved } from '../../../machines/pipelines/task/intake.machine.ts';
import { sound } from '../../../machines/pipelines/task/ledger.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import type { TaskRequest } from '../../../machines/pipelines/task/requests.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import {
  type OutputAddress,
  refOf,
  type TaskAddress,
  type Value,
} from '../../../machines/pipelines/values/value.ts';
import type { InboxEntry, Placed } from '../../ports/links.ts';
import { forgetPassedAppends, sparing, whileStoring } from '../retention/references.ts';
import { outputLogOf, type Stage, taskStoreOf } from '../stage.ts';
import { reportDamage } from './damage.ts';
import { entryOf } from './entries.ts';
import { reportBadHeaders, valueOfEntry } from './inbox-values.ts';
import { unpacked } from './pages.ts';
import { appendWhatFits, fromOutside } from './publishing.ts';

export { readJournal } from './recovery.ts';

export async function appendToJournal(
  stage: Stage,
  { address, writer, revision, ledger, previous }: Append,
  signal: AbortSignal,
): Promise<number> {
  const store = taskStoreOf(stage, address);
  const { journal, key } = store;
  stage.unanswered.set(ledger, { key, revision });
  await store.unflushed?.reserve(ledger.lastSnapshot);
  const entry = await whileStoring(stage, () => entryOf(stage, store, sound(ledger), previous));
  const saved = await journal.append(writer, revision, entry, signal);
  forgetPassedAppends(stage, key, saved);
  return saved;
}

export async function readLink(
  stage: Stage,
  { source, after }: { source: OutputAddress; after: number },
  signal: AbortSignal,
): Promise<Arrival[]> {
  const read = await outputLogOf(stage, source)
    .read(after, stage.settings.batchSize, signal)
    .catch((error: unknown) => {
      throw error instanceof Damaged ? new Corrupt(reportDamage(stage, source, error.message)) : error;
    });
  return read.map(({ position, entry }) => ({ position, value: refOf(entry) }));
}

async function requestIn(
  stage: Stage,
  { position, entry }: Placed<InboxEntry>,
  signal: AbortSignal,
): Promise<TaskRequest | undefined> {
  if (entry.kind === 'absent' || entry.kind === 'flush') return { ...entry, position };
  if (entry.kind !== 'rerun' && entry.kind !== 'admit') return undefined;
  return { kind: entry.kind, position, ...(await unpacked(stage.files, entry, signal)) };
}

export async function moveValues(
  stage: Stage,
  { address, after }: { address: TaskAddress; after: number },
  signal: AbortSignal,
): Promise<Moved> {
  const store = taskStoreOf(stage, address);
  const read = await store.inbox.read(after, stage.settings.batchSize, signal);
  const values: Value[] = [];
  const positions: number[] = [];
  const requests: TaskRequest[] = [];
  let through = after;
  for (const placed of read) {
    const { position, entry } = placed;
    const request = await requestIn(stage, placed, signal);
    if (request === undefined && requests.length > 0) break;
    if (request !== undefined) {
      requests.push(request);
      // A large one takes much memory.
      if ('more' in entry) break;
      continue;
    }
    through = position;
    const value = await valueOfEntry(stage, address, store, placed);
    if (value === undefined) continue;
    values.push(await fromOutside(stage, value));
    positions.push(position);
  }
  let moved: Moved = {
    through,
    next:
      requests.length > 0 ? { kind: 'requests', requests } : { kind: read.length > 0 ? 'more' : 'nothing' },
  };
  const { count, blocked } = await sparing(stage, values, () =>
    appendWhatFits(stage, address, values, signal),
  );
  if (blocked !== undefined)
    moved = { through: (positions[count] ?? after + 1) - 1, next: { kind: 'blocked', reason: blocked } };
  for (const { position, entry } of read) {
    if (position <= moved.through) reportBadHeaders(stage, address, store, { position, entry });
    if (position > moved.through || entry.kind !== 'unreadable' || entry.padding) continue;
    const message = `an entry of its inbox is lost, and what it held must be sent again: ${entry.reason}`;
    stage.environment.report(taskNotice(address, { type: 'nats.lost', level: 'error', message }));
  }
  return moved;
}
