import type { AnyTransitionDefinition } from 'xstate';
import { getAdjacencyMap } from 'xstate/graph';
import { pureDriver } from './pure-driver.ts';
import { type Move, pathTo, type Scene, type Start, storyOf } from './model.ts';
import type { Stage } from './stage.ts';

export interface Graph<World> {
  /** In the order found, so the path to each is a shortest one. */
  readonly scenes: readonly Scene<World>[];
  readonly edges: readonly { from: Scene<World>; move: Move<World>; to: Scene<World> }[];
  /** For each transition, the first scene that it led to. */
  readonly witnesses: ReadonlyMap<AnyTransitionDefinition, Scene<World>>;
}

/** As text in which all numbers above 3 are the same, so that counters cannot make a graph endless. */
export function roughly(value: unknown): string {
  const text = JSON.stringify(value, (_, item) => (item instanceof Map ? [...item] : item));
  return text.replace(/\d{2,}|[4-9]/g, '*');
}

/** The parts of a context that never change, or that only lengthen a backoff and word a status. */
const BESIDE_THE_POINT = new Set(['plan', 'order', 'settings', 'outage', 'serviceOutage']);

/** All else about a scene. */
export function whole({ snapshot, world, calls, timers }: Scene<any>): unknown[] {
  const context = Object.entries(snapshot.context).filter(([key]) => !BESIDE_THE_POINT.has(key));
  return [
    snapshot.value,
    context,
    world,
    calls.map(({ id }) => id).sort(),
    timers.map(({ id }) => id).sort(),
  ];
}

/** `found` numbers the scenes, and grows as `after` finds new ones. */
type Walk = <World>(
  first: Scene<World>,
  moves: (scene: Scene<World>) => readonly Move<World>[],
  after: (scene: Scene<World>, move: Move<World>) => Scene<World>,
  found: ReadonlyMap<Scene<World>, number>,
) => Graph<World>['edges'];

const byLibrary: Walk = (fromState, events, transition, found) => {
  const adjacency = getAdjacencyMap(
    { transition } as any,
    {
      fromState,
      events,
      serializeState: (scene) => String(found.get(scene)),
      serializeEvent: (move) => move.name,
    } as any,
  );
  return Object.values<any>(adjacency).flatMap(({ state: from, transitions }) =>
    Object.values<any>(transitions).map(({ event: move, state: to }) => ({ from, move, to })),
  );
};

/** For very large graphs, where the library's queue takes time by the square of its length. */
export const withoutQueue: Walk = (_first, moves, after, found) => {
  const edges: any[] = [];
  for (const from of found.keys())
    for (const move of moves(from)) edges.push({ from, move, to: after(from, move) });
  return edges;
};

/** Walks breadth first from a start through every move, and checks the rules on every step. */
export function search<World>(
  stage: Stage<World>,
  start: Start<World>,
  limit = 30_000,
  walk: Walk = byLibrary,
): Graph<World> {
  const driver = pureDriver(stage.machine);
  const { facets = (scene) => [roughly(whole(scene))] } = stage.model;
  const numbers = new Map<Scene<World>, number>();
  const owners = new Map<string, Scene<World>>();
  const witnesses = new Map<AnyTransitionDefinition, Scene<World>>();

  /** The scene itself if it shows something new, or else the earlier one that stands for it. */
  function representative(scene: Scene<World>): Scene<World> {
    const firsts = scene.taken.filter((transition) => !witnesses.has(transition));
    for (const transition of firsts) witnesses.set(transition, scene);
    const keys = facets(scene).map(
      (facet, index) => index + (typeof facet === 'string' ? facet : JSON.stringify(facet)),
    );
    const fresh = keys.filter((key) => !owners.has(key));
    if (fresh.length === 0) return owners.get(keys[0] as string) as Scene<World>;
    for (const key of fresh) owners.set(key, scene);
    numbers.set(scene, numbers.size);
    if (numbers.size <= limit) return scene;
    throw new Error(`Over ${limit} scenes: leave what keeps growing out of the facets.\n${storyOf(scene)}`);
  }

  const edges = walk(
    representative(stage.open(driver, start)),
    (scene) => stage.moves(scene),
    (scene, move) => representative(stage.advance(driver, scene, move)),
    numbers,
  );
  return { scenes: [...numbers.keys()], edges, witnesses };
}

/** Drops each path that is the beginning of another. */
export function longest<World>(ends: Iterable<Scene<World>>): Scene<World>[] {
  const all = [...new Set(ends)];
  const inner = new Set(all.flatMap((end) => pathTo(end).slice(0, -1)));
  return all.filter((end) => !inner.has(end));
}
