import * as assert from 'uvu/assert';
import { troupe } from '../../support/agent.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the demo beside a Docker engine', { needs: ['docker', 'nats'], timeoutMs: 180_000 });

test('kills a real container, and leaves no container or network', async () => {
  const since = String(Math.floor(Date.now() / 1000));
  const { code, stdout, stderr } = await troupe(['demo']);
  assert.is(code, 0, stdout + stderr);
  assert.match(stdout, /uses Docker[^]*value\.txt → 5 × value[^]*sha256:/);
  const killed = /Killed container (\w+)/.exec(stdout)?.[1];
  const until = String(Math.ceil(Date.now() / 1000));
  assert.match(
    await docker('events', '--since', since, '--until', until, '--filter', `container=${killed}`),
    /container die .*exitCode=137/,
  );
  assert.is(await docker('ps', '--all', '--quiet'), '');
  assert.is(await docker('network', 'ls', '--quiet', '--filter', 'label=troupe.agent'), '');
});

test('uses the host, and says why, when its image cannot be had', async () => {
  await docker('rmi', 'busybox:latest');
  const { code, stdout, stderr } = await troupe(['demo']);
  assert.is(code, 0, stdout + stderr);
  assert.match(stdout, /uses the process runtime.*busybox:latest cannot be had/);
});

test.run();
