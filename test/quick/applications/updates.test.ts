import * as assert from 'uvu/assert';
import { Unavailable } from '../../../machines/kit/errors.ts';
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

const test = suite('updates');

const at = (tag: number, fields = {}, rest = {}) => web({ image: `app:${tag}`, ...fields }, rest);
const guarded = (tag: number, fields = {}) => at(tag, fields, { rollback: true });
const imageOf = (w) => w.live().spec.image.replace('sha256:', '');
const hangPull = (w, image: string) => {
  const pulls: AbortSignal[] = [];
  const ensureImage = w.engine.ensureImage.bind(w.engine);
  w.engine.ensureImage = (request, signal) => {
    if (request.image !== image || request.pull === 'never') return ensureImage(request, signal);
    pulls.push(signal);
    request.onProgress({ doneBytes: 1e6, totalBytes: 4e6 });
    return new Promise(() => {});
  };
  return pulls;
};

test('a change replaces the application once; a description or the order of keys replaces nothing', async (context) => {
  const w = world(context);
  const [a, b] = [
    { name: 'A', value: '1' },
    { name: 'B', value: '2' },
  ];
  await w.boot([web({ env: [a, b], options: { user: 'x', workDir: '/' } })]);
  await w.declare(
    web({ env: [b, a], options: { workDir: '/', user: 'x' } }, { description: 'new', rollback: true }),
  );
  assert.is(w.starts(), 1);

  await w.declare(web({ env: [a, { name: 'B', value: '3' }] }));
  assert.equal([w.starts(), w.told('updated').length, w.live().spec.env.B], [2, 1, '3']);
});

test('the running version heals while the next one is pulled, and status shows the progress', async (context) => {
  const w = world(context);
  await w.boot([at(1)]);
  hangPull(w, 'app:2');
  await w.declare(at(2));
  assert.is(w.status()?.reason, 'pulling app:2: 1.0 of 4.0 MB');

  await w.crash();
  await w.pass(2000);
  assert.is(imageOf(w), 'app:1');
});

test('a pull ends at its deadline or when it stalls, and is tried again', async (context) => {
  for (const [pullTimeoutMs, ms, reason] of [
    [5000, 5000, 'timed out after 5 s'],
    [undefined, 180_000, 'stalled'],
  ] as const) {
    const w = world(context);
    const pulls = hangPull(w, 'app:1');
    await w.boot([at(1, { pullTimeoutMs })]);
    await w.pass(ms - 1);
    assert.not(pulls[0]?.aborted);
    await w.pass(1);
    assert.ok(pulls[0]?.aborted);
    assert.match(await rejection(w.control.settled('web', never)), reason);
    await w.pass(2000);
    assert.is(pulls.length, 2);
  }
});

test('a newer version cancels a pull, and a new description does not', async (context) => {
  const w = world(context);
  await w.boot([at(1)]);
  const pulls = hangPull(w, 'app:2');
  await w.declare(at(2));
  await w.declare(at(2, {}, { description: 'soon' }));
  assert.equal(
    pulls.map(({ aborted }) => aborted),
    [false],
  );

  await w.declare(at(3));
  assert.ok(pulls[0]?.aborted);
  assert.is(imageOf(w), 'app:3');
});

test('a local copy serves when the pull fails or hangs', async (context) => {
  for (const harm of [(w) => (w.engine.registryDown = true), (w) => hangPull(w, 'app:latest')]) {
    const w = world(context);
    w.engine.images.set('app:latest', 'sha256:old');
    harm(w);
    await w.boot([web({ image: 'app:latest', pullTimeoutMs: 1000 })]);
    await w.pass(1000);
    assert.is(imageOf(w), 'old');
    assert.match(w.told('pull-failed')[0]?.message ?? '', 'using the local copy');
  }
});

test('a version keeps the image it first got, wherever the tag moves', async (context) => {
  const w = world(context);
  w.engine.registry.set('app:latest', 'sha256:first');
  await w.boot([web({ image: 'app:latest' })]);
  w.engine.registry.set('app:latest', 'sha256:second');
  await w.declare(application({ name: 'other', containers: [container('db', { image: 'app:latest' })] }));
  w.kill();
  w.engine.destroy(w.live().id);
  await w.boot([web({ image: 'app:latest' })]);
  assert.is(imageOf(w), 'first');
});

test('a version that is overtaken while it is created never starts', async (context) => {
  const w = world(context);
  await w.boot([at(1)]);
  w.engine.images.set('app:2', 'sha256:app:2');
  const slow = w.engine.hang('create', { times: 1 });
  await w.declare(at(2));
  await w.declare(at(3));
  slow.clear();
  await w.pass();
  assert.equal([imageOf(w), w.starts(), w.engine.workloads().length], ['app:3', 2, 1]);
  assert.is(w.engine.history.filter(({ type }) => type === 'created').length, 3);
});

test('a create that lands after the next version has started is removed, and never runs', async (context) => {
  const w = world(context);
  let land = async (): Promise<unknown> => assert.unreachable('no create was held');
  const create = w.engine.create.bind(w.engine);
  w.engine.create = async (spec) => {
    w.engine.create = create;
    land = () => create(spec);
    throw new Unavailable('timed out');
  };
  await w.boot([at(1)]);
  await w.declare(at(2));
  await w.pass(500);
  w.engine.images.set('app:1', 'sha256:app:1');
  await land();
  await w.pass(15_000);
  assert.equal([imageOf(w), w.starts(), w.engine.workloads().length], ['app:2', 1, 1]);
});

test('a version that moves to execs waits until the engine confirms that the containers are gone', async (context) => {
  const w = world(context);
  const onHost = application({ containers: [], execs: [exec('main')] });
  await w.boot([web()]);
  const end = w.engine.outage();
  await w.boot([onHost]);
  await w.pass(60_000);
  assert.is(w.host.workloads().length, 0);

  end();
  await w.pass();
  assert.equal([w.engine.workloads().length, w.host.running().length], [0, 1]);
  w.engine.calls.length = 0;
  await w.boot([onHost]);
  assert.equal(w.engine.calls, [], 'the engine is needed no more');

  await w.declare(web());
  assert.equal([w.engine.running().length, w.host.workloads().length], [1, 0]);
});

const pair = (tag: number) =>
  application({
    containers: ['main', 'db'].map((name) => container(name, { image: `app:${tag}` })),
    execs: [exec('kiosk')],
  });

for (const mishap of ['the agent dies', 'the reply is lost', 'the call fails', 'the call hangs']) {
  test(`an update ends on the new version alone when ${mishap} at any one call`, async (context) => {
    let struck = true;
    let call = 0;
    while (struck) {
      call += 1;
      struck = false;
      const w = world(context);
      await w.boot([pair(1)]);
      const first = `running ${w.status()?.version}`;
      let calls = 0;
      const strike = async (_, proceed) => {
        if (++calls !== call) return proceed();
        struck = true;
        if (mishap === 'the call hangs') return new Promise(() => {});
        if (mishap !== 'the call fails') await proceed().catch(() => {});
        if (mishap === 'the agent dies') w.kill();
        throw new Unavailable('injected');
      };
      for (const runtime of [w.engine, w.host]) runtime.intercept('*', strike);
      await w.declare(pair(2));
      if (struck && mishap === 'the agent dies') await w.boot([pair(2)]);
      calls = Number.POSITIVE_INFINITY;
      await w.pass(200_000);

      const all = [...w.engine.workloads(), ...w.host.workloads()];
      const expected = `running ${w.status()?.version}`;
      assert.equal(
        all.map(({ state, labels }) => `${state} ${labels['troupe.version']}`),
        // The exec is the same in both.
        [expected, expected, first],
        `call ${call}`,
      );
      assert.equal([imageOf(w), w.state(), w.engine.networks.size], ['app:2', 'running', 1], `call ${call}`);
      assert.not(w.engine.images.has('app:1'), `call ${call}`);
    }
    assert.ok(call > 15, `only ${call} calls were struck`);
  });
}

test('a version that keeps crashing is rolled back, and not tried again until it changes', async (context) => {
  const w = world(context);
  w.engine.onStart((workload) => workload.spec.image === 'sha256:app:2' && workload.exit(1));
  await w.boot([guarded(1)]);
  w.engine.registry.set('app:1', undefined);
  await w.declare(guarded(2));
  const outcome = rejection(w.control.settled('web', never));
  await w.pass(1000);
  assert.is(imageOf(w), 'app:1');
  assert.match(await outcome, /rolled back: main exited with code 1/);

  const starts = w.starts();
  await w.boot([guarded(2)]);
  await w.pass(600_000);
  assert.equal([w.starts(), w.told('rolled-back').length, w.state()], [starts, 1, 'running']);

  await w.declare(guarded(3));
  assert.is(imageOf(w), 'app:3');
});

test('a version that never passes its check is rolled back, past one that never did either', async (context) => {
  const w = world(context);
  w.engine.onStart((workload) => {
    if (workload.spec.image !== 'sha256:app:1') workload.unhealthy = 'no answer';
  });
  await w.boot([at(1)]);
  await w.declare(guarded(2, { healthCheck: check() }));
  await w.declare(guarded(3, { healthCheck: check() }));
  await w.boot([guarded(3, { healthCheck: check() })]);
  await w.pass(2000);
  assert.is(imageOf(w), 'app:1');
});

test('a version that has passed its trial is healed, not rolled back', async (context) => {
  const w = world(context);
  await w.boot([guarded(1)]);
  await w.declare(guarded(2));
  let settled = false;
  void w.control.settled('web', never).then(() => (settled = true));
  await w.pass(9999);
  assert.not(settled);
  await w.pass(1);
  assert.ok(settled);

  for (let crashes = 0; crashes < 4; crashes++) {
    await w.crash();
    await w.pass(5000);
  }
  assert.is(imageOf(w), 'app:2');
});

test('only images that we pulled are removed, and not the rollback image or one that another needs', async (context) => {
  const w = world(context);
  w.engine.images.set('app:1', 'sha256:app:1');
  await w.boot([
    guarded(1),
    application({ name: 'other', containers: [container('db', { image: 'app:2' })] }),
  ]);
  await w.control.stop('other');
  for (const tag of [2, 3, 4, 5]) {
    await w.declare(guarded(tag));
    await w.pass(10_000);
  }
  assert.equal([...w.engine.images.keys()], ['app:1', 'app:2', 'app:4', 'app:5']);

  await w.withdraw();
  await w.withdraw('other');
  await w.control.gone('other', never);
  assert.equal([[...w.engine.images.keys()], w.stored.size, w.timers.size], [['app:1'], 0, 2]);
});

test('a full disk holds up an update and nothing else', async (context) => {
  const w = world(context);
  await w.boot([at(1)]);
  w.switches.diskFull = true;
  await w.declare(at(2));
  await w.crash();
  await w.pass(60_000);
  assert.is(imageOf(w), 'app:1');
  assert.match(await w.why(), 'no space left');
  assert.is(w.told('not-stored').length, 1);

  w.switches.diskFull = false;
  await w.pass(15_000);
  assert.is(imageOf(w), 'app:2');
});

test('the wait for a deletion ends when the name is declared again', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const removal = w.engine.hang('remove');
  await w.withdraw();
  let isOver = false;
  void w.control.gone('web', never).then(() => (isOver = true));
  await w.pass(1000);
  assert.not.ok(isOver);

  await w.declare(web());
  removal.clear();
  await w.pass(1000);
  assert.equal([isOver, w.state()], [true, 'running']);
});

test.run();
