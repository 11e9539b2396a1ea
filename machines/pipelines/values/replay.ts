import { Refused } from '../../kit/errors.ts';
import { counted } from '../changes.ts';
import type { TaskPlan } from '../plan.ts';
import { slotInputs } from '../policies/slots.ts';
import { slotsOfValue } from '../task/rewiring.ts';
import type { Inputs, ValueRef } from './value.ts';

/** Deals chosen values into whole snapshots, in the order given. Each goes to every input that reads its output. */
export function snapshotsOf(plan: TaskPlan, values: readonly ValueRef[]): Inputs[] {
  const queues = slotInputs(plan.spec)
    .filter((input) => !input.keep)
    .map((input) => ({
      input,
      left: values.flatMap((value) =>
        slotsOfValue(plan, value)
          .filter((slot) => slot === input.name)
          .map(() => value),
      ),
    }));
  const snapshots: Inputs[] = [];
  while (queues.some(({ left }) => left.length > 0)) {
    const short = queues.find(({ input, left }) => left.length < input.min);
    if (short !== undefined) {
      const missing = counted(short.input.min - short.left.length, 'more value');
      throw new Refused(
        `these values make no whole snapshots of ${plan.task}: ${short.input.name} needs ${missing}`,
      );
    }
    snapshots.push(
      Object.fromEntries(queues.map(({ input, left }) => [input.name, left.splice(0, input.max)])),
    );
  }
  return snapshots;
}
