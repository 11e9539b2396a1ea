import type { Chart } from '../../format.ts';
import type { Actor, Step } from '../model/actor.ts';
import { toneOf } from '../model/health.ts';
import { latest, type Moment } from '../model/moments.ts';
import { activeBelow, childrenOf, edgesOf, stateName } from '../model/states.ts';
import { type Child, h } from '../ui/dom.ts';
import { empty } from '../ui/parts.ts';
import { redraw } from '../ui/redraw.ts';
import { arrow, canvas } from './canvas.ts';
import {
  arrowTitle,
  type ChartLayout,
  canFold,
  foldedAtFirst,
  LINE_HEIGHT,
  labelLines,
  layOutChart,
} from './chart-layout.ts';
import { type Box, type EdgeRoute, whenLaidOut } from './elk.ts';

/** The steps whose states and transitions are still marked. */
const TRAIL = 40;

interface Shown {
  readonly chart: Chart;
  readonly definition: string;
  readonly folded: Set<number>;
}

interface Lighting {
  readonly step: Step | undefined;
  readonly visited: ReadonlySet<number>;
  /** Transitions that were taken lately, newest first. */
  readonly taken: readonly number[];
  readonly last: readonly number[];
}

const shownCharts = new WeakMap<Chart, Shown>();

function lightingOf(actor: Actor, at: Moment, { arrows }: ChartLayout): Lighting {
  const steps = latest(actor.steps, at, TRAIL);
  const drawn = new Set([...arrows.values()].flatMap(({ edges }) => edges));
  const moved = steps.filter(({ move }) => edgesOf(actor.chart, move).some(({ to }) => to.length > 0));
  return {
    step: steps[0],
    visited: new Set(steps.flatMap(({ move }) => move.active)),
    taken: moved.flatMap(({ move }) => move.edges),
    last: moved.find(({ move }) => move.edges.some((edge) => drawn.has(edge)))?.move.edges ?? [],
  };
}

function stateView({ chart, folded }: Shown, state: number, box: Box, { step, visited }: Lighting): Child {
  const { key = '', type, parent = 0, description, invokes = [] } = chart.states[state] ?? {};
  const { x, y, width, height } = box;
  const isActive = step?.move.active.includes(state) === true;
  const isFolded = folded.has(state);
  const isRegion = chart.states[parent]?.type === 'parallel';
  const isOpen = isRegion || (!isFolded && childrenOf(chart, state).length > 0);
  const toggle = (): void => {
    if (!folded.delete(state)) folded.add(state);
    redraw();
  };
  const foldable = canFold(chart, state) && {
    role: 'button',
    tabindex: 0,
    'aria-expanded': !isFolded,
    onclick: toggle,
    onkeydown: (event: KeyboardEvent) => {
      if (['Enter', ' '].includes(event.key)) toggle();
    },
  };
  const inner =
    isActive && step ? activeBelow(chart, step.move, state)[0] : `${childrenOf(chart, state).length} states`;
  const kind = isRegion ? 'region' : isOpen ? 'open' : 'leaf';
  const classes = [kind, isActive && 'active', visited.has(state) && 'visited', toneOf(key)];
  return h(
    'g.state',
    {
      key: state,
      class: classes.filter(Boolean).join(' '),
      'data-state': stateName(chart, state),
      ...foldable,
    },
    h(
      'title',
      [stateName(chart, state), description, ...invokes.map((id) => `invokes ${id}`)]
        .filter(Boolean)
        .join('\n'),
    ),
    h('rect', { x, y, width, height, rx: 8 }),
    type === 'final' && h('rect.final', { x: x + 3, y: y + 3, width: width - 6, height: height - 6, rx: 5 }),
    h('text.name', { x: x + 13, y: y + 20.5 }, key),
    foldable && h('text.fold', { x: x + width - 13, y: y + 20.5 }, isFolded ? '+' : '−'),
    isFolded && h('text.inner', { x: x + 13, y: y + 36 }, inner),
  );
}

function boxView(shown: Shown, id: string, box: Box, lighting: Lighting): Child {
  const { x, y, width, height } = box;
  const [cx, cy] = [x + width / 2, y + height / 2];
  if (id.startsWith('start')) return h('circle.start', { key: id, cx, cy, r: width / 2 });
  if (!id.startsWith('any')) return stateView(shown, Number(id), box, lighting);
  return h(
    'g.any',
    { key: id },
    h('rect', { x, y, width, height, rx: 15 }),
    h('text', { x: cx, y: cy + 4 }, 'any state'),
  );
}

function labelView(lines: readonly string[], { x, y, width, height }: Box): Child {
  const top = y + (height - lines.length * LINE_HEIGHT) / 2 + 10;
  return [
    lines.length > 0 && h('rect', { x, y, width, height, rx: 4 }),
    lines.map((line, index) => h('text', { x: x + width / 2, y: top + index * LINE_HEIGHT }, line)),
  ];
}

function edgeView(
  chart: Chart,
  layout: ChartLayout,
  id: string,
  route: EdgeRoute,
  { taken, last }: Lighting,
): Child {
  const shared = layout.arrows.get(id);
  if (!shared) return h('g.edge', { key: id }, arrow(route));
  const recent = taken.find((edge) => shared.edges.includes(edge));
  const lines = labelLines(chart, recent ?? shared.edges[0] ?? 0, shared.edges.length - 1);
  return h(
    'g.edge',
    { key: id, class: recent === undefined ? undefined : last.includes(recent) ? 'last' : 'taken' },
    h('title', arrowTitle(chart, shared)),
    arrow(route),
    route.label && labelView(lines, route.label),
  );
}

/** An actor's statechart, lit as it was at a moment. */
export function chartView(actor: Actor, at: Moment): Child {
  const { chart } = actor;
  if (chart.states.length === 1)
    return h('div.canvas', empty('This machine has a single state', 'It only answers events.'));
  const shown = shownCharts.get(chart) ?? {
    chart,
    definition: JSON.stringify(chart),
    folded: foldedAtFirst(chart),
  };
  shownCharts.set(chart, shown);
  const laidOut = whenLaidOut(`${[...shown.folded].join()} ${shown.definition}`, () =>
    layOutChart(chart, new Set(shown.folded)),
  );
  return canvas(`The ${chart.id} chart`, laidOut, (layout) => {
    const lighting = lightingOf(actor, at, layout);
    return [
      [...layout.boxes].map(([id, box]) => boxView(shown, id, box, lighting)),
      [...layout.routes].map(([id, route]) => edgeView(chart, layout, id, route, lighting)),
    ];
  });
}
