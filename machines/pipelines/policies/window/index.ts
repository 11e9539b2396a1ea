/**
 * A key's values within a span of their time. A later value of any key closes a window. One that opens behind
 * the others, as when a sensor sends its backlog, is closed only by its own key, so being slow makes no key late.
 */
import { certain } from '../../../kit/invariant.ts';
import type { GroupingOf } from '../../spec.ts';
import { counted } from '../../values/extent.ts';
import { timeOf } from '../../values/traits.ts';
import type { TimeWindow } from '../../values/value.ts';
import {
  type Group,
  groupAt,
  groupIds,
  groupsInTurn,
  type HeldValues,
  READY,
  withGroup,
  withMember,
  withoutGroup,
  withRefusal,
} from '../held/held.ts';
import { describeKeys, keyed, keyedId } from '../held/keyed.ts';
import { sortable } from '../held/rows.ts';
import type { Policy, PolicyTask } from '../policy.ts';
import { idlestKey, overallOf, progressOf, withinLimit, withOverall, withProgress } from './progress.ts';

/** A time further ahead than this comes from a wrong clock, and closes no window but its own key's future ones. */
const FAR_AHEAD_MS = 24 * 60 * 60_000;
/** Added to the stamp of a window that the watermark does not close, which is otherwise its end. */
const APART = 1e15;

interface OpenWindow extends Group {
  readonly end: number;
  readonly isAhead?: true;
}

export function window(
  task: PolicyTask,
  { by, sizeMs, slideMs, graceMs, idleMs }: GroupingOf<'window'>,
): Policy {
  const idOf = (key: string, end: number): string => `${key}\t${sortable(end)}`;
  const keyIn = (id: string): string => id.slice(0, id.indexOf('\t'));
  const windowAt = (held: HeldValues, id: string): OpenWindow => certain(groupAt<OpenWindow>(held, id));
  const spanOf = (end: number): TimeWindow => ({
    start: new Date(end - sizeMs).toISOString(),
    end: new Date(end).toISOString(),
  });
  const titleOf = (key: string, end: number): string =>
    `the window from ${spanOf(end).start}${by.length > 0 ? ` of ${describeKeys(key, by)}` : ''}`;

  /** Of the windows that a time lies in, the earliest first. */
  function endsAround(time: number): number[] {
    const ends: number[] = [];
    for (let start = Math.floor(time / slideMs) * slideMs; start + sizeMs > time; start -= slideMs)
      ends.unshift(start + sizeMs);
    return ends;
  }

  /** They come out in the order in which they end. */
  function closed(held: HeldValues, ids: Iterable<string>): HeldValues {
    const inOrder = [...new Set(ids)].sort((a, b) => windowAt(held, a).end - windowAt(held, b).end);
    return inOrder.reduce(
      (next, id) =>
        withGroup({ ...next, order: next.order + 1 }, id, { stamp: READY, order: next.order + 1 }),
      held,
    );
  }

  function* endedBy(held: HeldValues, key: string, through: number, isAhead: boolean): Generator<string> {
    for (const id of groupIds(held, `${key}\t`)) {
      const open = windowAt(held, id);
      if (open.end > through) break;
      if (!isAhead || open.isAhead) yield id;
    }
    for (const [id, { stamp }] of isAhead ? [] : groupsInTurn(held, READY + 1)) {
      if (stamp > through) break;
      yield id;
    }
  }

  return keyed(task, {
    shape: ['window', by, sizeMs, slideMs],
    isOpenEnded: true,
    timer:
      idleMs === undefined
        ? undefined
        : {
            ms: idleMs,
            runsFor(held) {
              const key = idlestKey(held.rows);
              if (key === undefined) return undefined;
              return {
                id: certain(groupIds(held, `${key}\t`).next().value),
                since: certain(progressOf(held.rows, key).activeAt),
              };
            },
          },
    admit(state, member, now) {
      let { held } = state;
      if (member.value === undefined) return state;
      const found = keyedId(member.value, by);
      if ('refusal' in found) return { ...state, held: withRefusal(held, [member], found.refusal) };
      const key = found.id;
      const time = Date.parse(timeOf(member.value));
      const isAhead = time > now + FAR_AHEAD_MS;
      const progress = progressOf(held.rows, key);
      const ends = endsAround(time);
      const open = ends.filter((end) => end > progress.through && !(isAhead && end <= progress.ahead));
      if (open.length === 0) {
        const refusal = `the value is late: its time is ${timeOf(member.value)}, and ${titleOf(key, certain(ends.at(-1)))} is closed`;
        return { ...state, held: withRefusal(held, [member], refusal) };
      }
      const { watermark } = overallOf(held.rows);
      for (const end of open) {
        const stamp = isAhead || end <= watermark - graceMs ? APART + end : end;
        const fresh = groupAt(held, idOf(key, end)) ? {} : { stamp, end, ...(isAhead && { isAhead }) };
        held = withMember<OpenWindow>(
          held,
          idOf(key, end),
          sortable(time) + sortable(member.order),
          member,
          fresh,
        );
      }
      const mark = isAhead ? 'ahead' : 'through';
      let rows = withProgress(held.rows, key, {
        ...progress,
        [mark]: Math.max(progress[mark], time - graceMs),
        activeAt: now,
      });
      if (!isAhead && time > watermark) rows = withOverall(rows, { watermark: time });
      held = { ...held, rows };
      return { ...state, held: closed(held, endedBy(held, key, time - graceMs, isAhead)) };
    },
    take(held, id, { limit }) {
      const { end, isAhead } = windowAt(held, id);
      const { members, left } = withoutGroup(held, id);
      const key = keyIn(id);
      const progress = progressOf(left.rows, key);
      const mark = isAhead ? 'ahead' : 'through';
      const activeAt = groupIds(left, `${key}\t`).next().done ? undefined : progress.activeAt;
      const rows = withProgress(left.rows, key, {
        ...progress,
        [mark]: Math.max(progress[mark], end),
        activeAt,
      });
      return { members, left: { ...left, rows: withinLimit(rows, limit) }, window: spanOf(end) };
    },
    describe(held, id, { size }) {
      const { end } = windowAt(held, id);
      const later = new Date(end + graceMs).toISOString();
      return `${titleOf(keyIn(id), end)} has ${counted(size, 'value')}, and waits for one from ${later} on`;
    },
  });
}
