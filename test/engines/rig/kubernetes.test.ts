import * as assert from 'uvu/assert';
import { cluster, kubectl } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite("the rig's Kubernetes", { needs: ['kubernetes'], timeoutMs: 240_000 });

const runPod = (name: string, script: string) =>
  kubectl(
    'run',
    name,
    '--image=busybox',
    '--image-pull-policy=Never',
    '--restart=Never',
    '--',
    'sh',
    '-c',
    script,
  );
const patiently = { timeoutMs: 180_000, intervalMs: 500 };

test('a Pod runs, and reaches another by the name of its Service', async () => {
  await runPod('server', 'echo hello > /tmp/index.html; httpd -f -p 80 -h /tmp');
  await kubectl('expose', 'pod/server', '--port=80');
  await runPod('client', 'until timeout 3 wget -q -O - http://server 2>/dev/null; do sleep 1; done');

  const phase = () => kubectl('get', 'pod/client', '--output=jsonpath={.status.phase}');
  await until(async () => (await phase()) === 'Succeeded', { what: 'the client to succeed', ...patiently });
  assert.is(await kubectl('logs', 'client'), 'hello');
});

test('objects outlive a crash of the API server', async () => {
  await kubectl('create', 'configmap', 'kept', '--from-literal=word=hello');
  await cluster.apiServer.restart();
  assert.is(await kubectl('get', 'configmap/kept', '--output=jsonpath={.data.word}'), 'hello');
});

test.run();
