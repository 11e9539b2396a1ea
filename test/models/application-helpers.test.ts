import { healthMachine } from '../../machines/applications/container/health.machine.ts';
import { janitorMachine } from '../../machines/applications/janitor.machine.ts';
import { defaultApplicationSettings as settings } from '../../machines/applications/settings.ts';
import { fetchMachine } from '../../machines/applications/version/fetch.machine.ts';
import { watcherMachine } from '../../machines/applications/watcher.machine.ts';
import { check, container, web } from '../support/applications/world.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, isCalling, sends } from './harness/model.ts';

const test = suite("models of an application's helpers", { timeoutMs: 300_000 });

test('every transition of the fetch chart keeps the rules', () => {
  const spec = web({}, { containers: [container('main'), container('side', { image: 'side:latest' })] });
  const world = { pinIsThere: false, refused: false };
  const pins = [{ container: 'main', imageId: 'pinned', digest: 'app@digest' }];
  const start = (name: string, pinned: object[], declared: boolean) => ({
    name,
    input: { release: { version: 'v1', spec, pins: pinned }, declared, settings },
    world,
  });
  const done = (imageId: string, failure?: string) => ({ type: 'pull.done', image: { imageId }, failure });
  cover<typeof world>({
    machine: fetchMachine,
    starts: [
      start('new', [], true),
      start('pinned', pins, true),
      start('built here', [{ container: 'main', imageId: 'pinned' }], true),
      start('rolled back to', pins, false),
    ],
    effects: {
      findImage: ({ image }) => [
        image === 'pinned'
          ? answers('finds the pin', { imageId: 'pinned' }, { pinIsThere: true })
          : answers('finds a copy', { imageId: 'copy' }),
        answers('finds none', undefined),
      ],
      pull: ({ digest }) => [
        sends({ type: 'pull.progress', doneBytes: 1, totalBytes: 2 }),
        sends(done(digest ? 'pinned' : 'pulled')),
        sends(done(digest ? 'pinned' : 'copy', 'no registry'), {}, 'with a copy'),
        sends({ type: 'pull.failed', reason: 'denied' }, digest ? {} : { refused: true }),
      ],
    },
    rules: {
      'a pin that the device still has is kept, and never pulled': {
        'call pull': ({ container: { name } }, { pinIsThere }) => name !== 'main' || !pinIsThere,
        done: ({ release }, { pinIsThere }) =>
          !release || !pinIsThere || release.pins[0].imageId === 'pinned',
      },
      'no copy stands in for a name that the registry refused': {
        done: ({ release }, { refused }) => !release || !refused,
      },
      'a rollback gets its own image or none': {
        done: ({ release }, _, { snapshot }) =>
          !release || snapshot.context.declared || release.pins[0].imageId === 'pinned',
      },
      'it ends with a reason, or with an image for every container': {
        done: ({ release, failure }) =>
          release
            ? release.pins.filter(({ imageId }) => imageId).length === 2
            : !failure.includes('undefined'),
      },
    },
  });
});

test('every transition of the health chart keeps the rules', () => {
  const world = { misses: 0, passed: false, told: false };
  cover<typeof world>({
    machine: healthMachine,
    starts: [{ name: 'two retries', input: { id: 'main', check: check(), deadlineMs: 1000 }, world }],
    effects: {
      probe: (_, { misses }) => [
        answers('passes', undefined, { misses: 0, passed: true }),
        answers('misses', 'no answer', { misses: misses + 1 }),
      ],
    },
    notes: { 'send health.passed': () => ({ told: true }) },
    rules: {
      'the first pass is told, and no other': {
        'send health.passed': (_, { passed, told }) => passed && !told,
        rest: (_, { passed, told }) => passed === told,
      },
      'it fails only after all its retries missed in a row, of which an outage is none': {
        'send health.failed': (_, { misses }) => misses >= 2,
      },
    },
  });
});

test('every transition of the watcher chart keeps the rules', () => {
  const world = { owed: false, unreachable: false };
  cover<typeof world>({
    machine: watcherMachine,
    starts: [{ name: 'the engine', input: { place: 'containers', settings }, world }],
    effects: {
      list: () => [answers('succeeds', [])],
      watch: () => [
        sends('stream.connected', { owed: true }),
        sends('stream.disconnected'),
        sends({ type: 'stream.changed', application: 'web' }),
      ],
    },
    events: () => [sends('list', { owed: true })],
    notes: {
      'call list': () => ({ owed: false }),
      'do report': ({ type }) => ({ unreachable: type === 'runtime.unreachable' }),
    },
    rules: {
      'a new connection is followed by a listing that began after it': {
        rest: (_, { owed, unreachable }, step) => !owed || unreachable || isCalling(step, 'list'),
      },
      'another listing always lies ahead': { rest: (_, __, { timers }) => timers.length > 0 },
      'an outage is reported once, and so is its end': {
        'do report': ({ type }, { unreachable }) => (type === 'runtime.reachable') === unreachable,
      },
    },
  });
});

test('every transition of the janitor chart keeps the rules', () =>
  cover<{ owed: boolean }>({
    machine: janitorMachine,
    starts: [{ name: 'idle', input: { settings }, world: { owed: false } }],
    events: () => [sends('sweep', { owed: true })],
    notes: { 'call sweep': () => ({ owed: false }) },
    rules: {
      'a sweep that was asked for is not forgotten': {
        rest: (_, { owed }, { timers }) => !owed || timers.length > 0,
      },
    },
  }));

test.run();
