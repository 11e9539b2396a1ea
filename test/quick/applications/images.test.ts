import * as assert from 'uvu/assert';
import { imageCheckOf } from '../../../adapters/runtimes/docker/images/image-check.ts';
import { check, never, rejection, web, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite("an application's images");

const step = (n: number, rest = {}, fields = {}) =>
  web({ image: 'app:latest', args: [String(n)], ...fields }, rest);
const rollback = { rollback: true };
const publish = (w, id: string | undefined) => w.engine.registry.set('app:latest', id);
const now = (w) => [w.status().version, w.live().spec.image];

test("an image's check is waited for through its start period, and its pass spares no probation", async (context) => {
  const w = world(context);
  await w.boot([web({}, rollback)]);
  w.engine.imageChecks.set('sha256:app:latest', check({ startPeriodMs: 60_000 }));
  w.engine.onStart((workload) => (workload.unhealthy = 'warming up'));
  await w.declare(step(2, rollback));
  await w.pass(59_000);
  assert.match(w.status()!.reason, 'waiting for the health check of main');

  w.live().unhealthy = undefined;
  await w.pass(1000);
  assert.equal([w.state(), /on trial/.test(w.status()!.reason)], ['running', true]);
  await w.pass(10_000);
  assert.is(w.status()!.reason, '');
});

test("the manifest's check replaces the image's", async (context) => {
  const w = world(context);
  w.engine.imageChecks.set('sha256:app:1', check({ probe: { kind: 'command', command: ['false'] } }));
  w.engine.onStart((workload) => (workload.unhealthy = ({ kind }) => (kind === 'tcp' ? undefined : 'no')));
  await w.boot([web({ healthCheck: check() })]);
  await w.pass(60_000);
  assert.equal([w.state(), w.starts()], ['running', 1]);
});

test("HEALTHCHECK is read in both forms, with the image's shell and Docker's defaults", () => {
  const commandOf = (Test: string[], Shell?: string[]) =>
    imageCheckOf({ Shell, Healthcheck: { Test } })?.probe;
  assert.equal(commandOf(['CMD-SHELL', 'a b'], ['bash', '-c']), {
    kind: 'command',
    command: ['bash', '-c', 'a b'],
  });
  assert.equal([commandOf(['NONE']), commandOf([]), imageCheckOf({})], [undefined, undefined, undefined]);
  assert.equal(imageCheckOf({ Healthcheck: { Test: ['CMD', 'a b'], Interval: 0, StartPeriod: 2e9 } }), {
    probe: { kind: 'command', command: ['a b'] },
    intervalMs: 30_000,
    timeoutMs: 30_000,
    retries: 3,
    startPeriodMs: 2000,
  });
});

test('a refusal fails the update, heals the old version after a reboot, and ends when the registry relents', async (context) => {
  const w = world(context);
  publish(w, 'old');
  await w.boot([step(1)]);
  const old = now(w);
  publish(w, undefined);
  await w.declare(step(2));
  assert.match(await rejection(w.control.settled('web', never)), 'not found');

  w.kill();
  w.live().exit(255);
  await w.boot([step(2)]);
  await w.pass(3000);
  assert.equal(now(w), old);

  publish(w, 'new');
  await w.pass(300_000);
  assert.equal([w.live().spec.image, w.status()!.reason], ['new', '']);
});

test('a stand-in is told of across restarts, and is not what its manifest gets next time', async (context) => {
  const w = world(context);
  w.engine.images.set('app:latest', 'old');
  w.engine.registryDown = true;
  await w.boot([step(1)]);
  await w.boot([step(1)]);
  const [version] = now(w);
  assert.match(w.status()!.reason, /runs the local copy.*registry is down/);

  w.engine.registryDown = false;
  publish(w, 'new');
  for (const n of [2, 1]) await w.declare(step(n));
  assert.equal([now(w), w.status()!.reason], [[`${version}-2`, 'new'], '']);
});

test('an old manifest gets its old image and says so', async (context) => {
  const w = world(context);
  w.engine.images.set('app:latest', 'first');
  publish(w, 'first');
  await w.boot([step(1)]);
  const first = now(w);
  publish(w, 'second');
  for (const n of [2, 3, 4]) await w.declare(step(n));
  await w.boot([step(1)]);
  await w.pass(3000);
  assert.equal(now(w), first);
  assert.match(w.status()!.reason, 'the image that app:latest named then');
});

test('an old manifest whose image is gone runs as another version, which a later agent adopts', async (context) => {
  const w = world(context);
  publish(w, 'first');
  await w.boot([step(1)]);
  const [version] = now(w);
  publish(w, 'second');
  for (const n of [2, 1]) await w.declare(step(n));
  assert.equal(now(w), [`${version}-2`, 'second']);
  assert.match(w.status()!.reason, /is gone, so main runs the one that it names now/);

  const { id } = w.live();
  await w.boot([step(1)]);
  w.stored.clear();
  await w.boot([step(1)]);
  await w.control.settled('web', never);
  assert.equal([w.live().id, ...now(w)], [id, `${version}-2`, 'second']);
});

test('a manifest that was rolled back gets the mended image when it returns, as another version', async (context) => {
  const w = world(context);
  w.engine.onStart((workload) => workload.spec.image === 'bad' && workload.exit(1));
  await w.boot([web({}, rollback)]);
  publish(w, 'bad');
  await w.declare(step(2, rollback));
  const { version } = w.status()!;
  await w.pass(5000);
  await w.declare(web({}, rollback));
  publish(w, 'mended');
  await w.declare(step(2, rollback));
  assert.equal(now(w), [`${version}-2`, 'mended']);
});

test('a rollback whose image is gone never runs the newer one under its name', async (context) => {
  const w = world(context);
  publish(w, 'good');
  await w.boot([step(1, rollback)]);
  const good = now(w);
  publish(w, 'bad');
  await w.declare(step(2, rollback, { restartPolicy: { name: 'no' } }));
  await w.engine.removeImage('good');
  await w.crash();
  await w.pass(10_000);
  assert.equal(w.engine.running(), []);
  assert.match(w.status()!.reason, `named in version ${good[0]} is gone`);

  publish(w, 'good');
  await w.pass(300_000);
  assert.equal(now(w), good);
});

test.run();
