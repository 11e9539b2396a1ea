/** What a task remembers of the snapshots that another agent has forwarded to it. */

/** A sender that restarts repeats at most the snapshots in its ledger, which are fewer than this. */
const WHOLE_KEPT = 64;
/** These were set aside part of the way, and wait for a retry. */
const UNFINISHED_KEPT = 1000;

export interface Delivery {
  readonly snapshot: number;
  readonly fingerprint: string;
  readonly total: number;
  /** How many of its values are stored. */
  readonly have: number;
}

/** It is stored in one write with its value, so no crash can part them. */
export interface Receipt extends Delivery {
  /** The output and the sender. */
  readonly channel: string;
}

type Asked = Pick<Delivery, 'snapshot' | 'fingerprint'>;

function isWhole({ have, total }: Delivery): boolean {
  return have >= total;
}

/**
 * A number alone would not do: a sender that is restored from a backup gives it to other values. The same values
 * under a new number are a retry if some are missing, and otherwise a replay, which is delivered afresh.
 */
export function deliveryOf(
  known: readonly Delivery[],
  { snapshot, fingerprint }: Asked,
): Delivery | undefined {
  const alike = known.filter((each) => each.fingerprint === fingerprint);
  return alike.find((each) => each.snapshot === snapshot) ?? alike.find((each) => !isWhole(each));
}

/** Oldest first. */
export function withReceipt(known: readonly Delivery[], { channel: _, ...news }: Receipt): Delivery[] {
  const before = deliveryOf(known, news);
  const all = [
    ...known.filter((each) => each !== before),
    { ...news, have: Math.max(news.have, before?.have ?? 0) },
  ];
  return [
    ...all.filter((each) => !isWhole(each)).slice(-UNFINISHED_KEPT),
    ...all.filter(isWhole).slice(-WHOLE_KEPT),
  ];
}
