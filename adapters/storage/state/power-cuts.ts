/** Notices that the machine went down while an agent had writes that were acknowledged and not flushed. */
import type { Records } from '../../../actors/ports/state.ts';
import type { Notice } from '../../../machines/kit/events.ts';

const KEY = 'cuts';
const NOTICE: Notice = {
  type: 'agent.unflushed',
  level: 'error',
  message:
    'the machine went down while the agent ran with --no-sync: what pipelines took in or did in its last minutes ' +
    'may be lost, or be done again',
};

export interface CutRecord {
  readonly count: number;
  /** The boot in which an agent began to run without flushing, and has not stopped cleanly since. */
  readonly unflushedIn?: string;
  /** The boot that followed the last cut. */
  readonly recoveredIn?: string;
}

export interface PowerCuts {
  readonly count: number;
  /** The machine has not restarted since it came back from the last one. */
  readonly isRecent: boolean;
  /** What to tell the user, if this start is the first since. */
  readonly notice?: Notice;
  /** To be called once all that this agent wrote to NATS is on the disk. */
  flushed(): Promise<void>;
}

export async function countPowerCuts(
  records: Records<CutRecord>,
  bootId: string,
  sync: boolean,
): Promise<PowerCuts> {
  const found = (await records.get(KEY)) ?? { count: 0 };
  const wasCut = found.unflushedIn !== undefined && found.unflushedIn !== bootId;
  const before = wasCut ? { count: found.count + 1, recoveredIn: bootId } : found;
  const record: CutRecord = sync ? before : { ...before, unflushedIn: bootId };
  if (JSON.stringify(record) !== JSON.stringify(found)) await records.put(KEY, record);
  return {
    count: record.count,
    isRecent: record.recoveredIn === bootId,
    notice: wasCut ? NOTICE : undefined,
    async flushed() {
      if (record.unflushedIn !== undefined) await records.put(KEY, { ...record, unflushedIn: undefined });
    },
  };
}
