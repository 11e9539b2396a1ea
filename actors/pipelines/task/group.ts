import type { Clock } from '../../../machines/kit/tree.ts';
import { within } from '../../../machines/kit/waiting.ts';
import type { GroupOrder, GroupResults } from '../../../machines/pipelines/task/context.ts';
import { attemptTag, type OpenSnapshot } from '../../../machines/pipelines/task/ledger.ts';
import { whileStoring } from '../retention/references.ts';
import { compute } from '../runners/built-in-effects.ts';
import { sealed } from '../snapshot/sealing.ts';
import type { Stage } from '../stage.ts';

/** Attempts all at once, and gives the results of those that succeed in time. */
export function runGroup(
  stage: Stage,
  { plan, snapshots }: GroupOrder,
  signal: AbortSignal,
  clock: Clock,
): Promise<GroupResults> {
  const results: GroupResults[number][] = [];
  const attempt = async (snapshot: OpenSnapshot, until: AbortSignal): Promise<void> => {
    const { number, inputs, window } = snapshot;
    const order = {
      plan,
      tag: attemptTag(snapshot),
      snapshot: { number, inputs, ...(window && { window }) },
    };
    results.push([number, await sealed(stage, order, await compute(stage, order, until))]);
  };
  const ms = Math.min(stage.settings.groupPatienceMs, plan.spec.timeoutMs ?? Infinity);
  const error = (): Error => new Error('the group took too long');
  return whileStoring(stage, async () => {
    await within(clock, { ms, error, signal }, (until) =>
      Promise.allSettled(snapshots.map((snapshot) => attempt(snapshot, until))),
    ).catch(() => {});
    return [...results];
  });
}
