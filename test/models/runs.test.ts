import { commandMachine } from '../../machines/pipelines/runners/command.machine.ts';
import { executorMachine } from '../../machines/pipelines/runners/executor.machine.ts';
import { imageMachine } from '../../machines/pipelines/runners/image.machine.ts';
import { offerMachine } from '../../machines/pipelines/runners/offer.machine.ts';
import { poolMachine } from '../../machines/pipelines/runners/pool.machine.ts';
import { runMachine } from '../../machines/pipelines/runners/run.machine.ts';
import { workerMachine } from '../../machines/pipelines/runners/worker.machine.ts';
import { failureOf, isLack, Lacking } from '../../machines/pipelines/snapshot/failures.ts';
import { HeldUp } from '../../machines/workloads/workload.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, isCalling, type Move, sends, throws } from './harness/model.ts';
import { OUTAGE, REFUSAL } from './harness/stage.ts';
import {
  CALLS_AGENT,
  CRASH,
  CUSTOM,
  FAILURE,
  IMAGE,
  planOf,
  RESULT,
  SOURCE,
  settings,
  TIMEOUT,
} from './plans.ts';

const test = suite('models of what runs executors', { timeoutMs: 300_000 });

const HELD_UP = new HeldUp('no node has room');
const LACK = failureOf({ event: { error: new Lacking('a secret is missing') } });
const snapshot = { number: 1, inputs: {} };
const image = () => [answers('is there', IMAGE), answers('cannot be had', FAILURE)] as Move<any>[];
const listener = (): Move<any>[] => [
  sends({ type: 'listener.opened', callback: { host: 'host', port: 1 } }),
  sends({ type: 'listener.failed', error: OUTAGE }, {}, 'in an outage'),
  sends({ type: 'listener.failed', error: REFUSAL }, {}, 'for good'),
];

const watchDisk = () => [sends<any>({ type: 'disk.filled', reason: 'filled' })];
const DISKS = {
  'finds room': { kind: 'fine' },
  'finds the disk full': { kind: 'full' },
  'blames the run': { kind: 'filled', reason: 'filled' },
};

/** What the engine has under the run's name. */
const CONTAINERS = {
  none: undefined,
  created: { state: 'created' },
  /** Its own launch is held up, and may be asked for again. */
  pending: { state: 'created' },
  running: { state: 'running' },
  overdue: { state: 'running', ranForMs: 2000 },
  outdated: { state: 'running', outdated: true },
  succeeded: { state: 'exited', exitCode: 0 },
  rebooted: { state: 'exited', exitCode: 0, predatesBoot: true },
  obliging: { state: 'exited', exitCode: 0, untrusted: true },
  maimed: { state: 'exited', exitCode: 0, outOfMemory: true },
  starved: { state: 'running', outOfMemory: true },
  failed: { state: 'exited', exitCode: 1 },
  cutOff: { state: 'running', ranForMs: 2000, cutOff: true },
  deserted: { state: 'exited', exitCode: 1, cutOff: true },
  killed: { state: 'exited', exitCode: 137 },
};
type Container = keyof typeof CONTAINERS;
const isAlive = (container: Container) => CONTAINERS[container]?.state === 'running';
const sighting = (container: Container) => CONTAINERS[container] && { ranForMs: 0, ...CONTAINERS[container] };

test('every transition of the run chart keeps the rules', () => {
  const startOf = (name: string, order: object, container: Container) => ({
    name,
    input: { order: { tag: '1-1', ...order }, settings },
    world: { container, staged: false, paused: false },
  });
  const batch = { plan: planOf(TIMEOUT), snapshot };
  cover<{ container: Container; staged: boolean; paused: boolean }>({
    machine: runMachine.provide({
      guards: { runtimeIgnoresImages: ({ context }) => context.order.plan.spec.cache },
    }),
    starts: [
      ...(['none', 'outdated', 'rebooted'] as const).map((container) =>
        startOf(`finds ${container}`, batch, container),
      ),
      startOf('calls the agent', { plan: planOf(CALLS_AGENT), snapshot }, 'none'),
      startOf('a runtime without images', { plan: planOf({ cache: true }), snapshot }, 'none'),
      startOf('long-lived', { plan: planOf(CUSTOM) }, 'running'),
    ],
    effects: {
      image,
      listener: (_, { container }) => [
        ...listener(),
        ...(container === 'starved' ? [sends<any>('listener.outOfMemory')] : []),
      ],
      watchDisk,
      judgeDisk: () => Object.entries(DISKS).map(([name, disk]) => answers(name, disk)),
      freeDisk: () => [answers('succeeds', [], { container: 'none', staged: false })],
      locate: (_, { container }) => [answers('succeeds', sighting(container))],
      awaitExit: (_, { container }) => (isAlive(container) ? [] : [answers('succeeds', sighting(container))]),
      discard: () => [answers('succeeds', undefined, { container: 'none', staged: false })],
      stage: () => [answers('succeeds', undefined, { staged: true })],
      launch: () => [
        answers('succeeds', undefined, { container: 'running' }),
        throws('meets an outage', OUTAGE, { container: 'created' }),
        throws('loses its reply', OUTAGE, { container: 'running' }),
        throws('is held up', HELD_UP, { container: 'pending' }),
        throws('is refused', REFUSAL),
      ],
      halt: (_, { container }) => [
        answers('succeeds', undefined, isAlive(container) ? { container: 'killed' } : {}),
      ],
      store: () => [answers('succeeds', RESULT)],
      examine: () =>
        [false, true].map((diskFull) =>
          answers(diskFull ? 'finds the disk full' : 'succeeds', { logTail: [], diskFull }),
        ),
    },
    events: ({ container, paused }) => [
      !paused && sends('pause', { paused: true }),
      ...(
        [
          'succeeded',
          'obliging',
          'maimed',
          'starved',
          'failed',
          'killed',
          'overdue',
          'cutOff',
          'deserted',
          'none',
        ] as const
      ).map(
        (next) =>
          container === 'running' && { name: `the container is now ${next}`, world: { container: next } },
      ),
    ],
    notes: { 'cancel launch': () => ({ container: 'running' }) },
    rules: {
      'a container is launched only where there is none, and with its inputs in place': {
        'call launch': (_, { container, staged }) =>
          (container === 'none' || container === 'pending') && staged,
      },
      'nothing is launched after a pause': { 'call launch': (_, { paused }) => !paused },
      "a living container's folders are never laid out again": {
        'call stage': (_, { container }) => !isAlive(container),
      },
      'outputs are stored only after an exit with code 0': {
        'call store': (_, { container }) => container === 'succeeded',
      },
      'a container that succeeded is not thrown away before its outputs were asked for': {
        'call examine': (_, { container }, { snapshot: { context } }) =>
          container !== 'succeeded' || context.outcome?.kind === 'failed',
      },
      'a run whose application has stopped is not examined as a failure of its own': {
        'call examine': (_, { container }, { snapshot: { context } }) =>
          container !== 'deserted' || context.outcome?.reason !== 'exited with code 1',
      },
      'no container outlives its outcome, and a success is that of the container': {
        done: ({ kind }, { container }) =>
          kind === 'paused' || (!isAlive(container) && (kind !== 'succeeded' || container === 'succeeded')),
      },
    },
  });
});

test('every transition of the container chart keeps the rules', () => {
  const world = { paused: false, job: false, ended: '' };
  type World = typeof world;
  const startOf = (name: string, fields: object) => ({
    name,
    input: { order: { plan: planOf(fields), tag: '1-1', snapshot }, settings, mayReuse: true },
    world,
  });
  const mayBegin = (_: unknown, { paused, job }: World, step) =>
    !paused && !job && isCalling(step, 'runSlot');
  cover<World>({
    machine: commandMachine,
    starts: [startOf('cold', {}), startOf('warm, with a cache', { warm: true, cache: true })],
    effects: {
      runSlot: () => [sends('slot.granted')],
      recall: () => [
        answers('hits', { result: RESULT }, { ended: 'cached' }),
        answers('misses', { imageId: 'image' }),
      ],
      run: () => [
        answers('succeeds', RESULT, { ended: 'succeeded' }),
        answers('fails', FAILURE, { ended: 'failed' }),
        answers('lacks a secret', LACK, { ended: 'lacking' }),
        throws('crashes', CRASH),
      ],
    },
    events({ paused, job }) {
      const done = (outcome: { kind: string }, attempt = '1-1') =>
        job &&
        sends<World>(
          { type: 'job.done', job: { attempt }, outcome },
          attempt === '1-1' ? { job: false, ended: outcome.kind } : {},
          `${outcome.kind} ${attempt}`,
        );
      return [
        !paused && sends('pause', { paused: true }),
        ...[RESULT, FAILURE, { kind: 'cold' }].map((outcome) => done(outcome)),
        paused && done({ kind: 'paused' }),
        done(RESULT, 'other'),
        job && sends('pool.restarted', { job: false }),
      ];
    },
    notes: { 'do askPool': ({ type }) => type === 'job' && { job: true } },
    rules: {
      'a run or a job begins only with a run slot, one at a time, and not after a pause': {
        'call run': mayBegin,
        'do askPool': ({ type }, now, step) => type !== 'job' || mayBegin(type, now, step),
      },
      'what it lacks is waited for without a run slot, and is never its outcome': {
        'call checkNeeds': (_, { ended }, step) => ended === 'lacking' && !isCalling(step, 'runSlot'),
        done: (outcome) => !isLack(outcome),
      },
      'only the success of a run is put in the cache': {
        'call remember': (_, { ended }) => ended === 'succeeded',
      },
      'it succeeds only if its own run or the cache did, and is paused only when asked': {
        done: ({ kind }, { ended, paused, job }) =>
          !job &&
          (kind === 'succeeded') === ['succeeded', 'cached'].includes(ended) &&
          (kind !== 'paused' || paused),
      },
    },
  });
});

test('every transition of the offer chart keeps the rules', () =>
  cover<{ taken: boolean; acked: boolean }>({
    machine: offerMachine,
    starts: [
      {
        name: 'with a timeout',
        input: { order: { plan: planOf({ ...CUSTOM, ...TIMEOUT }) } },
        world: { taken: false, acked: false },
      },
    ],
    effects: {
      answerCalls: (_, { taken }) =>
        taken
          ? [sends({ type: 'offer.acked', result: RESULT }, { acked: true }), sends('offer.abandoned')]
          : [sends('offer.taken', { taken: true })],
    },
    events: () => [sends('pause')],
    rules: {
      'it succeeds by an Ack alone, and is not paused once it is taken': {
        done: ({ kind }, { taken, acked }) =>
          (kind === 'succeeded') === acked && (kind === 'paused') === !taken,
      },
    },
  }));

test('every transition of the worker chart keeps the rules', () => {
  const world = {
    container: false,
    staged: false,
    exitCode: -1,
    job: false,
    shell: false,
    heldUp: false,
    paused: false,
  };
  const startOf = (name: string, fields: object) => ({
    name,
    input: { plan: planOf(fields), tag: 'w', settings },
    world,
  });
  const gives = (imageId?: string) =>
    sends<typeof world>(
      { type: 'job', job: { snapshot, attempt: '1-1', imageId } },
      { job: true, exitCode: -1 },
      imageId,
    );
  const exits = (name: string, exitCode: number, mishap?: object) =>
    answers<typeof world>(
      name,
      { seen: { exitCode }, disk: { kind: 'fine' }, ...mishap },
      { exitCode: mishap ? -1 : exitCode, staged: false },
    );
  cover<typeof world>({
    machine: workerMachine.provide({
      guards: { runtimeCannotAttach: ({ context }) => context.plan.spec.cache },
    }),
    starts: [
      startOf('plain', TIMEOUT),
      startOf('calls the agent', CALLS_AGENT),
      startOf('no command', { executor: { image: 'work:1' } }),
      startOf('a runtime that cannot attach', { cache: true }),
    ],
    effects: {
      image,
      listener,
      watchDisk,
      shell: (_, { shell }) => [
        sends('shell.closed'),
        ...(shell ? [] : [sends<typeof world>('shell.ready', { shell: true })]),
      ],
      launchWorker: () => [
        answers('succeeds'),
        throws('is held up', HELD_UP, { heldUp: true }),
        throws('meets an outage', OUTAGE),
        throws('is refused', REFUSAL),
      ],
      discard: () => [answers('succeeds', undefined, { container: false, staged: false, heldUp: false })],
      stage: () => [answers('succeeds', undefined, { staged: true })],
      execute: () => [
        exits('succeeds', 0),
        exits('fails', 1),
        exits('fills the disk', 0, { disk: DISKS['blames the run'] }),
        exits('meets a full disk', 0, { disk: DISKS['finds the disk full'] }),
        exits('loses a process', 0, { outOfMemory: true }),
      ],
      store: () => [answers('succeeds', RESULT)],
      locate: () =>
        (['killed', 'running'] as const).map((container) =>
          answers(`finds it ${container}`, sighting(container)),
        ),
      lastLines: () => [answers('succeeds', [])],
    },
    events: ({ job, paused }) => [
      !job && gives(),
      !job && gives('newer'),
      !paused && sends('pause', { paused: job }),
    ],
    notes: {
      'call launchWorker': () => ({ container: true, heldUp: false }),
      'call shell': () => ({ shell: false }),
      'send job.done': () => ({ job: false, paused: false }),
    },
    rules: {
      'a container is launched only when the last one is gone': {
        'call launchWorker': (_, { container, heldUp }) => !container || heldUp,
      },
      'no job begins after a pause': { 'call execute': (_, { paused }) => !paused },
      'a job runs only with its own inputs in place': {
        'call execute': (_, { job, staged }) => job && staged,
      },
      'outputs are stored only after an exit with code 0': {
        'call store': (_, { exitCode }) => exitCode === 0,
      },
      'a job is answered once, and a failure only when its container is gone': {
        'send job.done': ({ outcome }, { job, container }) =>
          job && (outcome.kind === 'succeeded' || !container),
      },
      'a job is never left with nothing under way': {
        rest: (_, { job }, { calls, timers }) => !job || calls.length + timers.length > 0,
      },
    },
  });
});

test('every transition of the pool chart keeps the rules', () =>
  cover<{ busy: string[] }>({
    machine: poolMachine,
    starts: [{ name: 'empty', input: { plan: planOf(), prefix: 'w', settings }, world: { busy: [] } }],
    effects: {
      worker: (_, { busy }, { id }) =>
        busy.includes(id)
          ? [sends({ type: 'job.done', worker: id }, { busy: busy.filter((other) => other !== id) })]
          : [],
    },
    events: ({ busy }) => [busy.length < 3 && sends('job'), sends('job.pause')],
    notes: { 'send job': (_, { busy }, __, { id = '' }) => ({ busy: [...busy, id] }) },
    rules: {
      'a worker has one job at a time': { 'send job': (_, { busy }, __, { id = '' }) => !busy.includes(id) },
      'a worker is added only when all are busy': {
        'call worker': (_, { busy }, { calls }) => busy.length === calls.length - 1,
      },
    },
  }));

test('every transition of the image chart keeps the rules', () =>
  cover<{ fetched: boolean }>({
    machine: imageMachine,
    starts: [{ name: 'plain', input: { plan: planOf(), settings }, world: { fetched: false } }],
    effects: {
      fetchImage: () => [
        answers('succeeds', IMAGE, { fetched: true }),
        answers('finds the registry down', { kind: 'registryTrouble', reason: 'down' }),
      ],
    },
    rules: {
      'it is ready exactly if the image came': {
        done: ({ kind }, { fetched }) => (kind === 'ready') === fetched,
      },
    },
  }));

test('every transition of the executor chart keeps the rules', () => {
  const world = { live: false, ended: false };
  const startOf = (name: string, fields: object, shortLaunches: number) => ({
    name,
    input: { plan: planOf(fields), tag: 'x1', shortLaunches, settings },
    world,
  });
  cover<typeof world>({
    machine: executorMachine,
    starts: [startOf('a container, after a short launch', CUSTOM, 1), startOf('a source', SOURCE, 0)],
    effects: {
      run: () => [answers('fails', FAILURE, { live: false }), throws('crashes', CRASH)],
      endRun: () => [answers('succeeds', undefined, { live: false })],
    },
    events: () => [sends('end', { ended: true })],
    notes: { 'call run': () => ({ live: true }) },
    rules: {
      'nothing is launched after the end was asked for': {
        'call run': (_, { ended }) => !ended,
        'call source': (_, { ended }) => !ended,
      },
      'it ends only when its container is gone': {
        done: (_, { live }, step) => !live && !isCalling(step, 'source'),
      },
    },
  });
});

test.run();
