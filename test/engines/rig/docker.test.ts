import { rejects } from 'node:assert/strict';
import * as assert from 'uvu/assert';
import {
  docker,
  engine,
  importBusybox,
  registry,
  runProgram,
  startLoginRegistry,
} from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';

const test = suite("the rig's Docker engine", { needs: ['docker'], timeoutMs: 180_000 });

test('starts with two images, and two more that wait in the registry', async () => {
  const images = await docker('images', '--format', '{{.Repository}}:{{.Tag}}');
  assert.equal(images.split('\n').sort(), ['alpine:latest', 'busybox:latest']);
  for (const version of ['1', '2']) {
    assert.is(
      await docker('run', '--rm', `${registry.address}/busybox:${version}`, 'cat', '/etc/version'),
      version,
    );
  }
});

test('keeps containers running while it is stopped or killed', async () => {
  const id = await docker('run', '--detach', 'busybox', 'sleep', '600');
  const processOf = () => docker('inspect', '--format', '{{.State.Status}} {{.State.Pid}}', id);
  const before = await processOf();
  for (const end of ['stop', 'kill'] as const) {
    await engine[end]();
    await rejects(docker('ps'));
    await engine.start();
    assert.is(await processOf(), before);
  }
});

test('cannot pull while the registry is down', async () => {
  await registry.kill();
  await rejects(docker('pull', `${registry.address}/busybox:1`), /refused/);
});

test('is whole again for the next test', async () => {
  assert.match(await docker('pull', `${registry.address}/busybox:1`), 'busybox:1');
});

test('pulls from the guarded registry only after a login', async (context) => {
  const { address, username, password } = await startLoginRegistry(context);
  await rejects(docker('pull', `${address}/busybox:2`), /no basic auth credentials/);
  await runProgram(
    'docker',
    ['--host', engine.host, 'login', '-u', username, '--password-stdin', address],
    password,
  );
  assert.match(await docker('pull', `${address}/busybox:2`), 'busybox:2');
});

test('runs an image that a test made', async () => {
  const files = { 'bin/hostname': '#!/bin/sh\necho made by "$(id -u)"' };
  await importBusybox('own:1', { files, changes: ['USER 1000', 'CMD ["hostname"]'] });
  assert.is(await docker('run', '--rm', 'own:1'), 'made by 1000');
});

test.run();
