import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { PULL } from '../../support/docker-proxy.ts';
import { docker, engine, registry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { device, idler, idsOf, manifest, stage } from '../../support/applications/device.ts';

const test = suite('applications under faults', { needs: ['docker'], timeoutMs: 180_000 });

const retry = { firstMs: 100, longestMs: 500 };

test('pulls that hang hold up no restart, and end at their deadline or for a newer version', async (context) => {
  const { proxy, deploy, declare, untilReason, untilReplaced } = await device(context);
  const pullsOf = (image: string) => proxy.callsTo(PULL).filter(({ url }) => url.includes(image));
  const first = await deploy(manifest('web', [idler()]));
  proxy.hangPulls('slow');
  await declare(manifest('other', [idler({ image: 'localhost:5000/slow-other:1' })]));
  await declare(manifest('web', [idler({ image: 'localhost:5000/slow-next:1' })]));
  for (const name of ['other', 'web']) await untilReason(name, /pulling .*slow.* of .* MB/);

  await docker('kill', first);
  await untilReplaced('web', first);
  assert.equal(
    pullsOf('slow').map(({ closed }) => closed),
    [false, false],
  );

  const last = await deploy(manifest('web', [idler({ image: 'localhost:5000/busybox:2' })]));
  assert.is(await docker('exec', last, 'cat', '/etc/version'), '2');
  await until(() => pullsOf('slow-next')[0]?.closed);

  await declare(manifest('other', [idler({ image: 'localhost:5000/slow-timed:1', imagePullTimeout: '1s' })]));
  await untilReason('other', /timed out after 1 s/);
  await until(() => pullsOf('slow-timed')[0]?.closed);
});

test('with the registry down, a local image is used', async (context) => {
  const { deploy, told } = await device(context);
  await docker('tag', 'busybox', 'localhost:5000/local:latest');
  await registry.stop();
  assert.ok(await deploy(manifest('web', [idler({ image: 'localhost:5000/local' })])));
  assert.match((await told('application.pull-failed'))[0].message, 'using the local copy');
});

test('an outage of the engine is reported once and replaces nothing; a silent stream only delays', async (context) => {
  const { proxy, deploy, untilReason, untilReplaced, statusOf, told } = await device(context, {
    settings: { applications: { retry, listEveryMs: 2000 } },
  });
  const id = await deploy(manifest('web', [idler()]));
  await engine.stop();
  await untilReason('web', /unreachable/);
  assert.is((await statusOf('web'))?.state, 'running');
  await engine.start();
  await untilReason('web', /^$/);
  assert.equal(await idsOf('web', '--all'), [id]);
  assert.equal(
    [(await told('runtime.unreachable')).length, (await told('runtime.reachable')).length],
    [1, 1],
  );

  proxy.silenceEvents();
  await docker('kill', id);
  await untilReplaced('web', id);
});

test('a stop holds across restarts, and a device boots with its source unreachable', async (context) => {
  const applications = ['web', 'idle'].map((name) => ({
    ...manifest(name, [idler()]),
    scheduling: { type: 'AllDevices' },
  }));
  const api = createServer(({ url }, response) =>
    response.end(JSON.stringify(url?.endsWith('/applications') ? applications : [])),
  );
  await once(api.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => api.close());
  const source = `http://127.0.0.1:${(api.address() as AddressInfo).port}/api`;
  const { agent, untilReplaced, untilReason, statusOf } = await device(context, {
    args: ['--source', source],
  });
  const before = await untilReplaced('web', '');
  await agent.run(['stop', 'idle']);

  await agent.kill();
  api.close().closeAllConnections();
  await registry.stop();
  await docker('kill', before);
  await agent.start();
  await untilReplaced('web', before);
  await untilReason('idle', /stopped by the user/);
  await until(async () => (await statusOf('idle'))?.state === 'stopped');
  assert.equal(await idsOf('idle', '--all'), []);

  await agent.run(['start', 'idle']);
  const started = await untilReplaced('idle', '');
  await agent.run(['restart', 'idle']);
  await untilReplaced('idle', started);
});

test('with the disk full, applications stay up and heal, and the store stays whole', async (context) => {
  const disk = tempDir(context);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', disk]);
  context.defer(() => execFileSync('umount', ['--lazy', disk]));
  const { agent, deploy, untilReplaced, statusOf } = await device(context, {
    stateDir: join(disk, 'state'),
    settings: { applications: { retry } },
  });
  const first = await deploy(manifest('web', [idler(stage(1))]));
  const { version } = (await statusOf('web')) ?? {};
  // Returns once the record is stored, so that no write under way frees room later.
  await agent.control.start({ name: 'web' });
  assert.throws(() => writeFileSync(join(disk, 'filler'), Buffer.alloc(2 ** 20)), /ENOSPC/);

  assert.match(await agent.apply(manifest('web', [idler(stage(2))])).then(() => '', String), /space|full/i);
  await docker('kill', first);
  const second = await untilReplaced('web', first);

  await agent.restart();
  await until(async () => (await statusOf('web'))?.state === 'running');
  assert.equal([await idsOf('web'), (await statusOf('web'))?.version], [[second], version]);

  rmSync(join(disk, 'filler'));
  const third = await deploy(manifest('web', [idler(stage(2))]));
  assert.is(await docker('exec', third, 'sh', '-c', 'echo $STAGE'), '2');
});

test.run();
