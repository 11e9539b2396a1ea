/**
 * The values that a task holds outside its slots: in groups, or in a queue before them. The rows are
 * - `g` ID: a group;
 * - `q` STAMP ORDER: a group's id, so that the first is the next to be due;
 * - `v` ID PLACE: a member of a group;
 * - `w` INPUT ORDER: an entrant in the queue.
 * A policy may keep rows of its own under other letters.
 */
import { certain } from '../../../kit/invariant.ts';
import { own } from '../../../kit/own.ts';
import type { Absence } from '../../ancestry/descent.ts';
import type { ValueRef } from '../../values/value.ts';
import {
  firstUnder,
  LOWEST,
  type Rows,
  rowAt,
  rowsUnder,
  sortable,
  withoutRow,
  withoutRowsUnder,
  withRow,
} from './rows.ts';

/** What comes to an input: a value, or the news that one will not come. */
export type Entrant = { readonly input: string } & (
  | { readonly value: ValueRef; readonly absent?: undefined }
  | { readonly value?: undefined; readonly absent: Absence }
);

export type GroupMember = Entrant & {
  readonly order: number;
  /** When it was admitted, where the policy needs that. */
  readonly since?: number;
};

export interface Group {
  readonly order: number;
  /** What its turn is counted from: mostly a time. */
  readonly stamp: number;
  /** Of its members. */
  readonly size: number;
  /** Why its values are set aside, once it is ready. */
  readonly refusal?: string;
}

export interface HeldValues {
  /** Of the policy that filled the rows. Another one admits their values afresh. */
  readonly shape: string;
  readonly rows: Rows;
  /** The values in the rows, by input. */
  readonly counts: Readonly<Record<string, number>>;
  readonly groups: number;
  readonly queued: number;
  /** The last order that was given out. */
  readonly order: number;
  /** The groups up to this order were flushed. */
  readonly closedThrough: number;
  /** Those up to this order are set aside if a flush does not close them. */
  readonly expiredThrough: number;
}

/** The stamp of a group whose turn has come. */
export const READY = LOWEST;

export const NOTHING_HELD: HeldValues = {
  shape: '',
  rows: undefined,
  counts: {},
  groups: 0,
  queued: 0,
  order: 0,
  closedThrough: 0,
  expiredThrough: 0,
};

export function heldCount({ counts }: Pick<HeldValues, 'counts'> = NOTHING_HELD): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

function recounted(
  counts: HeldValues['counts'],
  entrants: readonly Entrant[],
  step: 1 | -1,
): HeldValues['counts'] {
  const next = { ...counts };
  for (const { input, value } of entrants) if (value) next[input] = (own(next, input) ?? 0) + step;
  return next;
}

/** Joined, since a concatenation keeps its pieces in memory too. An id holds no line break. */
const keyOf = (...parts: string[]): string => parts.join('');
const turnOf = ({ stamp, order }: Group): string => keyOf('q', sortable(stamp), sortable(order));
const membersKey = (id: string, place = ''): string => keyOf('v', id, '\n', place);

export function groupAt<G extends Group = Group>({ rows }: HeldValues, id: string): G | undefined {
  return rowAt<G>(rows, `g${id}`);
}

/** The ids of the groups that have this prefix. */
export function* groupIds({ rows }: HeldValues, prefix: string): Generator<string, undefined> {
  for (const [key] of rowsUnder(rows, `g${prefix}`)) yield key.slice(1);
}

/** In the order of their turns, from this stamp on. */
export function* groupsInTurn(
  held: HeldValues,
  stamp = READY,
): Generator<[id: string, group: Group], undefined> {
  for (const [, id] of rowsUnder<string>(held.rows, 'q', `q${sortable(stamp)}`))
    yield [id, certain(groupAt(held, id))];
}

export function* membersOf(
  { rows }: HeldValues,
  id: string,
  place = '',
): Generator<[key: string, member: GroupMember], undefined> {
  yield* rowsUnder<GroupMember>(rows, membersKey(id, place));
}

/** Makes a group, or changes it. */
export function withGroup<G extends Group>(held: HeldValues, id: string, change: Partial<G>): HeldValues {
  const before = groupAt(held, id);
  const group = Object.assign({ order: held.order, stamp: READY, size: 0 }, before, change);
  let rows = withRow(held.rows, keyOf('g', id), group);
  if (before?.stamp !== group.stamp || before.order !== group.order)
    rows = withRow(before ? withoutRow(rows, turnOf(before)) : rows, turnOf(group), id);
  return { ...held, rows, groups: held.groups + (before ? 0 : 1) };
}

/** Members come out in the order of their places. */
export function withMember<G extends Group>(
  held: HeldValues,
  id: string,
  place: string,
  member: GroupMember,
  change: Partial<G>,
): HeldValues {
  const rows = withRow(held.rows, membersKey(id, place), member);
  const size = (groupAt(held, id)?.size ?? 0) + 1;
  return withGroup(
    { ...held, rows, counts: recounted(held.counts, [member], 1) },
    id,
    Object.assign({}, change, { size }),
  );
}

export function withoutMember(held: HeldValues, id: string, key: string, member: GroupMember): HeldValues {
  const left = { ...held, rows: withoutRow(held.rows, key), counts: recounted(held.counts, [member], -1) };
  const size = certain(groupAt(held, id)).size - 1;
  return size === 0 ? withoutGroup(left, id).left : withGroup(left, id, { size });
}

export interface Removal {
  readonly members: readonly GroupMember[];
  readonly left: HeldValues;
}

export function withoutGroup(held: HeldValues, id: string): Removal {
  const members = Array.from(membersOf(held, id), ([, member]) => member);
  const turn = turnOf(certain(groupAt(held, id)));
  const rows = withoutRowsUnder(withoutRow(withoutRow(held.rows, turn), `g${id}`), membersKey(id));
  return {
    members,
    left: { ...held, rows, groups: held.groups - 1, counts: recounted(held.counts, members, -1) },
  };
}

/** Puts members that can make no snapshot into a group of their own, which is the next to be set aside. */
export function withRefusal(held: HeldValues, members: readonly GroupMember[], refusal: string): HeldValues {
  const id = `!${held.order}`;
  return members.reduce(
    (next, member, index) => withMember(next, id, sortable(index), member, { refusal }),
    held,
  );
}

/** For what does not come by a link: it is admitted before the link's next value. */
export function withQueued(held: HeldValues, entrants: readonly Entrant[]): HeldValues {
  let { rows, order } = held;
  for (const { input, value, absent } of entrants) {
    order += 1;
    rows = withRow(rows, keyOf('w', input, '\n', sortable(order)), { input, value, absent, order });
  }
  return {
    ...held,
    rows,
    order,
    queued: held.queued + entrants.length,
    counts: recounted(held.counts, entrants, 1),
  };
}

export function nextQueued(
  held: HeldValues,
  input: string,
): { entrant: Entrant; left: () => HeldValues } | undefined {
  const [key, entrant] = firstUnder<Entrant>(held.rows, `w${input}\n`) ?? [];
  if (key === undefined || entrant === undefined) return undefined;
  const left = (): HeldValues => ({
    ...held,
    rows: withoutRow(held.rows, key),
    queued: held.queued - 1,
    counts: recounted(held.counts, [entrant], -1),
  });
  return { entrant, left };
}

/** The member that a row holds, if it is of that kind. */
export function memberIn(key: string, value: unknown): GroupMember | undefined {
  return key[0] === 'v' || key[0] === 'w' ? (value as GroupMember | undefined) : undefined;
}

/** All members and entrants, each once, in the order in which they came. */
export function everyMember({ rows }: HeldValues): GroupMember[] {
  const byOrder = new Map<number, GroupMember>();
  for (const prefix of 'vw')
    for (const [, member] of rowsUnder<GroupMember>(rows, prefix)) byOrder.set(member.order, member);
  return [...byOrder.values()].sort((a, b) => a.order - b.order);
}
