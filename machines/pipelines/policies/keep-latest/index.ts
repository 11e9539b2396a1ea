import type { InputSpec } from '../../spec.ts';
import type { Holding, Policy, PolicyTask } from '../policy.ts';
import { inSlot, slotFor, slotInputs } from '../slots.ts';

/** Gives each of a policy's snapshots the newest value of the inputs with `keep: latest`, and waits for the first. */
export function keepingLatest(task: PolicyTask, inner: Policy): Policy {
  const kept = slotInputs(task).filter(({ keep }) => keep);
  if (kept.length === 0) return inner;
  const empty = ({ slots }: Holding): InputSpec[] =>
    kept.filter(({ name }) => inSlot(slots, name).length === 0);
  const isOpen = (state: Holding): boolean => empty(state).length === 0;
  return {
    ...inner,
    accepts: (state, slot) => slot.keep !== undefined || (isOpen(state) && inner.accepts(state, slot)),
    admit(state, entrant, now) {
      const { name, keep } = slotFor(task, entrant.input);
      const { value } = entrant;
      if (keep === undefined) return inner.admit(state, entrant, now);
      return value ? { ...state, slots: { ...state.slots, [name]: [{ value, fresh: false }] } } : state;
    },
    nextCut(state, moment) {
      const cut = isOpen(state) ? inner.nextCut(state, moment) : undefined;
      if (cut === undefined) return undefined;
      return () => {
        const made = cut();
        if (made.unmatched || made.absent) return made;
        const latest = kept.map(
          ({ name }) => [name, inSlot(state.slots, name).map(({ value }) => value)] as const,
        );
        return { ...made, inputs: { ...made.inputs, ...Object.fromEntries(latest) } };
      };
    },
    deadline: (state, moment) => (isOpen(state) ? inner.deadline?.(state, moment) : undefined),
    resume(slots) {
      const latest = kept.map(
        ({ name }) =>
          [
            name,
            inSlot(slots, name)
              .slice(-1)
              .map(({ value }) => ({ value, fresh: false })),
          ] as const,
      );
      return { ...inner.resume(slots), ...Object.fromEntries(latest) };
    },
    lacking: (state) =>
      isOpen(state) ? inner.lacking(state) : empty(state).map(({ name }) => ({ input: name, count: 1 })),
  };
}
