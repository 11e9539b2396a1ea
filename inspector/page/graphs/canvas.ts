import type { ElkPoint } from 'elkjs/lib/elk-api.js';
import type { Answer } from '../remote.ts';
import { type Child, h } from '../ui/dom.ts';
import { empty, iconButton } from '../ui/parts.ts';
import { redraw } from '../ui/redraw.ts';
import type { Box, EdgeRoute, Size } from './elk.ts';

const CORNER = 8;
const ZOOM_STEP = 1.25;
/** A graph is fitted to the width within these scales, and scrolls when it would be too small to read. */
const FITTED = { least: 0.7, most: 1.1 };

const zooms = new Map<string, number>();

function toward(from: ElkPoint, to: ElkPoint, distance: number): ElkPoint {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const share = Math.min(distance, length / 2) / length;
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

const pair = ({ x, y }: ElkPoint): string => `${x.toFixed(1)} ${y.toFixed(1)}`;

/** A line with round corners and a head. */
export function arrow({ points }: EdgeRoute): Child {
  const [before, tip] = points.slice(-2);
  if (!before || !tip) return undefined;
  const parts = points.map((point, index) => {
    const [previous, next] = [points[index - 1], points[index + 1]];
    if (!previous) return `M${pair(point)}`;
    if (!next) return `L${pair(toward(point, previous, 4))}`;
    return `L${pair(toward(point, previous, CORNER))}Q${pair(point)} ${pair(toward(point, next, CORNER))}`;
  });
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  return [
    h('path.line', { d: parts.join('') }),
    h('path.head', { d: 'M0 0-7-3.5v7z', transform: `translate(${pair(tip)}) rotate(${angle})` }),
  ];
}

export function htmlAt({ x, y, width, height }: Box, key: string, content: Child): Child {
  return h('foreignObject', { key, x, y, width, height }, content);
}

const revealed = new WeakMap<Element, string>();

/** Brings the current node into the middle, once, if it is not wholly in sight. */
function reveal(paper: HTMLElement): void {
  const node = paper.querySelector('.node[aria-current="true"]');
  const place = `${node?.getAttribute('href')} ${paper.scrollWidth} ${paper.scrollHeight} ${paper.clientWidth}`;
  if (!node || revealed.get(paper) === place) return;
  revealed.set(paper, place);
  const [inner, outer] = [node.getBoundingClientRect(), paper.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right)
    paper.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    paper.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
}

/** A drawing that can be zoomed and scrolled. `name` says which, for the reader and for keeping its zoom. */
export function canvas<T extends Size>(
  name: string,
  { value, error }: Answer<T>,
  draw: (layout: T) => Child,
): Child {
  if (value === undefined)
    return h('div.canvas', error ? empty('This cannot be laid out', error) : empty('Laying out…'));
  const { width, height } = value;
  const zoom = zooms.get(name);
  let drawing: HTMLElement | undefined;
  const zoomBy = (factor: number | undefined) => (): void => {
    const shown = (drawing?.getBoundingClientRect().width ?? width) / width;
    if (factor) zooms.set(name, Math.min(3, Math.max(0.2, shown * factor)));
    else zooms.delete(name);
    redraw();
  };
  const shownWidth = zoom
    ? `${width * zoom}px`
    : `clamp(${width * FITTED.least}px, 100%, ${width * FITTED.most}px)`;
  const svg = h(
    'svg.drawing',
    {
      viewBox: `0 0 ${width} ${height}`,
      style: `width: ${shownWidth}`,
      drawn: (element) => (drawing = element),
    },
    draw(value),
  );
  return h(
    'div.canvas',
    h('div.paper', { key: name, drawn: reveal, tabindex: 0, role: 'group', 'aria-label': name }, svg),
    h(
      'div.zoom',
      iconButton('minus', 'Zoom out', zoomBy(1 / ZOOM_STEP)),
      iconButton('fit', 'Fit to the width', zoomBy(undefined)),
      iconButton('plus', 'Zoom in', zoomBy(ZOOM_STEP)),
    ),
  );
}
