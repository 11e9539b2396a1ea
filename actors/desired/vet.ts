import { messageOf } from '../../machines/kit/errors.ts';
import type { SourcesDeps } from './deps.ts';
import { approve, lossProblem, sameJson } from './plan.ts';
import type { DesiredStore } from './store.ts';

/** Declares each proposed change that drops no data. Gives whether any is left; rejects if one got no answer. */
export async function vet(deps: SourcesDeps, store: DesiredStore): Promise<boolean> {
  const verdicts = [...store.plan.proposals].map(async ([key, spec]) => {
    const [answer] = await Promise.allSettled([deps.losses(spec)]);
    await store.inTurn(async () => {
      const entry = store.plan.catalog.entries.find((each) => each.key === key);
      if (!entry || !sameJson(store.plan.proposals.get(key), spec)) return;
      try {
        if (answer.status === 'rejected') throw answer.reason;
        if (answer.value.length > 0) store.remark(key, [lossProblem(entry, answer.value)]);
        else await store.commit(approve(store.plan, new Set([key]), false));
      } catch (error) {
        const { file, line } = entry.document;
        const message = `the change to pipeline "${spec.name}" has to wait: ${messageOf(error)}`;
        store.remark(key, [{ severity: 'error', file, line, message }]);
        throw error;
      }
    });
  });
  await Promise.all(verdicts);
  return store.plan.proposals.size > 0;
}
