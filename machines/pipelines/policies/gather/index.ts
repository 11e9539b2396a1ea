/**
 * All that descends from one snapshot. A step that gives n values gives each 1/n of its own share, and one that
 * gives none reports its share as absent. So an input is complete exactly when its shares add up to 1.
 */
import { certain } from '../../../kit/invariant.ts';
import { own } from '../../../kit/own.ts';
import type { GroupingOf } from '../../spec.ts';
import { counted } from '../../values/extent.ts';
import type { Kinship } from '../../values/value.ts';
import {
  type Group,
  groupAt,
  type GroupMember,
  membersOf,
  READY,
  withMember,
  withRefusal,
} from '../held/held.ts';
import { keyed } from '../held/keyed.ts';
import type { Policy, PolicyTask } from '../policy.ts';

/** As `numerator/denominator`, in lowest terms. */
type Share = string;

interface Gathering extends Group {
  readonly shares: Readonly<Record<string, Share>>;
}

const [NONE, WHOLE] = ['0/1', '1/1'];

function partsOf(share: Share = NONE): [bigint, bigint] {
  return share.split('/').map(BigInt) as [bigint, bigint];
}

function added(share: Share | undefined, { path }: Kinship): Share {
  const [above, below] = partsOf(share);
  const of = path.reduce((product, [, count]) => product * BigInt(count), 1n);
  const [numerator, denominator] = [above * of + below, below * of];
  let [divisor, rest] = [denominator, numerator];
  while (rest > 0n) [divisor, rest] = [rest, divisor % rest];
  return `${numerator / divisor}/${denominator / divisor}`;
}

/** Sorts in the order in which the parts were made. */
function placeOf({ path }: Kinship): string {
  return path.map(([index]) => index.toString(36).padStart(6, '0')).join('');
}

export function gather(task: PolicyTask, { task: origin }: GroupingOf<'gather'>): Policy {
  const kinshipOf = ({ value, absent }: GroupMember): Kinship | undefined =>
    own((value ?? absent).descent ?? {}, origin);
  const titleOf = ({ id, name }: Kinship): string =>
    `${name === undefined ? '' : `${JSON.stringify(name)} in `}snapshot ${id} of ${origin}`;

  return keyed(task, {
    shape: ['gather', origin],
    isOpenEnded: false,
    admit(state, member, now) {
      const { held } = state;
      const refuse = (reason: string): typeof state =>
        member.value ? { ...state, held: withRefusal(held, [member], reason) } : state;
      const kinship = kinshipOf(member);
      if (kinship === undefined)
        return refuse(
          `the value does not descend from a snapshot of ${origin} that was made for this gather`,
        );
      const place = `${placeOf(kinship)}\n${member.input}\n`;
      if (!membersOf(held, kinship.id, place).next().done)
        return refuse(`${titleOf(kinship)} has this part already`);
      const { stamp = now, shares: before = {} } = groupAt<Gathering>(held, kinship.id) ?? {};
      const shares = { ...before, [member.input]: added(own(before, member.input), kinship) };
      const isWhole = task.inputs.every(({ name }) => own(shares, name) === WHOLE);
      return {
        ...state,
        held: withMember<Gathering>(held, kinship.id, place, member, {
          shares,
          stamp: isWhole ? READY : stamp,
        }),
      };
    },
    describe(held, id, group) {
      const kinship = certain(kinshipOf(certain(membersOf(held, id).next().value)[1]));
      const [first] = kinship.path;
      if (first === undefined || task.inputs.length > 1)
        return `${titleOf(kinship)} has only ${counted(group.size, 'part')}`;
      const [above, below] = partsOf(Object.values((group as Gathering).shares)[0]);
      return `${titleOf(kinship)} has ${(above * BigInt(first[1])) / below} of its ${first[1]} parts`;
    },
    flawOf(members) {
      const lost = members.filter(({ absent }) => absent?.discarded);
      if (lost[0] === undefined) return undefined;
      return `${titleOf(certain(kinshipOf(lost[0])))} lacks ${counted(lost.length, 'discarded part')}; a retry by its id runs it with the rest`;
    },
  });
}
