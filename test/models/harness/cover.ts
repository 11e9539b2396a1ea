import * as assert from 'uvu/assert';
import type { AnyTransitionDefinition } from 'xstate';
import { remark } from '../../support/run-report.ts';
import { liveDriver } from './live-driver.ts';
import { type Model, pathTo, type Scene, type Step, storyOf } from './model.ts';
import { longest, search } from './search.ts';
import { Stage } from './stage.ts';
import { transitionsOf } from './transitions.ts';

const HINT = `Add the event or the outcome that leads there to the model's "events" or "effects", or a start with
the input that it needs. If its guard reads something that the model's "facets" leave out, add that. A
transition that nothing can reach is dead: remove it from the chart. See docs/model-tests.md.`;

/** A live actor defers some of its deeds, so their order within a step is not compared. */
function outline({ snapshot, inner, deeds, calls, timers }: Step) {
  const sorted = (items: readonly unknown[]) => items.map((item) => JSON.stringify(item)).sort();
  const children = sorted(Object.entries(inner).map(([id, { value }]) => [id, value]));
  return {
    state: snapshot.value,
    children,
    deeds: sorted(deeds),
    calls: sorted(calls),
    timers: sorted(timers),
  };
}

/** Takes a live actor along a path, and gives the transitions that it took. */
function replay<World>(stage: Stage<World>, end: Scene<World>): AnyTransitionDefinition[] {
  const driver = liveDriver(stage.machine);
  let live: Scene<World> | undefined;
  return pathTo(end).flatMap((planned) => {
    live =
      live && planned.move ? stage.advance(driver, live, planned.move) : stage.open(driver, planned.start);
    assert.equal(outline(live), outline(planned), `The live actor left the path:\n${storyOf(live)}`);
    return live.taken;
  });
}

/** Fails unless generated paths take a live actor through every transition, and every step keeps the rules. */
export function cover<World>(model: Model<World>, print = remark): void {
  const stage = new Stage(model);
  const witnesses = new Map<AnyTransitionDefinition, Scene<World>>();
  let steps = 0;
  for (const start of model.starts) {
    const graph = search(stage, start);
    steps += graph.edges.length;
    for (const [transition, scene] of graph.witnesses) {
      if (!witnesses.has(transition)) witnesses.set(transition, scene);
    }
  }

  const paths = longest(witnesses.values());
  const taken = new Set(paths.flatMap((end) => replay(stage, end)));
  const all = transitionsOf(stage.machine);
  const missed = [...all].flatMap(([transition, name]) => (taken.has(transition) ? [] : name));
  const covered = all.size - missed.length;
  const share = `${covered}/${all.size} transitions (${Math.floor((100 * covered) / all.size)}%)`;
  print(`${stage.machine.id}: ${share}, ${paths.length} paths replayed, ${steps} steps checked`);

  const list = (names: Iterable<string>) => [...names].map((name) => `\n  ${name}`).join('');
  if (missed.length > 0) throw new Error(`No path takes these transitions:${list(missed)}\n${HINT}`);
  if (stage.idleRules.size > 0)
    throw new Error(`No step puts these rules to the test:${list(stage.idleRules)}`);
  const waits = stage.unboundedWaits();
  if (waits.length > 0) throw new Error(`These states wait for an effect with no deadline:${list(waits)}`);
}
