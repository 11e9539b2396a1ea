/** Who may run. Every task may always have one run, so none is starved; further ones share the agent's slots. */
import type { Table } from '../kit/decide.ts';
import type { TaskAddress } from './values/value.ts';

/** One attempt's wish for a slot. */
export interface SlotRequest extends TaskAddress {
  readonly id: string;
  readonly snapshot: number;
}

export interface RunSlots {
  readonly settings: { readonly maxRuns: number };
  /** Oldest first. */
  readonly awaitingSlot: readonly SlotRequest[];
  readonly holdingSlot: readonly SlotRequest[];
}

/** The oldest request of a task that has the fewest runs. */
export function nextForSlot({ awaitingSlot, holdingSlot }: RunSlots): { request: SlotRequest; runs: number } {
  const runs = new Map<string, number>();
  const runsOf = ({ pipeline, task }: SlotRequest): number => runs.get(`${pipeline}/${task}`) ?? 0;
  for (const held of holdingSlot) runs.set(`${held.pipeline}/${held.task}`, runsOf(held) + 1);
  const request = awaitingSlot.reduce((a, b) => (runsOf(b) < runsOf(a) ? b : a));
  return { request, runs: runsOf(request) };
}

export const granting: Table<RunSlots, 'wait' | 'grant'> = {
  name: 'granting',
  question: 'Does a waiting attempt get a run slot? Next is the oldest of the task that has the fewest runs.',
  rows: [
    {
      when: 'No attempt waits',
      holds: ({ awaitingSlot }) => awaitingSlot.length === 0,
      action: 'wait',
      reason: 'nothing waits for a run slot',
    },
    {
      when: 'The agent has `--max-runs` runs, and this task has one. A task with none may exceed the limit',
      holds: (slots) => slots.holdingSlot.length >= slots.settings.maxRuns && nextForSlot(slots).runs > 0,
      action: 'wait',
      reason: 'all {most} run slots are taken',
    },
  ],
  otherwise: { action: 'grant', reason: 'a run slot is free' },
  blanks: { most: ({ settings }) => settings.maxRuns },
};

export function afterGrant(slots: RunSlots): Omit<RunSlots, 'settings'> {
  const next = nextForSlot(slots).request;
  return {
    awaitingSlot: slots.awaitingSlot.filter((each) => each !== next),
    holdingSlot: [...slots.holdingSlot, next],
  };
}

export function afterLeaving(
  { awaitingSlot, holdingSlot }: RunSlots,
  id: string,
): Omit<RunSlots, 'settings'> {
  const stays = (request: SlotRequest): boolean => request.id !== id;
  return { awaitingSlot: awaitingSlot.filter(stays), holdingSlot: holdingSlot.filter(stays) };
}
