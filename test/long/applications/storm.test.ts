import * as assert from 'uvu/assert';
import type { ApplicationSpec } from '../../../machines/applications/spec.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { application, check, container, exec, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('a storm of faults', { timeoutMs: 600_000 });

const SEEDS = Number(process.env.STORM_SEEDS ?? 25);

function generator(seed: number): (below: number) => number {
  let state = Math.imul(seed, 0x9e3779b1);
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

function variant(n: number): ApplicationSpec {
  const env = [
    { name: 'N', value: String(n) },
    { name: 'TOKEN', fromSecret: 'token' },
  ];
  const main = container('main', {
    env,
    image: `app:${n}`,
    healthCheck: n % 2 ? check({ intervalMs: 20_000 }) : undefined,
  });
  const shapes = [
    { containers: [main] },
    { containers: [main, container('db', { env })] },
    { containers: [], execs: [exec('main', { env })] },
    { containers: [main], execs: [exec('kiosk', { env })] },
  ];
  return application({ ...shapes[n % 4], rollback: n % 3 === 0 });
}

test('never two versions, and all converges once the faults end', async (context) => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const pick = generator(seed);
    const w = world(context);
    const all = () => [...w.engine.workloads(), ...w.host.workloads()];
    for (const runtime of [w.engine, w.host]) {
      runtime.intercept('*', async (_, proceed) => {
        const fate = pick(20);
        if (fate === 0)
          void w
            .sleep(pick(20_000))
            .then(proceed)
            .catch(() => {});
        if (fate === 1) await proceed();
        if (fate <= 2) throw new Unavailable('injected');
        await w.sleep(pick(200));
        const answer = await proceed();
        await w.sleep(pick(200));
        return answer;
      });
    }
    let declared: ApplicationSpec | undefined = variant(pick(8));
    const quietly = (request: Promise<void>) => void request.catch(() => {});
    const steps = [
      () => w.declare((declared = variant(pick(8)))),
      () => w.declare((declared = variant(pick(8)))),
      () => w.withdraw((declared = undefined)),
      () => w.boot(declared ? [declared] : []),
      () => w.setSecret('token', `value ${pick(2)}`),
      () => all()[pick(2)]?.exit(pick(2)),
      () => all()[pick(2)]?.exit(1),
      () => all()[pick(2)]?.pause(),
      () => w.engine.destroy(w.engine.workloads()[0]?.id ?? ''),
      () => quietly(w.control[(['stop', 'start', 'start', 'restart'] as const)[pick(4)] ?? 'start']('web')),
      () => (w.switches.diskFull = pick(3) === 0),
      () => (w.engine.silent = pick(2) === 0),
      () => void w.sleep(pick(5000)).then(w.engine.outage()),
    ];
    w.secrets.set('token', 'value 0');
    await w.boot([declared]);
    for (let step = 0; step < 40; step++) {
      await steps[pick(steps.length)]?.();
      await w.pass(pick(4) === 0 ? pick(8000) : pick(600));
    }

    for (const runtime of [w.engine, w.host]) runtime.clearFaults();
    w.switches.diskFull = false;
    await w.pass(400_000);
    const story = `seed ${seed}: ${JSON.stringify(w.control.status())}`;
    assert.equal(w.faults, [], story);
    assert.equal(
      w.notices.filter(({ type }) => type === 'actor.crashed'),
      [],
      story,
    );
    const reason = w.status()?.reason ?? '';
    if (!declared || reason.includes('stopped by the user')) {
      // A create that lands after its application is forgotten is found only while the engine is watched.
      assert.equal(
        all()
          .filter(({ state }) => state !== 'created')
          .map(({ name }) => name),
        [],
        story,
      );
      assert.is(w.state(), declared && 'stopped', story);
    } else if (reason.includes('rolled back')) {
      assert.is(w.state(), 'running', story);
    } else {
      const members = [...declared.containers, ...declared.execs];
      const expected = members.map(({ env }) => ['running', (env[0] as any).value, w.secrets.get('token')]);
      const live = all().filter(({ state }) => state !== 'created');
      assert.equal(
        live.map(({ state, spec }) => [state, spec.env.N, spec.env.TOKEN]),
        expected,
        story,
      );
      assert.equal([w.state(), reason], ['running', ''], story);
    }
    w.kill();
  }
});

test.run();
