import type { ELK as Elk, ElkExtendedEdge, ElkNode, ElkPoint } from 'elkjs/lib/elk-api.js';
import { messageOf } from '../api.ts';
import type { Answer } from '../remote.ts';
import { redraw } from '../ui/redraw.ts';

/** From elk-api.js, which is no module. */
declare const ELK: new (options: { workerUrl: string }) => Elk;

const MOST_LAYOUTS = 60;

export interface Size {
  readonly width: number;
  readonly height: number;
}

export interface Box extends Size, ElkPoint {}

export interface EdgeRoute {
  readonly points: readonly ElkPoint[];
  readonly label?: Box;
}

/** By the ids that ELK was given, and all relative to the graph's corner. */
export interface Layout extends Size {
  readonly boxes: Map<string, Box>;
  readonly routes: Map<string, EdgeRoute>;
}

let elk: Elk | undefined;

function boxOf({ x = 0, y = 0, width = 0, height = 0 }: Partial<Box>, by: ElkPoint): Box {
  return { x: x + by.x, y: y + by.y, width, height };
}

/** Copies a layout into another, with its corner at `by`. */
export function place(part: Layout, by: ElkPoint, into: Layout): void {
  for (const [id, box] of part.boxes) into.boxes.set(id, boxOf(box, by));
  for (const [id, { points, label }] of part.routes)
    into.routes.set(id, {
      points: points.map((point) => boxOf(point, by)),
      label: label && boxOf(label, by),
    });
}

/** Runs in a worker, so the page never waits for it. */
export async function layOut(
  children: ElkNode[],
  edges: ElkExtendedEdge[],
  options: Record<string, string>,
): Promise<Layout> {
  elk ??= new ELK({ workerUrl: '/inspector/assets/elk-worker.js' });
  const layoutOptions = {
    'elk.algorithm': 'layered',
    'elk.hierarchyHandling': 'INCLUDE_CHILDREN',
    ...options,
  };
  const graph: ElkNode = await elk.layout({ id: 'graph', children, edges, layoutOptions });
  const origin = { x: 0, y: 0 };
  const layout: Layout = { ...boxOf(graph, origin), boxes: new Map(), routes: new Map() };
  (function collect(nodes: ElkNode[] = [], by = origin): void {
    for (const node of nodes) {
      layout.boxes.set(node.id, boxOf(node, by));
      collect(node.children, boxOf(node, by));
    }
  })(graph.children);
  for (const { id, container = '', sections = [], labels = [] } of graph.edges ?? []) {
    const by = layout.boxes.get(container) ?? origin;
    const points = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [
      startPoint,
      ...bendPoints,
      endPoint,
    ]);
    layout.routes.set(id, {
      points: points.map((point) => boxOf(point, by)),
      label: labels[0] && boxOf(labels[0], by),
    });
  }
  return layout;
}

const layouts = new Map<string, Answer<unknown>>();

/** `key` must name all that `make` depends on. The page is drawn again when the result is there. */
export function whenLaidOut<T>(key: string, make: () => Promise<T>): Answer<T> {
  const known = layouts.get(key);
  if (known) return known as Answer<T>;
  const answer: Answer<T> = {};
  layouts.set(key, answer);
  for (const old of [...layouts.keys()].slice(0, -MOST_LAYOUTS)) layouts.delete(old);
  void make()
    .then((value) => (answer.value = value))
    .catch((error: unknown) => (answer.error = messageOf(error)))
    .finally(redraw);
  return answer;
}
