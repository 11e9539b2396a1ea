import * as assert from 'uvu/assert';
import { Refused } from '../../../machines/kit/errors.ts';
import {
  application,
  check,
  container,
  never,
  rejection,
  stack,
  world,
} from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('order, jobs and schedules');

const running = (w) =>
  w.engine
    .running()
    .map(({ labels }) => labels['troupe.container'])
    .sort();
const runsOf = (w, name: string) => w.told('started').filter(({ container }) => container === name).length;

test('a database, a migration and a web service start in order, and the application runs', async (context) => {
  const w = world(context);
  let isReady = false;
  w.engine.onStart((workload) => (workload.unhealthy = () => (isReady ? undefined : 'starting')));
  await w.boot([stack(1, { db: { healthCheck: check({ startPeriodMs: 60_000 }) } })]);
  await w.pass(5000);
  assert.equal([running(w), w.state()], [['db'], 'created']);
  assert.match(w.status()?.reason ?? '', /migrate waits for db to be healthy/);

  isReady = true;
  await w.pass(500);
  assert.equal([running(w), w.state()], [['db', 'migrate'], 'created']);
  assert.match(await w.why(), /main waits for migrate to complete/);

  await w.crash('migrate', 0);
  assert.equal([running(w), w.state(), w.status()?.reason], [['db', 'main'], 'running', '']);
  await w.control.settled('web', never);
});

test('a job runs once for a version: a restart, a stop and a new agent do not repeat it, but naming it does', async (context) => {
  const w = world(context);
  await w.boot([stack()]);
  await w.crash('migrate', 0);
  for (const verb of ['restart', 'stop', 'start'] as const) {
    await w.control[verb]('web');
    await w.pass();
  }
  await w.boot([stack()]);
  assert.equal([runsOf(w, 'migrate'), running(w), w.state()], [1, ['db', 'main'], 'running']);

  const { id } = w.live();
  await w.control.restart('web/migrate');
  await w.pass();
  assert.equal([runsOf(w, 'migrate'), w.live().id], [2, id]);
});

test('what needs only a job that is done still waits for what that job needed', async (context) => {
  const w = world(context);
  const main = { dependsOn: [{ name: 'migrate', condition: 'completed' }] };
  await w.boot([stack(1, { db: { healthCheck: check({ startPeriodMs: 60_000 }) }, main })]);
  await w.crash('migrate', 0);
  w.engine.onStart((workload) => (workload.unhealthy = 'starting'));
  await w.control.restart('web');
  await w.pass(1000);
  assert.equal(running(w), ['db']);
  w.live('db').unhealthy = undefined;
  await w.pass(1000);
  assert.equal(running(w), ['db', 'main']);
});

test('a version that returns, by any way, does not repeat its job', async (context) => {
  const w = world(context);
  for (const stage of [1, 2]) {
    await w.boot([stack(stage)]);
    await w.crash('migrate', 0);
  }
  await w.control.rollback('web', undefined, never);
  await w.pass();
  w.control.refresh('web', 'pulled');
  await w.pass();
  assert.equal([w.live().spec.args, runsOf(w, 'migrate')], [['stage 2'], 2]);
});

test('a job that fails after a minute rolls the version back, and the earlier job is not repeated', async (context) => {
  const w = world(context);
  await w.boot([stack(1, { rollback: true })]);
  await w.crash('migrate', 0);
  const db = w.live('db');
  await w.declare(stack(2, { rollback: true }));
  await w.pass(60_000);
  assert.equal(running(w), ['db', 'migrate']);

  await w.crash('migrate', 3);
  assert.equal([w.live().spec.args, w.live('db').id, runsOf(w, 'migrate')], [['stage 1'], db.id, 2]);
  assert.match(await rejection(w.control.settled('web', never)), /rolled back: migrate exited with code 3/);
});

test('what needs a job that has failed does not start, until the job is run again', async (context) => {
  const w = world(context);
  await w.boot([stack()]);
  await w.crash('migrate');
  await w.pass(600_000);
  assert.equal([running(w), w.state()], [['db'], 'failed']);
  await w.control.start('web');
  await w.pass();
  await w.crash('migrate', 0);
  assert.equal(running(w), ['db', 'main']);
});

test('a container that crashes comes back although what it depends on is down', async (context) => {
  const w = world(context);
  await w.boot([stack(1, { db: { healthCheck: check(), restartPolicy: { name: 'no' } } })]);
  await w.crash('migrate', 0);
  await w.crash('db');
  await w.crash('main');
  assert.equal(running(w), ['main']);
});

test('waiting for the health of what has no check fails at once, unless that is optional', async (context) => {
  const waiting = (more = {}) =>
    application({
      containers: [
        container('db'),
        container('main', { dependsOn: [{ name: 'db', condition: 'healthy', ...more }] }),
      ],
    });
  const w = world(context);
  await w.boot([waiting()]);
  assert.match(
    await rejection(w.control.settled('web', never)),
    /main waits for db to be healthy, which has no health check/,
  );
  await w.declare(waiting({ optional: true }));
  assert.equal(running(w), ['db', 'main']);
});

test("a container that uses another's network is made anew when that one is", async (context) => {
  const w = world(context);
  const joined = { joins: 'vpn', dependsOn: [{ name: 'vpn', condition: 'started', restart: true }] } as const;
  await w.boot([application({ containers: [container('main', joined), container('vpn')] })]);
  const first = w.live('vpn').id;
  assert.equal(w.live().spec.network, { kind: 'container', id: first });
  await w.crash('vpn');
  assert.is.not(w.live('vpn').id, first);
  assert.equal(
    [w.live().spec.network, w.status()?.restarts],
    [{ kind: 'container', id: w.live('vpn').id }, 1],
  );
});

test("a Compose project's services come up together, and one that is refused fails alone", async (context) => {
  const w = world(context);
  const names = Array.from({ length: 20 }, (_, index) => `s${index + 10}`);
  let [open, most] = [0, 0];
  w.engine.intercept('start', async ({ subject }, proceed) => {
    most = Math.max(most, ++open);
    await w.sleep(10);
    open--;
    if (/-s1[05]-/.test(subject)) throw new Refused('no such device');
    return proceed();
  });
  await w.boot([
    application({
      compose: true,
      containers: names.map((name) => container(name, { restartPolicy: { name: 'no' } })),
    }),
  ]);
  await w.pass(1000);
  assert.equal([most, running(w).length, w.told('started').length], [16, 18, 18]);
  assert.equal(
    w.told('start-failed').map(({ container }) => container),
    ['s10', 's15'],
  );
});

test('a schedule runs at its times alone, never twice at once, and on after a failure or an update', async (context) => {
  const w = world(context);
  const backup = container('backup', { schedule: { cron: '*/5 * * * *' }, restartPolicy: { name: 'no' } });
  const version = (stage: string) =>
    application({ containers: [container('main', { args: [stage] }), backup] });
  await w.boot([version('1')]);
  await w.pass(299_000);
  assert.equal([runsOf(w, 'backup'), w.state(), w.status()?.reason], [0, 'running', '']);
  await w.pass(1000);
  await w.declare(version('2'));
  await w.pass(360_000);
  assert.equal([runsOf(w, 'backup'), running(w)], [1, ['backup', 'main']]);

  await w.crash('backup');
  assert.match(w.status()?.reason ?? '', /backup exited with code 1; it runs again at its next time/);
  await w.boot([version('2')]);
  await w.pass(239_000);
  assert.is(runsOf(w, 'backup'), 1);
  await w.pass(1000);
  await w.crash('backup', 0);
  assert.equal([runsOf(w, 'backup'), w.state(), w.status()?.restarts], [2, 'running', 0]);
});

test.run();
