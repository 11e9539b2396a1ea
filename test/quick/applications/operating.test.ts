import * as assert from 'uvu/assert';
import { judge } from '../../../machines/applications/container/restart.ts';
import { defaultApplicationSettings } from '../../../machines/applications/settings.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { application, container, never, rejection, web, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('operating');

const withToken = web({ env: [{ name: 'TOKEN', fromSecret: 'token' }] });

test('a starting agent adopts its containers without the registry, even with no records', async (context) => {
  const w = world(context);
  await w.boot([web({ image: 'app:latest' })]);
  const before = w.live();
  await w.boot([web({ image: 'app:latest' })]);
  w.stored.clear();
  w.deps.versionKey = 'another';
  await w.boot([web({ image: 'app:latest' })]);
  assert.is(w.live(), before);
  assert.equal([w.state(), w.told('pulling').length], ['running', 1]);
});

test('leftovers go only once the desired state is complete, and those of others never', async (context) => {
  const w = world(context);
  w.engine.images.set('theirs', 'theirs');
  for (const [name, labels] of Object.entries({
    a: { 'troupe.agent': 'another', 'troupe.application': 'web' },
    b: { 'troupe.agent': 'edge', 'troupe.pipeline': 'count' },
  })) {
    await w.engine.create({ name, labels, image: 'theirs', env: {} });
  }
  await w.boot([web(), web({}, { name: 'unrecorded' })]);
  w.stored.delete('application/unrecorded');
  await w.boot([web({}, { name: 'kept' })], false);
  await w.pass(60_000);
  assert.is(w.engine.running().length, 3);

  await w.send({ type: 'desired.loaded', complete: true });
  assert.equal(
    w.engine.workloads().map(({ name }) => name.replace(/-main.*/, '')),
    ['a', 'b', 'edge-kept'],
  );
  assert.equal(
    w.control.status().map(({ name }) => name),
    ['kept'],
  );
  assert.is(w.told('deleted').length, 2);
});

test('a name that is declared again while it is being deleted runs', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  for (const method of ['stop', 'remove', 'tidy'] as const) {
    const slow = w.engine.hang(method);
    await w.withdraw();
    await w.declare(web());
    slow.clear();
    await w.pass();
    assert.is(w.state(), 'running', method);
    assert.ok(w.stored.has('application/web'));
  }
});

test('a stop holds across restarts and updates, until a start', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  await w.control.stop('web');
  await w.boot([web({ image: 'app:2' })]);
  await w.pass(60_000);
  assert.equal([w.state(), w.engine.workloads().length], ['stopped', 0]);

  await w.control.start('web');
  await w.control.settled('web', never);
  assert.equal([w.live().spec.image, w.starts()], ['sha256:app:2', 2]);
});

test('a restart is carried out once, even if the agent dies first', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const slow = w.engine.hang('stop');
  await w.control.restart('web');
  w.kill();
  slow.clear();
  await w.boot([web()]);
  await w.boot([web()]);
  assert.equal([w.state(), w.starts()], ['running', 2]);
});

test('a stop on a full disk takes effect, and says that it is not stored', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  w.switches.diskFull = true;
  assert.match(await rejection(w.control.stop('web')), /will not outlast.*no space/);
  await w.pass();
  assert.is(w.state(), 'stopped');
  assert.match(await rejection(w.control.stop('constructor')), 'no application is named constructor');
});

test('scheduling goes by the labels and the name of the device', async (context) => {
  const w = world(context);
  await w.boot();
  const cases = [
    [{ type: 'NoDevices' }, 'no device'],
    [{ selectors: { site: 'farm' } }, ''],
    [{ selectors: { site: 'farm', gpu: 'yes' } }, 'lacks the label gpu=yes'],
    [{ devices: ['edge'] }, ''],
    [{ devices: ['barn'] }, 'this device is edge'],
    [{ type: 'AllDevices' }, ''],
    [{}, 'no label and no device'],
  ] as const;
  for (const [fields, reason] of cases) {
    await w.declare(web({}, { scheduling: { type: 'Conditional', selectors: {}, devices: [], ...fields } }));
    assert.equal([w.state(), w.engine.workloads().length], reason ? ['stopped', 0] : ['running', 1]);
    assert.ok(w.status()?.reason.includes(reason), reason);
  }
});

test('only siblings and isolated containers get a network, which goes with them', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  assert.is(w.engine.networks.size, 0);

  const containers = [
    container('main'),
    container('db', { options: { hostname: 'postgres' } }),
    container('alone', { networkMode: 'isolated' }),
    container('bare', { networkMode: 'host' }),
  ];
  await w.declare(application({ containers }));
  const [main, db, alone, bare] = containers.map(({ name }) => w.live(name).spec.network as any);
  assert.equal([main.name === db.name, main.name === alone.name], [true, false]);
  assert.equal([db.aliases, bare], [['db', 'postgres'], { kind: 'host' }]);

  await w.declare(web());
  assert.is(w.engine.networks.size, 0);
});

test('awkward names give distinct containers', async (context) => {
  const w = world(context);
  const names = ['__proto__', 'a.b', 'a_b', 'x'.repeat(200), `${'x'.repeat(200)}y`];
  await w.boot(names.map((name) => web({}, { name })));
  assert.equal(
    names.map((name) => w.state(name)),
    Array(5).fill('running'),
  );
});

test('a missing secret holds the application back, and a changed one replaces it once', async (context) => {
  const w = world(context);
  await w.boot([withToken]);
  assert.is(w.state(), 'pending');
  assert.match(await w.why(), 'troupe secret set token');

  for (const value of ['one', 'one', 'two']) await w.setSecret('token', value);
  await w.setSecret('unrelated', 'x');
  assert.equal([w.live().spec.env.TOKEN, w.starts()], ['two', 2]);
});

test('a container that healed under another value of a secret gets the right one back', async (context) => {
  const w = world(context);
  w.secrets.set('token', 'right');
  await w.boot([withToken]);
  w.switches.diskFull = true;
  await w.setSecret('token', 'wrong');
  await w.crash();
  await w.pass(2000);
  await w.setSecret('token', 'right');
  assert.is(w.live().spec.env.TOKEN, 'right');
});

test('a secret that changed unannounced is noticed at the next restart', async (context) => {
  const w = world(context);
  w.secrets.set('token', 'one');
  await w.boot([withToken]);
  w.secrets.set('token', 'two');
  await w.crash();
  assert.equal([w.live().spec.env.TOKEN, w.told('updated').length, w.state()], ['two', 1, 'running']);
});

test('a changed registry password replaces nothing, and healing needs none', async (context) => {
  const w = world(context);
  w.secrets.set('login', 'one');
  await w.boot([web({ auth: { fromSecret: 'login' } })]);
  await w.setSecret('login', 'two');
  assert.equal([w.told('updated'), w.starts()], [[], 1]);

  w.secrets.delete('login');
  await w.send({ type: 'secret.changed', name: 'login' });
  await w.crash();
  assert.is(w.state(), 'running');
});

test('no secret reaches a context, an event, a record, a label or a report', async (context) => {
  const w = world(context);
  const recorded: string[] = [];
  const plain = (_, value) => (value instanceof Error ? value.stack : value);
  w.switches.inspect = ({ event, snapshot }) => {
    recorded.push(JSON.stringify(event ?? null, plain));
    recorded.push(JSON.stringify(snapshot?.context ?? null));
  };
  const logins: unknown[] = [];
  const ensureImage = w.engine.ensureImage.bind(w.engine);
  w.engine.ensureImage = (request, signal) => {
    if (request.auth) logins.push(request.auth.password);
    return ensureImage(request, signal);
  };
  w.secrets.set('token', 'SECRET-token').set('key', '{\nSECRET-line\n}').set('login', 'SECRET-login');
  const spec = application({
    containers: [
      container('main', {
        ...withToken.containers[0],
        secrets: [{ name: 'key', path: '/key' }],
        auth: { fromSecret: 'login' },
      }),
      container('db', { image: 'db:1' }),
    ],
  });
  w.engine.fail('create', new Refused('bad value SECRET-token'), { times: 1 });
  await w.boot([spec]);
  assert.equal(logins, ['SECRET-login']);
  assert.match(Buffer.from(w.live().spec.files?.[0]?.contents ?? []).toString(), 'SECRET-line');
  w.live().log('token is SECRET-token', 'SECRET-line', `encoded ${btoa('SECRET-token')}`);
  await w.crash();
  assert.equal(w.told('crashed')[0]?.logTail, ['token is ***', '***', 'encoded ***']);

  await w.pass(1000);
  w.kill();
  w.live().log('SECRET-token');
  w.live().exit(1);
  w.secrets.set('token', 'SECRET-new');
  w.switches.diskFull = true;
  await w.boot([spec]);
  assert.match(w.told('crashed')[1]?.logTail?.[0] ?? '', 'withheld');

  const labels = w.engine.history.map(({ workload }) => workload.labels);
  assert.not.match(JSON.stringify([recorded, [...w.stored], labels, w.notices, await w.why()]), 'SECRET');
});

test('followed logs go on through a restart, and end with the application', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  w.live().log('old', 'first');
  const lines: string[] = [];
  const reading = (async () => {
    for await (const { source, line } of w.control.logs('web', { follow: true, tail: 1 }, never)) {
      lines.push(`${source}: ${line}`);
    }
  })();
  await w.pass();
  await w.crash();
  w.live().log('second');
  await w.withdraw();
  await reading;
  assert.equal(lines, ['main: first', 'main: second']);
});

test('jitter shortens a wait by up to a quarter', () => {
  const waitFor = (luck: number) =>
    judge(
      { name: 'always' },
      { failures: 30, retries: 30 },
      { kind: 'crashed', ranMs: 0, luck },
      defaultApplicationSettings,
    );
  assert.equal(
    [0, 0.5, 1].map((luck) => (waitFor(luck) as any).waitMs),
    [300_000, 262_500, 225_000],
  );
});

test.run();
