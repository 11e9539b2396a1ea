import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { hintsAbout, rejection, SCRIPTS } from '../../contracts/runtime.ts';
import {
  ANY_CALL,
  CREATE,
  EVENTS,
  INSPECT,
  LIST,
  PULL,
  START,
  STOP,
  startDockerProxy,
} from '../../support/docker-proxy.ts';
import { docker, engine, registry, startLoginRegistry } from '../../support/rig.ts';
import { proxiedBench } from '../../support/runtimes/docker-subject.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('docker runtime under faults', { needs: ['docker'] });

const IMAGE = `${registry.address}/busybox:1`;
const WAIT = /\/wait$/;
const LOGS = /\/logs$/;

/** A runtime that has made no call yet. */
async function fresh(scope: Scope, settings = {}) {
  const proxy = await startDockerProxy(scope);
  const runtime = dockerRuntime({ host: proxy.host, folder: tempDir(scope), ...settings });
  scope.defer(() => runtime.close());
  scope.defer(() => docker('rmi', '--force', IMAGE));
  return { proxy, runtime };
}

function gate(): { opened: Promise<void>; open: () => void } {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

test('the API version is agreed with the engine, and again when it comes back as another', async (context) => {
  const { proxy, runtime } = await fresh(context);
  proxy.answer(LIST, 200, []);
  const engines = [
    [{ ApiVersion: '1.41', MinAPIVersion: '1.12' }, '/v1.41/'],
    [{ ApiVersion: '1.99', MinAPIVersion: '1.44' }, '/v1.56/'],
    [{ ApiVersion: '1.99', MinAPIVersion: '1.60' }, '/v1.60/'],
  ] as const;
  for (const [version, prefix] of engines) {
    proxy.answer(/^GET \/version$/, 200, version, { times: 1 });
    await runtime.list({});
    assert.ok(proxy.calls.at(-1)?.url.startsWith(prefix), prefix);
    proxy.answer(LIST, 400, { message: 'client version 1.41 is too old.' }, { times: 1 });
    await rejection(runtime.list({}), Unavailable);
  }
});

test('the host that is given beats a TCP host in the environment, and a bad one is refused', async (context) => {
  const { DOCKER_HOST } = process.env;
  context.defer(() => Object.assign(process.env, { DOCKER_HOST }));
  process.env.DOCKER_HOST = `tcp://${registry.address}`;
  const { proxy, runtime } = await fresh(context);
  await runtime.list({});
  assert.is(proxy.callsTo(LIST).length, 1);
  await rejection(
    dockerRuntime({ host: 'ftp://a:hunter2@b', folder: tempDir(context) }).list({}),
    Refused,
    /^[^2]*tcp:/,
  );
});

test('a reply that is cut short or never comes ends at the deadline, with its connection', async (context) => {
  const { proxy, runtime } = await fresh(context, { callTimeoutMs: 1500 });
  await until(() => runtime.list({}));
  proxy.dropMidReply(LIST);
  proxy.hang(/^GET \/images/);
  await Promise.all([
    rejection(runtime.list({}), Unavailable),
    rejection(
      runtime.ensureImage({ image: 'busybox', pull: 'never' }),
      Unavailable,
      /did not answer within 1.5 s/,
    ),
  ]);
  await until(() => proxy.calls.every(({ closed }) => closed));
});

test("the engine's own trouble is Unavailable, never an empty list or a refusal", async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const { id } = await bench.runtime.create(bench.spec(['true']));
  proxy.answer(START, 500, { message: 'context canceled' });
  await rejection(bench.runtime.start(id), Unavailable);
  for (const status of [500, 503]) {
    proxy.answer(ANY_CALL, status, { message: 'trouble' });
    await rejection(bench.runtime.list({}), Unavailable, /trouble/);
    await rejection(bench.runtime.inspect(id), Unavailable, /trouble/);
  }
  await proxy.stop();
  await rejection(bench.runtime.remove(id), Unavailable, /cannot reach Docker/);
});

test('a check of a container that ends meanwhile fails, and is no outage', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const { id } = await bench.ready(SCRIPTS.idle);
  const message = `Container ${id} is not running: Exited (137) Less than a second ago`;
  proxy.answer(/^POST \/exec\/\w+\/start$/, 500, { message });
  assert.is(await bench.runtime.probe(id, { kind: 'command', command: ['true'] }, 10_000), message);
});

test('the pool is bounded, and its queue does not wait out a silent engine call by call', async (context) => {
  const { proxy, runtime } = await fresh(context, { concurrentCalls: 2, callTimeoutMs: 1500 });
  await until(() => runtime.list({}));
  proxy.hang(INSPECT);
  await Promise.all(Array.from({ length: 200 }, () => rejection(runtime.inspect('a'), Unavailable)));
  assert.is(proxy.callsTo(INSPECT).length, 2);
  proxy.clearFaults();
  await until(() => runtime.list({}));
});

test('pulls, waits, followed logs and slow stops never hold up a restart', async (context) => {
  const { bench, proxy } = await proxiedBench(context, { concurrentCalls: 1, concurrentPulls: 2 });
  const { runtime } = bench;
  const { id } = await bench.ready(SCRIPTS.stubborn);
  const crashed = await bench.start(SCRIPTS.fail);
  proxy.hangPulls();
  const slow = Promise.allSettled([
    ...[1, 2, 3].map((n) => runtime.ensureImage({ image: `${IMAGE}${n}`, pull: 'always' })),
    runtime.wait(id),
    runtime.logs(id, { follow: true, tail: 0 })[Symbol.asyncIterator]().next(),
    runtime.stop(id, 600_000),
  ]);
  const open = () =>
    [PULL, WAIT, LOGS, STOP].map((kind) => proxy.callsTo(kind).filter((call) => !call.closed).length);
  await until(() => open().join() === '2,1,1,1');

  await runtime.stop(crashed.id, 1000);
  await runtime.remove(crashed.id);
  await runtime.ensureImage({ image: 'busybox', pull: 'ifAbsent' });
  await bench.ready(SCRIPTS.idle);
  await until(() => open().join() === '2,1,1,1');
  await runtime.close();
  await slow;
  await until(() => open().join() === '0,0,0,0');
});

test('a create or start whose reply was lost is safe to repeat', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const network = { kind: 'named', name: bench.agent, labels: bench.labels, aliases: [] } as const;
  const spec = bench.spec(['cat', '/key'], {
    network,
    files: [{ path: '/key', contents: Buffer.from('ran') }],
  });
  for (const lost of [/^POST \/networks\/create$/, CREATE]) {
    proxy.loseReply(lost, { times: 1 });
    await rejection(bench.runtime.create(spec), Unavailable);
  }
  const { id } = await bench.runtime.create(spec);
  proxy.loseReply(START, { times: 1 });
  await rejection(bench.runtime.start(id), Unavailable);
  await bench.runtime.wait(id);
  await bench.runtime.start(id);
  assert.equal([await bench.logs(id), proxy.callsTo(START).length], [['ran'], 1]);
});

test('a create, start or stop that another got in ahead of counts as done', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const spec = bench.spec(SCRIPTS.idle);
  proxy.afterCall(
    1,
    () =>
      docker(
        'create',
        '--name',
        spec.name,
        '--label',
        `troupe.agent=${bench.agent}`,
        'busybox',
        'sleep',
        '600',
      ),
    INSPECT,
  );
  const { id } = await bench.runtime.create(spec);
  proxy.afterCall(1, () => docker('start', id), INSPECT);
  await bench.runtime.start(id);
  proxy.afterCall(1, () => docker('stop', '-t', '0', id), INSPECT);
  await bench.runtime.stop(id, 0);
  assert.equal(
    [CREATE, START, STOP].map((kind) => proxy.callsTo(kind)[0]?.status),
    [409, 304, 304],
  );
});

test('a stop resolves only once the container is seen not to run', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const { id } = await bench.ready(SCRIPTS.stubborn);
  const giveUp = new AbortController();
  const abandoned = rejection(bench.runtime.stop(id, 600_000, giveUp.signal), Unavailable);
  await until(() => proxy.callsTo(STOP).length === 1);
  giveUp.abort();
  await abandoned;

  proxy.answer(STOP, 304, '');
  proxy.afterCall(3, () => docker('kill', id), INSPECT);
  await bench.runtime.stop(id, 0);
  assert.is(await bench.stateOf(id), 'exited');
});

test('a wait whose connection goes silent still sees the exit', async (context) => {
  const { bench, proxy } = await proxiedBench(context, { recheckMs: 200 });
  proxy.intercept(WAIT, ({ response }) => response.flushHeaders());
  const { id } = await bench.start(SCRIPTS.idle);
  const waiting = bench.runtime.wait(id);
  await until(() => proxy.callsTo(WAIT).length > 0);
  await docker('kill', id);
  assert.is((await waiting)?.exitCode, 137);
});

test('an outage is reported once, and then a connection that calls for a listing', async (context) => {
  const { bench } = await proxiedBench(context, { reconnectMs: 20 });
  const { id } = await bench.start(SCRIPTS.idle);
  const events = await bench.watch();
  await engine.stop();
  await rejection(bench.runtime.list(bench.labels), Unavailable);
  await engine.start();
  await until(() => events.length >= 3);
  assert.equal(
    events.slice(0, 3).map(({ type }) => type),
    ['connected', 'disconnected', 'connected'],
  );
  assert.equal(
    (await bench.runtime.list(bench.labels)).map((each) => [each.id, each.state]),
    [[id, 'running']],
  );
  await docker('kill', id);
  await until(() => hintsAbout(events, id).length > 0);
});

test('a listing shows a crash whose event was lost', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const events = await bench.watch();
  const silence = proxy.silenceEvents();
  await bench.start(SCRIPTS.fail);
  await until(async () => silence.hits > 0 && (await bench.runtime.list(bench.labels))[0]?.exitCode === 3);
  assert.equal(events, [{ type: 'connected' }]);
});

test('events are read without their old fields, across chunks and past bad lines', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const Attributes = { ...bench.labels, name: 'n', image: 'i', exitCode: '1' };
  const line = JSON.stringify({ Type: 'container', Action: 'die', Actor: { ID: 'abc', Attributes } });
  proxy.intercept(EVENTS, async ({ response }) => {
    response.write(`{broken\nnull\n${line.slice(0, 20)}`);
    await sleep(20);
    response.write(`${line.slice(20)}\n`);
  });
  const events = await bench.watch();
  await until(() => events.length > 1);
  assert.equal(events[1], { type: 'changed', id: 'abc', labels: bench.labels });
});

test('an image is pulled when asked, and is ours only if we brought it', async (context) => {
  const { proxy, runtime } = await fresh(context);
  await rejection(runtime.ensureImage({ image: IMAGE, pull: 'never' }), Refused, /not on this machine/);
  const { id, pulled, defaults, digest } = await runtime.ensureImage({ image: IMAGE, pull: 'ifAbsent' });
  assert.equal(defaults, { entrypoint: [], args: ['sh'] });
  assert.ok(pulled);
  assert.match(digest ?? '', /^localhost:5000\/busybox@sha256:[0-9a-f]{64}$/);
  for (const pull of ['never', 'ifAbsent', 'always'] as const) {
    assert.equal(await runtime.ensureImage({ image: IMAGE, pull }), { id, pulled: false, defaults, digest });
  }
  assert.is(proxy.callsTo(PULL).length, 2);

  await docker('tag', IMAGE, 'theirs');
  await docker('rmi', IMAGE);
  assert.equal(await runtime.ensureImage({ image: IMAGE, pull: 'ifAbsent' }), {
    id,
    pulled: false,
    defaults,
    digest,
  });
  assert.is(await runtime.removeImage(id), false);
  await docker('rmi', 'theirs');
  await runtime.create({ name: 'user', image: id, labels: {}, env: {} });
  assert.is(await runtime.removeImage(id), false);
  await runtime.remove('user');
  assert.equal([await runtime.removeImage(id), await runtime.removeImage(id)], [true, true]);
});

test('a name without a tag means latest, and a bad name never reaches a URL', async (context) => {
  const { proxy, runtime } = await fresh(context);
  const pull = (image: string) => runtime.ensureImage({ image, pull: 'always' });
  await rejection(pull(`${registry.address}/busybox`), Refused, /busybox:latest/);
  const calls = proxy.calls.length;
  for (const image of ['', 'a b', 'a?b', '../containers'])
    await rejection(pull(image), Refused, /not a valid image/);
  assert.is(proxy.calls.length, calls);
});

test('a registry that wants a login gets it, and the password shows nowhere', async (context) => {
  const { proxy, runtime } = await fresh(context);
  const { address, username, password } = await startLoginRegistry(context);
  const image = `${address}/busybox:2`;
  const pull = (auth?: object) => runtime.ensureImage({ image, pull: 'ifAbsent', auth });
  await rejection(pull(), Refused, /auth/);
  await rejection(pull({ username, password: 'wrong' }), Refused, /unauthorized/i);
  proxy.failPulls(`denied for ${password}`, '', { times: 1 });
  await rejection(pull({ username, password }), Refused, /denied for \*\*\*$/);
  assert.ok((await pull({ username, password, serverAddress: address })).pulled);
  assert.equal(
    proxy.calls.filter(({ url, body }) => `${url}${body}`.includes(password)),
    [],
  );
});

test('a pull can fail under status 200; the local copy stands in only for a registry out of reach', async (context) => {
  const { proxy, runtime } = await fresh(context);
  const pull = () => runtime.ensureImage({ image: IMAGE, pull: 'always' });
  proxy.answer(PULL, 200, '{"status":"Pulling"}\nnot json\n{"errorDetail":{"message":"bad layer"}}', {
    times: 1,
  });
  await rejection(pull(), Refused, /bad layer/);
  proxy.answer(PULL, 200, '{"status":"Pulling"}\n', { times: 1 });
  await rejection(pull(), Unavailable, /ended without the image/);

  const image = await pull();
  for (const [said, kind] of [
    ['bad layer', Refused],
    ['unauthorized: authentication required', Refused],
    ['denied: requested access to the resource is denied', Refused],
    [`manifest for ${IMAGE} not found: manifest unknown`, Refused],
    ['pull access denied, repository does not exist', Refused],
    ['write /var/lib/docker/tmp: no space left on device', Unavailable],
  ] as const) {
    proxy.failPulls(said, '', { times: 1 });
    await rejection(pull(), kind, new RegExp(said));
  }
  for (const said of ['toomanyrequests: slow down', 'unexpected HTTP status: 503 Service Unavailable']) {
    proxy.failPulls(said, '', { times: 1 });
    assert.equal(await pull(), { ...image, pulled: false, pullFailure: `cannot pull ${IMAGE}: ${said}` });
  }
  await registry.kill();
  assert.match((await pull()).pullFailure ?? '', 'connection refused');
  await rejection(
    runtime.ensureImage({ image: `${IMAGE}0`, pull: 'always' }),
    Unavailable,
    /connection refused/,
  );
});

test('a pull reports its progress, lives while it moves, and ends when it stalls', async (context) => {
  const { proxy, runtime } = await fresh(context, { pullStallMs: 1500 });
  proxy.intercept(PULL, async ({ response }) => {
    const say = (id: string, status: string, current?: number) =>
      response.write(
        `${JSON.stringify({ id, status, progressDetail: current ? { current, total: 100 } : {} })}\r\n`,
      );
    say('a', 'Downloading', 10);
    for (let step = 1; step <= 20; step++) {
      say('b', 'Downloading', step);
      await sleep(100);
    }
    say('a', 'Download complete');
    say('a', 'Extracting', 5);
  });
  const progress: object[] = [];
  const pulling = runtime.ensureImage({
    image: IMAGE,
    pull: 'always',
    onProgress: (now) => progress.push(now),
  });
  await rejection(pulling, Unavailable, /no progress for 1.5 s/);
  assert.equal(
    [progress[0], progress.at(-1)],
    [
      { doneBytes: 10, totalBytes: 100 },
      { doneBytes: 120, totalBytes: 200 },
    ],
  );
  await until(() => proxy.callsTo(PULL)[0]?.closed);
});

test('a cancelled pull hangs up, takes no local copy, and frees its place', async (context) => {
  const { proxy, runtime } = await fresh(context, { concurrentPulls: 1 });
  proxy.hangPulls('', { times: 1 });
  const obsolete = new AbortController();
  const moving = gate();
  const first = runtime.ensureImage(
    { image: 'busybox', pull: 'always', onProgress: moving.open },
    obsolete.signal,
  );
  await moving.opened;
  const second = runtime.ensureImage({ image: IMAGE, pull: 'always' });
  obsolete.abort();
  await rejection(first, Unavailable, /cancelled/);
  assert.ok((await second).pulled);
  assert.ok(proxy.callsTo(PULL)[0]?.closed);
});

test('a listing made at the hint of a crash shows the crash', async (context) => {
  const { bench } = await proxiedBench(context);
  const { id } = await bench.ready(SCRIPTS.idle);
  const seen: (string | undefined)[] = [];
  let connected = false;
  bench.runtime.watch(bench.labels, ({ type }) => {
    if (type === 'changed') void bench.runtime.list(bench.labels).then(([only]) => seen.push(only?.state));
    connected = true;
  });
  await until(() => connected);
  await docker('kill', id);
  await until(() => seen.length > 0);
  assert.equal(seen, ['exited']);
});

test.run();
