/**
 * What has been forwarded to a task. Receipts are in its inbox, beside their values, and retention sums them up in
 * the task's notes before it trims them. So taking a value is one write, and the notes have one writer.
 */
import { Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { type Delivery, withReceipt } from '../../../machines/pipelines/values/receipts.ts';
import type { InboxEntry, Placed, TaskStore } from '../../ports/links.ts';
import { entriesOf } from './reading.ts';

const VERSION = 1;
/** The note that says that there may be receipts. Other tasks' inboxes are trimmed unread. */
const IN_USE = 'forwarded';

/** A channel's receipts, up to a position of the inbox. */
interface Account {
  readonly version: number;
  readonly through: number;
  readonly deliveries: readonly Delivery[];
}

type Accounts = Map<string, Account>;

async function noted({ notes }: TaskStore, channel: string, signal?: AbortSignal): Promise<Account> {
  const note = (await notes.get(`${IN_USE} ${channel}`, signal)) as Account | undefined;
  if (note && note.version > VERSION)
    throw new Refused(`this task's notes have format ${note.version}, which needs a newer Troupe`);
  return note ?? { version: VERSION, through: 0, deliveries: [] };
}

async function enter(
  task: TaskStore,
  accounts: Accounts,
  { position, entry }: Placed<InboxEntry>,
  signal?: AbortSignal,
): Promise<void> {
  if (entry.kind !== 'value' || entry.receipt === undefined) return;
  const { channel } = entry.receipt;
  const account = accounts.get(channel) ?? (await noted(task, channel, signal));
  const deliveries = withReceipt(account.deliveries, entry.receipt);
  accounts.set(channel, position > account.through ? { ...account, through: position, deliveries } : account);
}

/** To be called before the inbox is trimmed through this position. */
export async function keepReceipts(task: TaskStore, through: number, signal: AbortSignal): Promise<void> {
  if ((await task.notes.get(IN_USE, signal)) === undefined) return;
  const accounts: Accounts = new Map();
  for await (const placed of entriesOf(task.inbox, 0, signal)) {
    if (placed.position > through) break;
    await enter(task, accounts, placed, signal);
  }
  for (const [channel, account] of accounts) await task.notes.put(`${IN_USE} ${channel}`, account, signal);
}

/** Follows a task's inbox, whichever agent writes to it, and reads each entry once. */
export class ReceiptBook {
  readonly #task: TaskStore;
  readonly #turns = new Turns();
  /** Of the channels that have a receipt in the inbox. The others are in the notes. */
  readonly #accounts: Accounts = new Map();
  #through = 0;
  #isInUse = false;

  constructor(task: TaskStore) {
    this.#task = task;
  }

  /** No receipt may be stored before this has been answered once. */
  deliveries(channel: string): Promise<readonly Delivery[]> {
    return this.#turns.next(async () => {
      if (!this.#isInUse) await this.#task.notes.put(IN_USE, { version: VERSION });
      this.#isInUse = true;
      await this.#catchUp();
      return (this.#accounts.get(channel) ?? (await noted(this.#task, channel))).deliveries;
    });
  }

  async #catchUp(): Promise<void> {
    const { inbox } = this.#task;
    const extent = await inbox.extent();
    const goal = extent.last;
    let { first } = extent;
    for (;;) {
      // What was trimmed unread is in the notes, which are then newer than these accounts.
      if (first > this.#through + 1) {
        this.#accounts.clear();
        this.#through = first - 1;
      }
      if (this.#through >= goal) break;
      const batch = await inbox.read(this.#through, Math.min(256, goal - this.#through));
      if (batch[0]?.position !== this.#through + 1) {
        // A trim has come between, or else these entries are lost.
        ({ first } = await inbox.extent());
        if (first > this.#through + 1) continue;
      }
      for (const placed of batch) await enter(this.#task, this.#accounts, placed);
      this.#through = batch.at(-1)?.position ?? goal;
    }
    for (const [channel, { through }] of this.#accounts) if (through < first) this.#accounts.delete(channel);
  }
}
