import * as assert from 'uvu/assert';
import { assign, createActor } from 'xstate';
import { supervisorMachine } from '../../machines/applications/supervisor.machine.ts';
import { pipelineMachine } from '../../machines/pipelines/pipeline.machine.ts';
import { pipelinesMachine } from '../../machines/pipelines/pipelines.machine.ts';
import { web } from '../support/applications/world.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, charged, isCalling, type Move, type Step, sends, throws } from './harness/model.ts';
import { CRASH, pipelineOf, settings } from './plans.ts';

const test = suite('supervisor models', { timeoutMs: 300_000 });

/** One name, as it is declared and as its actor has heard of it. */
interface Ward {
  readonly budget: { readonly crash: number };
  readonly declared: boolean;
  readonly heard: boolean;
  readonly complete: boolean;
}
const ward: Ward = { budget: { crash: 2 }, declared: false, heard: false, complete: false };
const crashes = (world: Ward): Move<Ward>[] =>
  [charged(world, 'crash', throws('crashes', CRASH))].filter((move) => !!move);
const loaded = [false, true].map((complete) =>
  sends<Ward>(
    { type: 'desired.loaded', complete },
    complete ? { complete } : {},
    complete ? 'whole' : 'in part',
  ),
);
const isUnique = ({ calls }: Step) => new Set(calls.map(({ id }) => id)).size === calls.length;
const isOrWillBe = (step: Step, src: string) =>
  isCalling(step, src) ||
  step.timers.some(({ event }) => event.type === 'child.due' && event.id.startsWith(src));

function wardRules(src: string) {
  return {
    'no two children have one id': { rest: (_, __, step: Step) => isUnique(step) },
    'what is declared has an actor, or will after a backoff': {
      rest: (_, { declared }: Ward, step: Step) => !declared || isOrWillBe(step, src),
    },
    'an actor knows whether its name is declared': {
      rest: (_, { declared, heard }: Ward, step: Step) => !isCalling(step, src) || declared === heard,
    },
    'only the actor of a withdrawn name is stopped': {
      [`cancel ${src}`]: (_, { declared }: Ward) => !declared,
    },
  };
}

test("every transition of the applications' supervisor keeps the rules", () => {
  const spec = web({ env: [{ name: 'KEY', fromSecret: 'key' }] });
  const news = (type: string) => sends<Ward>({ type, name: 'web' });
  cover<Ward & { known?: boolean }>({
    machine: supervisorMachine,
    starts: [{ name: 'empty', world: { ...ward, budget: { crash: 1 } } }],
    effects: {
      recall: () => [answers('finds a record', ['web']), answers('finds none', [])],
      application: (_, world) => [
        ...['engine.needed', 'images.released', 'application.gone'].map(news),
        ...crashes(world),
      ],
      janitor: (_, world) => crashes(world),
      watcher: ({ place }, world) => [
        sends({ type: 'runtime.changed', place, application: 'web' }),
        sends({ type: 'runtime.listed', place, listings: [{ application: 'web', fingerprint: 'one' }] }),
        ...crashes(world),
      ],
    },
    events: ({ declared }) => [
      sends({ type: 'application.declared', spec }, { declared: true, known: true }),
      declared && sends({ type: 'application.withdrawn', name: 'web' }, { declared: false }),
      sends({ type: 'secret.changed', name: 'key' }),
      ...loaded,
    ],
    notes: {
      'call application': ({ spec: given }) => ({ heard: given !== undefined }),
      'send declared': () => ({ heard: true }),
      'send withdrawn': () => ({ heard: false }),
    },
    rules: {
      ...wardRules('application'),
      'nothing is taken for a leftover before all that is wanted is known': {
        'call application': (_, { known, complete }) => known === true || complete,
      },
    },
  });
});

test("every transition of the pipelines' supervisor keeps the rules", () =>
  cover<Ward>({
    machine: pipelinesMachine,
    starts: [{ name: 'empty', world: ward }],
    effects: {
      pipeline: (_, world) => [
        ...(world.heard ? [] : [sends<Ward>({ type: 'pipeline.gone', name: 'line' })]),
        ...crashes(world),
      ],
      retention: (_, world) => crashes(world),
    },
    events: (_, { snapshot }) => [
      snapshot.context.holdingSlot.length === 0
        ? sends({ type: 'slot.wanted', request: { id: 'one', pipeline: 'line', task: 'work', snapshot: 1 } })
        : sends({ type: 'slot.left', id: 'one' }),
      sends({ type: 'pipeline.declared', spec: pipelineOf() }, { declared: true }),
      sends({ type: 'pipeline.withdrawn', name: 'line' }, { declared: false }),
      sends('tidy'),
      ...loaded,
    ],
    notes: {
      'call pipeline': () => ({ heard: true }),
      'send declare': () => ({ heard: true }),
      'send withdraw': () => ({ heard: false }),
    },
    rules: {
      ...wardRules('pipeline'),
      'nothing is taken for a leftover before all that is wanted is known': {
        'call removeLeftovers': (_, { complete }) => complete,
      },
    },
  }));

test('a free run slot goes to the task with the fewest runs, and each task may have one', () => {
  const granted = [];
  const actions = {
    configure: assign({ settings: { ...settings, maxRuns: 4 } }),
    grant: (_, { snapshot }) => void granted.push(snapshot),
  };
  const actor = createActor(pipelinesMachine.provide({ actions } as any)).start();
  for (const [snapshot, task] of 'aaaaabb'.split('').entries())
    actor.send({ type: 'slot.wanted', request: { id: `${snapshot}`, pipeline: 'line', task, snapshot } });
  assert.equal(granted, [0, 1, 2, 3, 5]);
  for (const id of ['0', '1']) actor.send({ type: 'slot.left', id });
  assert.equal(granted, [0, 1, 2, 3, 5, 6]);
  actor.stop();
});

test('every transition of the pipeline chart keeps the rules', () => {
  // The two specs differ in their retries, by which the world knows them.
  const specOf = (retries: number) => pipelineOf({ retries });
  const retriesOf = ({ tasks }) => tasks[1].retries;
  const world = {
    budget: { crash: 1, change: 2, command: 2 },
    declared: 1 as number | undefined,
    vetted: 0,
    refused: 0,
    opened: 0,
    stopped: false,
  };
  type World = typeof world;
  cover<World>({
    machine: pipelineMachine,
    starts: [{ name: 'declared', input: { spec: specOf(1), dropData: false, settings }, world }],
    effects: {
      vet: ({ spec }) => [answers('succeeds', undefined, { vetted: retriesOf(spec) })],
      open: (spec, { stopped }) => [answers('succeeds', { stopped }, { opened: retriesOf(spec) })],
      task: (_, now, { id }) => (id === 'task:work' ? (crashes(now as any) as any) : []),
    },
    events: (now, step) => [
      charged(now, 'change', sends({ type: 'declare', spec: specOf(2), dropData: false }, { declared: 2 })),
      charged(now, 'change', sends('withdraw', { declared: undefined })),
      charged(now, 'command', sends(now.stopped ? 'start' : 'stop', { stopped: !now.stopped })),
      isCalling(step, 'task') && charged(now, 'command', sends('restart')),
    ],
    adjust: (move) =>
      move.name === 'vet is refused'
        ? { ...move, world: { refused: retriesOf(move.call?.input.spec) } }
        : move,
    rules: {
      'no two children have one id': { rest: (_, __, step) => isUnique(step) },
      'only a spec that was vetted is opened': {
        'call open': (spec, { vetted }) => retriesOf(spec) === vetted,
      },
      'a task starts only from the spec that was opened, and stopped if the pipeline is': {
        'call task': ({ plan, stopped }, now) =>
          stopped === now.stopped && (plan.task !== 'work' || plan.spec.retries === now.opened),
      },
      'no task runs while its containers are removed': {
        'call dismantle': (_, __, step) => !isCalling(step, 'task'),
      },
      'it rests only when the declared spec runs, or was refused': {
        rest: (_, { declared, refused }, { calls, timers, snapshot }) =>
          snapshot.status === 'done' ||
          timers.length > 0 ||
          refused === declared ||
          calls.some(({ id, input }) => id === 'task:work' && input.plan.spec.retries === declared),
      },
      'it ends only when it is withdrawn': { done: (_, { declared }) => declared === undefined },
    },
  });
});

test.run();
