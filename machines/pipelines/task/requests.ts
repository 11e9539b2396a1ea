/** What users and other tasks ask of a task through its inbox. */
import type { TaskPlan } from '../plan.ts';
import { type Entrant, NOTHING_HELD, withQueued } from '../policies/held/held.ts';
import { inSlot, slotInputs } from '../policies/slots.ts';
import type { Inputs, SnapshotContents } from '../values/value.ts';
import { type Ledger, withSnapshot } from './ledger.ts';
import { entrantsOf, refitted } from './rewiring.ts';

export type TaskRequest = { readonly position: number } & (
  | ({ readonly kind: 'rerun' } & SnapshotContents)
  /** Gives these values to the policy again. */
  | { readonly kind: 'admit'; readonly inputs: Inputs }
  | ({ readonly kind: 'absent' } & Pick<Extract<Entrant, { absent: object }>, 'input' | 'absent'>)
  /** Closes the open groups. With `setAside`, those that cannot be closed are set aside. */
  | { readonly kind: 'flush'; readonly setAside?: boolean }
);

/** A rerun that names no value for a kept input gets the newest. */
function withKept({ spec }: TaskPlan, { slots }: Ledger, inputs: Inputs): Inputs {
  const lacking = slotInputs(spec).filter(({ name, keep }) => keep && !Object.hasOwn(inputs, name));
  const latest = lacking.map(({ name }) => [name, inSlot(slots, name).map(({ value }) => value)] as const);
  return { ...inputs, ...Object.fromEntries(latest) };
}

export function withRequest(plan: TaskPlan, before: Ledger, request: TaskRequest): Ledger {
  const ledger = { ...before, inboxCursor: request.position };
  const { held = NOTHING_HELD } = ledger;
  switch (request.kind) {
    case 'rerun': {
      const { window } = request;
      const inputs = withKept(plan, ledger, refitted(plan, request.inputs));
      return withSnapshot(ledger, { inputs, ...(window && { window }), fresh: 1, rerun: true });
    }
    case 'admit':
      return { ...ledger, held: withQueued(held, entrantsOf(plan, refitted(plan, request.inputs))) };
    case 'absent': {
      const { input, absent } = request;
      const isThere = plan.spec.inputs.some(({ name }) => name === input);
      return isThere ? { ...ledger, held: withQueued(held, [{ input, absent }]) } : ledger;
    }
    case 'flush': {
      const expiredThrough = request.setAside ? held.order : held.expiredThrough;
      return { ...ledger, held: { ...held, closedThrough: held.order, expiredThrough } };
    }
  }
}
