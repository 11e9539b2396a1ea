import { own } from '../../../kit/own.ts';
import { certain } from '../../../kit/invariant.ts';
import type { Family } from '../../ancestry/routes.ts';
import type { GroupingOf } from '../../spec.ts';
import { describeKeys, keyedId } from '../held/keyed.ts';
import type { Policy, PolicyTask } from '../policy.ts';
import { slotInputs } from '../slots.ts';
import { matching } from './matching.ts';

/** One value from each input, with equal keys. */
export function join(task: PolicyTask, { by, waitMs }: GroupingOf<'join'>): Policy {
  const slots = slotInputs(task).map(({ name }) => name);
  return matching(task, {
    shape: ['join', by],
    timer: waitMs === undefined ? undefined : { ms: waitMs },
    slotsOf: () => slots,
    match: ({ value }) => value && keyedId(value, by),
    describe: (id) => describeKeys(id, by),
  });
}

/** `AllNew` where branches meet again. Values that name no ancestor, as pushed ones, pair among themselves by arrival. */
export function byAncestor(task: PolicyTask, families: readonly Family[]): Policy {
  const familyOf = (id: string): Family => certain(families[Number.parseInt(id, 10)]);
  return matching(task, {
    shape: ['ancestor', families],
    slotsOf: (id) => familyOf(id).inputs,
    match({ input, value, absent }) {
      const index = families.findIndex(({ inputs }) => inputs.includes(input));
      if (index < 0) return undefined;
      const kinship = own((value ?? absent).descent ?? {}, certain(families[index]).ancestor);
      if (kinship === undefined) return value && { id: `${index}` };
      return { id: [index, kinship.id, ...kinship.path.map(([part]) => part + 1)].join(' ') };
    },
    describe(id) {
      const [, ancestor, ...parts] = id.split(' ');
      if (ancestor === undefined) return `a value that does not come from ${familyOf(id).ancestor}`;
      return `${parts.length > 0 ? `part ${parts.join('.')} of ` : ''}what came of ${ancestor}`;
    },
  });
}
