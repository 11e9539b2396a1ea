import { once } from 'node:events';
import { createServer } from 'node:net';
import * as assert from 'uvu/assert';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { onBench, rejection } from '../../contracts/runtime.ts';
import { docker } from '../../support/rig.ts';
import { dockerSubject, inspected, proxiedBench } from '../../support/runtimes/docker-subject.ts';
import { collect } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite("docker runtime and the engine's ways", { needs: ['docker'] });
const promise = onBench(test, dockerSubject);

test("a registry's trouble is told from its refusal, in either image store's words and for any name", async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const head =
    'failed to resolve reference "r.test/app:1": unexpected status from HEAD request to https://r.test/v2/app/manifests/1';
  const denied = (name) => `pull access denied for ${name}, repository does not exist`;
  const cases = [
    ['r.test/app:1', `${head}: 503 Service Unavailable`, Unavailable],
    ['r.test/app:1', `${head}: 429 Too Many Requests`, Unavailable],
    ['r.test/app:1', `${head}: 401 Unauthorized`, Refused],
    ['r.test/app:1', 'Get "https://r.test/v2/": EOF', Unavailable],
    ['e', 'net/http: TLS handshake timeout', Unavailable],
    ['geofence', denied('geofence'), Refused],
    ['r.test:5000/acme/timeout-svc:2', denied('r.test:5000/acme/timeout-svc'), Refused],
  ] as const;
  for (const [image, said, kind] of cases) {
    proxy.failPulls(said, '', { times: 1 });
    await rejection(bench.runtime.ensureImage({ image, pull: 'always' }), kind, /cannot pull/);
  }
});

test('an image that was built here under a bare name needs no registry, unless the pull is forced', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  proxy.failPulls("pull access denied for alpine, repository does not exist or may require 'docker login'");
  const request = { image: 'alpine:latest', pull: 'always' } as const;
  assert.equal(
    await bench.runtime.ensureImage(request),
    await bench.runtime.ensureImage({ ...request, pull: 'never' }),
  );
  await rejection(bench.runtime.ensureImage({ ...request, forced: true }), Refused, /access denied/);
});

promise("a short name is never taken for the start of an image's id", async ({ runtime }) => {
  const local = (image) => runtime.ensureImage({ image, pull: 'never' });
  const { id } = await local(dockerSubject.image);
  const digits = id.replace('sha256:', '');
  for (const length of [1, 2, 11])
    await rejection(local(digits.slice(0, length)), Refused, /is not on this machine/);
  assert.is((await local(digits.slice(0, 12))).id, id);

  const name = digits.startsWith('db') ? 'cafe' : 'db';
  await docker('tag', id, name);
  assert.is((await local(name).finally(() => docker('rmi', name))).id, id);
});

promise("an executor's unnamed volumes go with it, and its named ones stay", async (bench) => {
  const mounts = [undefined, 'named'].map(
    (source) => ({ type: 'volume', source, target: `/${source}`, readOnly: false }) as const,
  );
  const spec = bench.spec(['true'], { mounts });
  const { id } = await bench.runtime.create({ ...spec, labels: { ...spec.labels, [LABEL.task]: 'task' } });
  assert.is((await inspected(id)).Mounts.length, 2);
  await bench.runtime.remove(id);
  assert.is(await docker('volume', 'ls', '--quiet'), 'named');
});

promise('logs that the driver does not keep are a refusal, and no outage', async (bench) => {
  const { runtime } = bench;
  const { id } = await runtime.create(bench.spec(['true'], { logging: { driver: 'none' } }));
  await runtime.start(id);
  await rejection(collect(runtime.logs(id, {})), Refused, /does not support reading/);
});

test('any value of DOCKER_TLS_VERIFY turns TLS on', async (context) => {
  const firstBytes: number[] = [];
  const server = createServer((socket) =>
    socket.once('data', (bytes) => (firstBytes.push(bytes[0]), socket.destroy())),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const before = process.env;
  context.defer(() => (process.env = before));
  process.env = {
    ...before,
    DOCKER_HOST: `tcp://127.0.0.1:${(server.address() as any).port}`,
    DOCKER_TLS_VERIFY: 'true',
  };
  const runtime = dockerRuntime({ folder: tempDir(context) });
  context.defer(() => runtime.close());
  await rejection(runtime.list({}), Unavailable, /cannot reach Docker/);
  const HANDSHAKE = 0x16;
  assert.equal(firstBytes, [HANDSHAKE]);
});

test.run();
