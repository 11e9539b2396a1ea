import * as assert from 'uvu/assert';
import { Refused } from '../../../machines/kit/errors.ts';
import {
  application,
  check,
  container,
  exec,
  never,
  rejection,
  web,
  world,
} from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('healing');

const pair = application({ containers: [container('main'), container('db')] });

test('a declared application runs, and holds no timer of its own', async (context) => {
  const w = world(context);
  await w.boot([web()]);

  assert.equal(
    { ...w.status(), version: '' },
    { name: 'web', state: 'running', version: '', restarts: 0, reason: '' },
  );
  assert.is(w.live().labels['troupe.version'], w.status()?.version);
  assert.match(w.live().name, /^edge-web-main-/);
  assert.is(w.timers.size, 2, 'one for each watcher');
});

test('the first restart is immediate, pulls nothing, and reports the exit code and log tail', async (context) => {
  const w = world(context);
  await w.boot([web({ image: 'app:latest' })]);
  const first = w.live();
  first.log('listening', 'panic');
  w.engine.calls.length = 0;
  await w.crash('main', 3);

  assert.is.not(w.live().id, first.id);
  assert.is(w.status()?.restarts, 1);
  assert.equal(
    w.told('crashed').map(({ exitCode, logTail }) => [exitCode, logTail]),
    [[3, ['listening', 'panic']]],
  );
  const calls = w.engine.calls.map(({ method }) => method);
  assert.equal(calls.slice(0, calls.indexOf('start')), [
    'list',
    'inspect',
    'logs',
    'remove',
    'list',
    'create',
  ]);
});

test('later restarts back off up to five minutes, and a stable run resets that', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  await w.crash();
  for (const seconds of [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]) {
    await w.crash();
    await w.pass(seconds * 1000 - 1);
    assert.is(w.state(), 'failed', `still waiting for ${seconds} s`);
    await w.pass(1);
    assert.is(w.state(), 'running');
  }
  await w.pass(60_000);
  await w.crash();
  assert.is(w.state(), 'running');
});

test('a crash leaves the sibling alone, and a backoff holds up no sibling', async (context) => {
  const w = world(context);
  await w.boot([pair]);
  const db = w.live('db');
  await w.crash();
  await w.crash();
  assert.is(w.live('db'), db);

  await w.crash('db');
  assert.is.not(w.live('db'), db);
  assert.is(w.state(), 'failed');
  await w.pass(1000);
  assert.is(w.state(), 'running');
});

test('a container that cannot be removed does not keep its sibling from healing', async (context) => {
  const w = world(context);
  await w.boot([pair]);
  w.engine.fail('remove', new Refused('device or resource busy'), { subject: w.live().name });
  await w.crash();
  assert.match(await w.why(), 'resource busy');
  await w.crash('db');
  await w.pass(5000);
  w.live('db');
});

test('restart policies hold, also across restarts of the agent', async (context) => {
  const w = world(context);
  const specs = [
    web({ restartPolicy: { name: 'on-failure', maximumRetryCount: 2 } }),
    application({ name: 'job', containers: [container('job', { restartPolicy: { name: 'on-failure' } })] }),
    application({ name: 'once', containers: [container('once', { restartPolicy: { name: 'no' } })] }),
  ];
  await w.boot(specs);
  await w.crash('job', 0);
  await w.crash('once', 1);
  for (let run = 0; run < 3; run++) {
    await w.crash();
    await w.boot(specs);
  }
  w.engine.destroy(w.engine.workloads({ 'troupe.application': 'job' })[0]?.id ?? '');
  await w.pass(600_000);

  assert.equal([w.state(), w.state('job'), w.state('once')], ['failed', 'exited', 'failed']);
  assert.is(w.starts(), 5);
  assert.is(w.told('crashed').length, 4);

  await w.control.start('job');
  await w.pass();
  assert.is(w.state('job'), 'running');
});

test('a container that is paused, removed from outside or out of memory is replaced', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const harms = {
    unknown: () => w.live().pause(),
    vanished: () => w.engine.destroy(w.live().id),
    'out-of-memory': () => w.live().exit(137, { outOfMemory: true }),
  };
  for (const [type, harm] of Object.entries(harms)) {
    const before = w.live();
    harm();
    await w.pass(60_000);
    assert.is.not(w.live(), before);
    assert.is(w.told(type).length, 1, type);
  }
  assert.is(w.status()?.restarts, 3);
});

test('a start that is refused is explained and tried again', async (context) => {
  const w = world(context);
  const fault = w.engine.fail('start', new Refused('error adding custom device "/dev/video0": no such file'));
  await w.boot([web()]);

  assert.is(w.state(), 'failed');
  assert.match(await w.why(), /\/dev\/video0.*Attach the device/);
  assert.match(await rejection(w.control.settled('web', never)), '/dev/video0');
  fault.clear();
  await w.pass(1000);
  assert.is(w.state(), 'running');
});

test('an outage is reported once, and is never taken for an exit', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const before = w.live();
  const end = w.engine.outage();
  await w.pass(60_000);
  assert.is(w.state(), 'running');
  assert.match(w.status()?.reason ?? '', 'unreachable');

  end();
  await w.pass();
  assert.is(w.live(), before);
  assert.is(w.status()?.reason, '');
  assert.equal([w.told('unreachable').length, w.told('reachable').length], [1, 1]);
});

test('a silent event stream hides a crash until the next listing', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  w.engine.silent = true;
  await w.crash();
  assert.is(w.engine.running().length, 0);
  await w.pass(15_000);
  w.live();
});

test('a log that cannot be read holds a restart up only briefly', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  w.engine.hang('logs');
  await w.crash('main', 7);
  await w.pass(2000);
  w.live();
  assert.is(w.told('crashed')[0]?.exitCode, 7);
});

test('execs need no container engine, and heal while one is absent', async (context) => {
  const w = world(context);
  w.engine.outage();
  await w.boot([application({ containers: [], execs: [exec('kiosk')] })]);
  assert.is(w.state(), 'running');
  assert.equal([w.engine.calls, w.told('unreachable')], [[], []]);

  await w.declare(web({}, { name: 'other' }));
  await w.declare(web());
  w.host.running()[0]?.exit(1);
  await w.pass();
  assert.is(w.host.running().length, 1);
  assert.equal([w.state(), w.state('other')], ['running', 'pending']);
});

test('an application runs once it is healthy, and is restarted when its check keeps failing', async (context) => {
  const w = world(context);
  w.engine.onStart((workload) => {
    workload.unhealthy = 'connection refused';
  });
  await w.boot([web({ healthCheck: check({ startPeriodMs: 10_000 }) })]);
  const first = w.live();
  await w.pass(9000);
  assert.is(w.state(), 'created');

  first.unhealthy = undefined;
  await w.pass(500);
  assert.is(w.state(), 'running');

  const end = w.engine.outage();
  await w.pass(10_000);
  end();
  first.unhealthy = 'status 500';
  await w.pass(1000);
  assert.is(w.live(), first, 'neither an outage nor one miss fails it');
  await w.pass(1000);
  assert.is.not(w.live(), first);
  assert.match(w.told('unhealthy')[0]?.message ?? '', 'status 500');
});

test('why gives the cause of a crash while the next run is still coming up', async (context) => {
  const w = world(context);
  await w.boot([web({ healthCheck: check({ startPeriodMs: 10_000 }) })]);
  await w.pass(1000);
  w.engine.onStart((workload) => (workload.unhealthy = 'connection refused'));
  w.live().exit(3);
  await w.pass(1000);
  assert.is(w.state(), 'created');
  assert.match((await w.control.why('web')).at(-1)?.reason ?? '', 'main exited with code 3');
});

test('an image that someone removed is fetched again', async (context) => {
  const w = world(context);
  await w.boot([web({ restartPolicy: { name: 'on-failure', maximumRetryCount: 1 } })]);
  w.engine.images.clear();
  await w.crash();
  await w.pass(5000);
  assert.is(w.state(), 'running');
});

test('an application whose actor throws is started again, and its sibling never notices', async (context) => {
  const w = world(context);
  await w.boot([
    web({ healthCheck: check() }),
    application({ name: 'other', containers: [container('db')] }),
  ]);
  const [main, db, timers] = [w.live(), w.live('db'), w.timers.size];
  const sibling = w.actor().getSnapshot().children['application:other'];
  w.actor()
    .getSnapshot()
    .children['application:web'].send({ type: 'declared', spec: { scheduling: {} } });
  await w.pass();
  assert.is(w.state(), 'unknown');
  assert.equal(
    w.notices.splice(-1).map(({ type }) => type),
    ['actor.crashed'],
  );

  await w.pass(500);
  assert.is(w.state(), 'running');
  assert.ok(w.live() === main && w.live('db') === db);
  assert.is(w.actor().getSnapshot().children['application:other'], sibling);
  assert.is(w.timers.size, timers + 1, 'the old health check has ended, and a stable run is being timed');
});

test.run();
