import { type Actor, AWAY, type Step } from '../model/actor.ts';
import { toneOf } from '../model/health.ts';
import { indexAt, itemAt, type Moment, NOW } from '../model/moments.ts';
import { goTo, linkToActor, option, passesFilter, route, setOption } from '../route.ts';
import { history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { empty, filterBox } from '../ui/parts.ts';
import { byName, clock, duration, widthOf } from '../ui/words.ts';
import type { View } from './view.ts';

const MOST = { rows: 20, changes: 120 };
/** While stepping, the window moves this many changes at a time. */
const STRIDE = 10;
const LEAST_STEP_PX = 4;
const TICK_PX = 120;

const SCOPES = [
  { value: '', label: 'Applications and snapshots', machines: ['application', 'snapshot'] },
  { value: 'applications', label: 'Applications', machines: ['application'] },
  { value: 'snapshots', label: 'Snapshots', machines: ['snapshot'] },
  { value: 'all', label: 'All actors', machines: undefined },
];

interface Window {
  readonly changes: readonly Step[];
  /** Each actor's states, from the one that it had when the window begins. */
  readonly rows: ReadonlyMap<Actor, Step[]>;
}

/** A row holds all the lives of one path, and goes by the newest. */
const rowOf = (actor: Actor): Actor => history.livesOf(actor).at(-1) ?? actor;
const namesPx = (): number => Math.min(260, Math.round(innerWidth * 0.3));
const roomFor = ({ state }: Step): number => widthOf(state, '500 12px') + 22;

/** The changes around the moment, as many as there is room for, and then applications at rest. */
function windowOf(track: readonly Step[], actors: ReadonlySet<Actor>): Window {
  const end = Math.min(
    track.length,
    (Math.floor(Math.max(0, indexAt(track, route.at)) / STRIDE) + 1) * STRIDE,
  );
  const shown = new Set<Actor>();
  let start = end;
  for (let step = track[start - 1]; step && end - start < MOST.changes; step = track[--start - 1]) {
    if (shown.size === MOST.rows && !shown.has(rowOf(step.actor))) break;
    shown.add(rowOf(step.actor));
  }
  const changes = track.slice(start, end);
  const begins = changes[0]?.at ?? route.at;
  for (const actor of actors)
    if (shown.size < MOST.rows && actor.path && actor.born <= begins && !actor.hasEnded(begins))
      shown.add(rowOf(actor));
  const ordered = [...shown].sort((a, b) => Number(!a.path) - Number(!b.path) || byName(a.title, b.title));
  const statesOf = (actor: Actor): Step[] => {
    const before = history
      .livesOf(actor)
      .map((life) => itemAt(life.changes, begins - 1))
      .findLast(Boolean);
    return [...(before ? [before] : []), ...changes.filter((step) => rowOf(step.actor) === actor)];
  };
  return { changes, rows: new Map(ordered.map((actor) => [actor, statesOf(actor)])) };
}

/** Where each change is drawn: after the one before it, and far enough on for the state that it ends to be read. */
function placesOf({ changes, rows }: Window): Map<Step, number> {
  const places = new Map<Step, number>();
  let x = 0;
  for (const step of changes) {
    const states = rows.get(rowOf(step.actor)) ?? [];
    const ended = states[states.indexOf(step) - 1];
    x = Math.max(x + LEAST_STEP_PX, ended ? (places.get(ended) ?? 0) + roomFor(ended) : 0);
    places.set(step, x);
  }
  return places;
}

function rowView(actor: Actor, states: readonly Step[], places: ReadonlyMap<Step, number>): Child {
  const bars = states.map((step, index) => {
    const [left, next] = [places.get(step) ?? 0, states[index + 1]];
    const width = next
      ? (places.get(next) ?? 0) - left
      : actor.end && step === actor.changes.at(-1) && roomFor(step);
    const until = next?.at ?? actor.end?.at;
    return h(
      'button.bar',
      {
        key: step.at,
        class: `${step.state === AWAY ? 'quiet away' : toneOf(step.state)}${step.at > route.at ? ' later' : ''}`,
        style: `left: ${left}px; ${width ? `width: ${width - 2}px` : 'right: 12px'}`,
        title: `${step.state} from ${clock(step.at)}${until ? `, for ${duration(step.at, until)}` : ''}`,
        onclick: () => goTo(step.at),
      },
      h('span', step.state),
    );
  });
  // It stays in sight when the bars have scrolled away, so that no row looks empty.
  const last = states.at(-1);
  const ending =
    actor.end &&
    last &&
    last === actor.changes.at(-1) &&
    h(
      'span.ending.muted',
      { style: `margin-left: ${(places.get(last) ?? 0) + roomFor(last) + 6}px` },
      `${last.state}, ended at ${clock(actor.end.at).slice(0, 8)}`,
    );
  const name = h('a.name', { href: linkToActor(actor), title: actor.title }, h('span.label', actor.title));
  return h(
    'div.lane',
    { key: actor.key, role: 'group', 'aria-label': actor.title },
    name,
    h('div.bars', bars, ending),
  );
}

function axis(places: ReadonlyMap<Step, number>): Child {
  let free = 0;
  const ticks = [...places].map(([{ at }, x]) => {
    if (x < free) return undefined;
    free = x + TICK_PX;
    return h('time', { style: `left: ${x}px` }, clock(at));
  });
  return h('div.lane.axis', h('span.name', 'Actor'), h('div.bars', ticks));
}

let followed: Moment | undefined;
const seen = new WeakMap<Element, number>();

/** Keeps the cursor in sight when it moves, and the newest in sight unless the user has scrolled away. */
function follow(element: HTMLElement, cursor: number | undefined): void {
  const { scrollLeft, clientWidth, scrollWidth } = element;
  const hasMoved = followed !== route.at || !seen.has(element);
  const room = clientWidth - namesPx();
  if (cursor === undefined) {
    if (hasMoved || scrollLeft + clientWidth >= (seen.get(element) ?? 0) - 4)
      element.scrollLeft = scrollWidth;
  } else if (hasMoved && (cursor < scrollLeft || cursor > scrollLeft + room - Math.min(TICK_PX, room / 2)))
    element.scrollLeft = cursor - room / 2;
  followed = route.at;
  seen.set(element, scrollWidth);
}

function lanes(window: Window): Child {
  const places = placesOf(window);
  const names = namesPx();
  const current = itemAt(window.changes, route.at);
  const cursor = route.at === NOW ? undefined : ((current && places.get(current)) ?? 0);
  const width = Math.max(0, ...[...places].map(([step, x]) => x + roomFor(step))) + TICK_PX / 2;
  return h(
    'div.card.lanes',
    { tabindex: 0, style: `--names: ${names}px`, drawn: (element) => follow(element, cursor) },
    h(
      'div.sheet',
      { style: `width: ${names + width}px` },
      axis(places),
      [...window.rows].map(([actor, states]) => rowView(actor, states, places)),
      cursor !== undefined && h('div.cursor', { style: `left: ${names + cursor}px` }),
    ),
  );
}

export function timeline(): View {
  const { machines } = SCOPES.find(({ value }) => value === option('scope')) ?? {};
  const isWanted = (actor: Actor): boolean =>
    (machines?.includes(actor.chart.id) ?? true) && (!option('q') || passesFilter(actor.title));
  const actors = new Set([...history.actors.values()].filter(isWanted));
  const track = history.changes.filter(({ actor }) => actors.has(actor));
  const window = windowOf(track, actors);
  const scopes = SCOPES.map(({ value, label }) =>
    h(
      'button',
      { 'aria-pressed': value === option('scope'), onclick: () => setOption('scope', value) },
      label,
    ),
  );
  return {
    title: 'Timeline',
    track,
    content: h(
      'div.page.fills',
      h('header.heading', h('h1', 'Timeline'), h('span.segments', scopes), filterBox('Filter actors')),
      window.rows.size > 0
        ? lanes(window)
        : h(
            'div.card',
            empty(
              'Nothing to show',
              option('q') ? 'No actor matches the filter.' : 'States appear here as actors enter them.',
            ),
          ),
    ),
  };
}
