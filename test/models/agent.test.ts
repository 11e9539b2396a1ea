import { assign } from 'xstate';
import { agentMachine, defaultAgentSettings } from '../../machines/agent/agent.machine.ts';
import { natsServerMachine } from '../../machines/agent/nats-server.machine.ts';
import { supervisorMachine } from '../../machines/applications/supervisor.machine.ts';
import { defaultSourcesSettings as settings } from '../../machines/desired/settings.ts';
import { sourceMachine } from '../../machines/desired/source.machine.ts';
import { sourcesMachine } from '../../machines/desired/sources.machine.ts';
import { effect } from '../../machines/kit/effect.ts';
import { pipelinesMachine } from '../../machines/pipelines/pipelines.machine.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, charged, isCalling, type Move, sends, throws } from './harness/model.ts';
import { CRASH } from './plans.ts';

const test = suite('models of the root, the sources and the private NATS', { timeoutMs: 300_000 });

const some = <World>(...moves: (Move<World> | false)[]) => moves.filter((move) => move !== false);

test('every transition of the agent chart keeps the rules', () => {
  const world = { budget: { crash: 2 }, stopping: false, removed: false, owed: false };
  type World = typeof world;
  const fails = (_: unknown, now: World) => some(charged(now, 'crash', throws('crashes', CRASH)));
  const changes = ['application', 'pipeline'].flatMap((kind) => [`${kind}.declared`, `${kind}.withdrawn`]);
  const actors = { sources: sourcesMachine, applications: supervisorMachine, pipelines: pipelinesMachine };
  const branches = Object.keys(actors)
    .sort()
    .map((id) => ({ id }));
  const restarted = (_: unknown, { budget }: World) => ({ owed: budget.crash < world.budget.crash });
  cover<World>({
    machine: agentMachine.provide({ actors: { ...actors, removeEverything: effect() as any } }),
    starts: [{ name: 'plain', input: { settings: defaultAgentSettings, branches }, world }],
    effects: {
      sources: (_, now) => [
        ...fails(_, now),
        ...[...changes, 'secret.changed', 'desired.loaded'].map((type) => sends<World>(type)),
      ],
      applications: fails,
      pipelines: fails,
      removeEverything: () => [answers('succeeds', undefined, { removed: true })],
    },
    events: () => [
      sends({ type: 'agent.stop', removeWorkloads: false }),
      sends({ type: 'agent.stop', removeWorkloads: true }, { stopping: true }, 'and remove'),
    ],
    notes: {
      'call applications': restarted,
      'call pipelines': restarted,
      'call sources': () => ({ owed: false }),
      'send desired.resend': () => ({ owed: false }),
    },
    rules: {
      'each branch runs, or will after a backoff': {
        rest: (_, __, step) =>
          step.snapshot.status === 'done' ||
          branches.every(
            ({ id: name }) =>
              isCalling(step, name) ||
              step.timers.some(({ event }) => event.type === 'child.due' && event.id === name),
          ),
      },
      'the sources are asked to repeat themselves for a branch that starts again': {
        rest: (_, { owed }, step) => !owed || !isCalling(step, 'sources'),
      },
      'workloads are removed only on request': { 'call removeEverything': (_, { stopping }) => stopping },
      'a removal that did not finish is owned up to': {
        done: ({ leftBehind }, { stopping, removed }) =>
          (leftBehind !== undefined) === (stopping && !removed),
      },
    },
  });
});

test('every transition of the sources chart keeps the rules', () => {
  const world = { budget: { crash: 1 }, loaded: false, proposed: false, failing: false };
  type World = typeof world;
  const sources = [{ name: 'folder', pollMs: 1000, jitter: 0, local: true }];
  const tried = (reason: string) =>
    sends<World>({ type: 'source.tried', name: 'folder', reason }, {}, reason);
  cover<World>({
    machine: sourcesMachine.provide({ actions: { configure: assign({ sources }) } }),
    starts: [{ name: 'one folder', world }],
    effects: {
      load: () => [answers('succeeds', undefined, { loaded: true })],
      source: (_, now) =>
        some(tried(''), tried('unreadable'), charged(now, 'crash', throws('crashes', CRASH))),
      announce: () => [
        sends({ type: 'store.changed', change: { type: 'secret.changed' } }),
        sends('store.proposed', { proposed: true }),
      ],
      vet: () => [answers('holds a change back', true), answers('lets all pass', false, { proposed: false })],
    },
    events: () => [sends('desired.resend')],
    notes: {
      'do report': ({ type }) => type.startsWith('source.') && { failing: type === 'source.failing' },
    },
    rules: {
      'nothing is declared or fetched before the store is read': {
        'call announce': (_, { loaded }) => loaded,
        'call source': (_, { loaded }) => loaded,
      },
      'a source has one actor, or will after a backoff': {
        rest: (_, { loaded }, { calls, timers }) =>
          calls.filter(({ src }) => src === 'source').length +
            timers.filter(({ event }) => event.type === 'child.due').length ===
          Number(loaded),
      },
      'a change that is held back is vetted again': {
        rest: (_, { proposed }, { timers }) => !proposed || timers.some(({ id }) => id.includes('vetting')),
      },
      'a recovery is reported only after a failure': {
        'do report': ({ type }, { failing }) => type !== 'source.recovered' || failing,
      },
    },
    facets: ({ snapshot: { value, context }, world: now, timers }) => [
      [value, context.failing, now, timers.map(({ event }) => event.type)],
    ],
  });
});

test('every transition of the source chart keeps the rules', () =>
  cover<{ owed: boolean; fetched: boolean }>({
    machine: sourceMachine,
    starts: [
      {
        name: 'a folder',
        input: { name: 'folder', pollMs: 60_000, jitter: 0, settings },
        world: { owed: false, fetched: false },
      },
    ],
    effects: {
      watch: () => [sends('source.stirred', { owed: true })],
      fetch: () => [answers('succeeds', undefined, { fetched: true })],
      merge: () =>
        ['none', 'writing', 'removing'].map((stir) =>
          answers(`finds ${stir}`, stir, stir === 'none' ? {} : { owed: true }),
        ),
    },
    notes: { 'call fetch': () => ({ owed: false, fetched: false }) },
    rules: {
      'a fetch that failed changes nothing': { 'call merge': (_, { fetched }) => fetched },
      'another fetch always lies ahead, and a known change does not wait for the poll': {
        rest: (_, { owed }, { timers }) => timers.some(({ id }) => !owed || !id.includes('.poll.')),
      },
    },
  }));

test('every transition of the nats-server chart keeps the rules', () => {
  const world = { mayRun: true, needed: false };
  const times = { startMs: 1000, stopMs: 1000, stableMs: 1000, backoff: { firstMs: 100, longestMs: 100 } };
  cover<typeof world>({
    machine: natsServerMachine,
    starts: [{ name: 'after an earlier agent', input: times, world }],
    effects: {
      end: () => [answers('succeeds', undefined, { mayRun: false })],
      launch: () => [answers('succeeds')],
      exit: () => [answers('sees it end', 'exited with code 1')],
    },
    events: () => [
      sends('needed', { needed: true }),
      sends({ type: 'unwell', reason: 'it does not answer' }),
    ],
    notes: { 'call launch': () => ({ mayRun: true }) },
    rules: {
      'a server is launched only when it is needed, and no other can be running': {
        'call launch': (_, { mayRun, needed }) => needed && !mayRun,
      },
      'once needed, it is never given up on': {
        rest: (_, { needed }, { calls, timers }) => !needed || calls.length + timers.length > 0,
      },
    },
  });
});

test.run();
