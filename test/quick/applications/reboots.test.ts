import * as assert from 'uvu/assert';
import type { ApplicationSpec } from '../../../machines/applications/spec.ts';
import { application, container, exec, web, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('reboots');

type World = ReturnType<typeof world>;

async function reboot(w: World, spec: ApplicationSpec, exitCode: number): Promise<void> {
  w.kill();
  for (const workload of [...w.engine.running(), ...w.host.running()]) workload.exit(exitCode);
  w.deps.environment.bootId += '+';
  await w.boot([spec]);
}

for (const name of ['always', 'unless-stopped', 'on-failure', 'no'] as const) {
  test(`under ${name}, what ran before a reboot runs after it, and that is no crash`, async (context) => {
    const w = world(context);
    const restartPolicy = { name, ...(name === 'on-failure' && { maximumRetryCount: 1 }) };
    const spec = application({
      containers: [container('main', { restartPolicy })],
      execs: [exec('kiosk', { restartPolicy })],
    });
    await w.boot([spec]);
    for (const exitCode of [0, 143, 137, 255]) {
      await reboot(w, spec, exitCode);
      assert.equal([w.state(), w.engine.running().length, w.host.running().length], ['running', 1, 1]);
    }
    assert.equal([w.told('crashed'), w.told('exited'), w.status()?.restarts], [[], [], 0]);
    assert.is(w.told('interrupted').length, 8, 'each of the two says so at each reboot');
  });
}

test('a reboot fails no trial', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const next = web({ args: ['next'], restartPolicy: { name: 'no' } }, { rollback: true });
  await w.declare(next);
  await reboot(w, next, 255);
  await w.pass(10_000);
  assert.equal([w.live().spec.args, w.told('rolled-back')], [['next'], []]);
});

test('what ended by itself stays down, and what the shutdown stopped first comes back', async (context) => {
  const w = world(context);
  const names = ['done', 'failed', 'terminated', 'stopped'];
  const spec = application({
    containers: names.map((name) => container(name, { restartPolicy: { name: 'no' } })),
  });
  await w.boot([spec]);
  w.live('stopped').details = { stoppedFromOutside: true };
  for (const [index, exitCode] of [0, 1, 143, 0].entries()) await w.crash(names[index], exitCode);
  await w.boot([spec]);
  assert.equal(w.engine.running(), []);
  await reboot(w, spec, 0);
  assert.equal(
    w.engine.running().map(({ labels }) => labels['troupe.container']),
    ['terminated', 'stopped'],
  );
});

test("a workload on another machine outlives the agent's reboot, and its end is its own", async (context) => {
  const w = world(context);
  const spec = web({ restartPolicy: { name: 'on-failure' } });
  await w.boot([spec]);
  w.deps.environment.bootId = 'second';
  await w.boot([spec]);
  await w.crash('main', 0);
  await w.boot([spec]);
  assert.equal([w.state(), w.starts()], ['exited', 1]);
});

test.run();
