import { createRequire } from 'node:module';
import { getHeapSpaceStatistics } from 'node:v8';
import * as assert from 'uvu/assert';
import { trimHeapWhenIdle } from '../../../adapters/heap/index.ts';
import { loadClient } from '../../../adapters/runtimes/docker/client/client.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('footprint');

test('the heap that a burst of work grew is given back', async (context) => {
  const youngMb = () =>
    (getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')?.space_size ?? 0) /
    2 ** 20;
  const kept: object[] = [];
  while (youngMb() < 16) kept.push(Array.from({ length: 10_000 }, (_, index) => ({ index })));
  kept.length = 0;

  const over = new AbortController();
  context.defer(() => over.abort());
  trimHeapWhenIdle(over.signal, 100);
  await until(() => youngMb() < 4, { intervalMs: 300, timeoutMs: 6000 });
});

test('the Docker client loads no gRPC and no SSH library', async () => {
  const loaded = (name: string) =>
    Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes(`/node_modules/${name}/`));
  (await loadClient({ host: 'ssh://someone@device.test' }))();
  assert.equal([loaded('dockerode'), loaded('@grpc/grpc-js'), loaded('ssh2')], [true, false, false]);
});

test.run();
