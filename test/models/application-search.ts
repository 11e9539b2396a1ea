/** Every order in which an application's model can move, with no abstraction: equal scenes alone are merged. */
import type { ApplicationSpec } from '../../machines/applications/spec.ts';
import { applicationModel, type Budget, startOf, type World } from './application-model.ts';
import { type Model, type Scene, storyOf } from './harness/model.ts';
import { search, withoutQueue } from './harness/search.ts';
import { Stage } from './harness/stage.ts';

/** What only words a status or lengthens a backoff under `restartPolicy: always`, and what `essence` restates. */
const LEFT_OUT = new Set([
  'restarts',
  'retries',
  'reason',
  'outage',
  'storeOutage',
  'listingOutage',
  'fetchOutage',
  'secretOutage',
  'batch',
  'ran',
  'at',
  'budget',
]);

/** Numbers equal values alike. Steps share most of their objects, so each is looked into only once. */
function interner(): (value: unknown) => string {
  const byIdentity = new WeakMap<object, string>();
  const byText = new Map<string, string>();
  return function intern(value: any): string {
    if (typeof value !== 'object') return JSON.stringify(value);
    if (!byIdentity.has(value)) {
      const keys = Object.keys(value).filter((key) => value[key] !== undefined && !LEFT_OUT.has(key));
      const text = keys
        .sort()
        .map((key) => `${key}:${intern(value[key])}`)
        .join();
      if (!byText.has(text)) byText.set(text, `#${byText.size}`);
      byIdentity.set(value, byText.get(text) as string);
    }
    return byIdentity.get(value) as string;
  };
}

/** A batch that is spent is never read again. */
function essence({ snapshot: { value, context }, inner, world, calls, timers }: Scene<World>): unknown[] {
  const { listingOutage, fetchOutage, secretOutage, batch } = context;
  const troubles = [listingOutage, fetchOutage, secretOutage].map(Boolean).join();
  const inBatch = /"(creating|yielding|starting)"/.test(JSON.stringify(value));
  const pending = Object.fromEntries([...calls, ...timers].map((each: any) => [each.id, each.input ?? true]));
  const containers = Object.values(inner).flatMap((each) => [each.value, each.context]);
  return [value, context, ...containers, troubles, inBatch && batch, world, world.ran.at(-1), pending];
}

/** Whatever can follow a state can also follow the same state with more left to spend, which thus stands for it. */
function identifier(): (scene: Scene<World>) => string {
  const intern = interner();
  const budgets = new Map<string, number[][]>();
  return (scene) => {
    const state = essence(scene).map(intern).join();
    const left = Object.values(scene.world.budget);
    const known = budgets.get(state) ?? [];
    const ample = known.find((other) => other.every((amount, index) => amount >= (left[index] as number)));
    if (!ample) budgets.set(state, [...known, left]);
    return `${state} ${(ample ?? left).join()}`;
  };
}

const LOCAL_EFFECTS = ['load', 'save', 'identify', 'fetch'];

/** Only the agent's death comes between a call that is not the engine's and its outcome. */
function searchModel(): Model<World> {
  const identify = identifier();
  return {
    ...applicationModel,
    starts: [],
    facets: (scene) => [identify(scene)],
    adjust(move, world, scene) {
      const local = scene.calls.find(({ src }) => LOCAL_EFFECTS.includes(src));
      if (local && move.call !== local && !move.reboot) return false;
      return applicationModel.adjust?.(move, world, scene) ?? move;
    },
    rules: {
      ...applicationModel.rules,
      'no version runs after a newer one has': {
        'call start': ({ id }, { ran }) => ran.every((version) => version <= id.split('-')[1]),
      },
    },
  };
}

function hasConverged({ snapshot, world, calls, timers }: Scene<World>): boolean {
  const wanted = `v${world.declared + 1}`;
  const isRight = ({ member, state, version }) =>
    state === (member === 'migrate' ? 'exited' : 'running') && (version === wanted || member === 'db');
  return (
    snapshot.matches({ life: 'running' }) &&
    calls.length + timers.length === 0 &&
    world.containers.length === snapshot.context.spec.containers.length &&
    world.containers.every(isRight) &&
    world.disk?.current?.version === wanted
  );
}

/** Throws at a broken rule, and at a state from which the declared version cannot come to run unaided. */
export function searchApplication(
  specs: ApplicationSpec[],
  budget: Budget,
): { states: number; steps: number } {
  const start = startOf('exhaustive', specs, budget);
  const { scenes, edges } = search(new Stage(searchModel()), start, 5_000_000, withoutQueue);

  // A move that costs nothing is an answer, a timer or an event of the engine. A late call may never arrive.
  const sources = new Map<Scene<World>, Scene<World>[]>(scenes.map((scene) => [scene, []]));
  for (const { from, move, to } of edges) {
    if (!move.world?.budget && !move.name.startsWith('late ')) sources.get(to)?.push(from);
  }
  const hopeful = new Set(scenes.filter(hasConverged));
  for (const scene of hopeful) for (const source of sources.get(scene) ?? []) hopeful.add(source);

  const deadEnd = scenes.find((scene) => !hopeful.has(scene));
  if (deadEnd) throw new Error(`A dead end: the declared version never comes to run.\n${storyOf(deadEnd)}`);
  return { states: scenes.length, steps: edges.length };
}
