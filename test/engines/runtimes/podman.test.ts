import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import {
  type LiveSubject,
  liveRuntimeContract,
  onBench,
  rejection,
  runtimeContract,
  SCRIPTS,
} from '../../contracts/runtime.ts';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { importGrpcurl } from '../../support/grpcurl-image.ts';
import { importBusybox, podman, podmanService, startLoginRegistry } from '../../support/rig.ts';
import { dockerSubject } from '../../support/runtimes/docker-subject.ts';
import { checkUnlocking } from '../../support/runtimes/unlocking.ts';
import { collect } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('docker runtime on Podman', {
  needs: ['podman', 'nats', 'grpcurl', 'docker-registry'],
  timeoutMs: 120_000,
});

const subject: LiveSubject = {
  ...dockerSubject,
  setUp(scope) {
    const folder = tempDir(scope);
    return () => dockerRuntime({ host: podmanService.host, folder });
  },
};
const promise = onBench(test, subject);

runtimeContract(test, subject);
liveRuntimeContract(test, subject);

promise('siblings and an executor reach a container by name, and nothing is left', async (bench) => {
  const labels = { ...bench.labels, 'troupe.application': 'site' };
  const on = (alias: string) =>
    ({ labels, network: { kind: 'named', name: `${bench.agent}-net`, labels, aliases: [alias] } }) as const;
  const { id } = await bench.start(subject.server(8080, 'hello'), on('web'));
  const asking = 'until timeout 3 wget -qO- http://web:8080/ 2>/dev/null; do sleep 0.2; done';
  assert.equal(await bench.output(asking, on('client')), ['hello']);
  assert.equal(await bench.output(asking, { peers: [{ id, name: 'web' }] }), ['hello']);

  for (const each of await bench.runtime.list(bench.labels)) await bench.runtime.remove(each.id);
  await bench.runtime.tidy(bench.labels);
  assert.is(await podman('network', 'ls', '--format={{.Name}}'), 'podman');
  assert.not.match(await podman('pod', 'ls', '--format={{.Name}}'), 'service');
});

promise(
  'an executor that is stopped from outside cannot exit with 0, and the agent still asks first',
  async (bench) => {
    const more = { labels: { 'troupe.task': 'work' } };
    const all = await Promise.all(
      [SCRIPTS.idle, SCRIPTS.idle, SCRIPTS.stubborn].map((script) => bench.ready(script, more)),
    );
    await podman('stop', '--time=60', all[0].id);
    await bench.runtime.stop(all[1].id, 60_000);
    await bench.runtime.stop(all[2].id, 100);
    assert.equal(
      await Promise.all(all.map(async ({ id }) => (await bench.runtime.inspect(id))?.exitCode)),
      [137, 0, 137],
    );
  },
);

promise('an exit with 0 after a signal from outside is known for that', async (bench) => {
  const [signalled, finished] = [await bench.ready(SCRIPTS.idle), await bench.start('true')];
  await podman('kill', '--signal=TERM', signalled.id);
  for (const { id } of [signalled, finished]) assert.is((await bench.runtime.wait(id))?.exitCode, 0);
  assert.is(await bench.runtime.wasSignalled?.(signalled.id), true);
  assert.is(await bench.runtime.wasSignalled?.(finished.id), false);
});

promise('an executor gets no memory limit, since a kill for memory would not show', async (bench) => {
  const memoryBytes = 64 * 2 ** 20;
  const run = bench.spec('true', { memoryBytes, labels: { 'troupe.task': 'sort' } });
  await rejection(bench.runtime.create(run), Refused, /an executor cannot have a memory limit/);
  assert.equal(await bench.output('echo limited', { memoryBytes }), ['limited']);
});

promise('a container that is being removed is there or gone, and never an outage', async (bench) => {
  const runtime = bench.runtime as Required<typeof bench.runtime>;
  const failures = new Set<string>();
  for (let round = 0; round < 6; round++) {
    const { id } = await bench.ready(SCRIPTS.stubborn);
    const calls = [
      () => runtime.inspect(id),
      () => runtime.list(bench.labels),
      () => runtime.wait(id),
      () => runtime.usage(id),
      () => runtime.scratchBytes(id),
      () => runtime.probe(id, { kind: 'command', command: ['true'] }, 10_000),
      () => bench.logs(id),
    ];
    let removed = false;
    await Promise.all([
      runtime.remove(id).finally(() => (removed = true)),
      ...calls.map(async (call) => {
        while (!removed) await call().catch((error) => failures.add(error.message));
      }),
    ]);
  }
  assert.equal([...failures], []);
});

test('doctor says what does not work on this version', async () => {
  const { stdout } = await troupe(['doctor'], { env: { DOCKER_HOST: podmanService.host } });
  assert.match(stdout, /docker +warn +the engine answers; Podman before version 5/);
});

promise(
  'an image is pulled with a login, kept, and stands in for a registry that is away',
  async (bench, context) => {
    const { runtime } = bench;
    const guarded = await startLoginRegistry(context);
    const { address, username, password } = guarded;
    const request = { image: `${address}/own:1`, pull: 'always', auth: { username, password } } as const;
    await importBusybox(request.image, { changes: ['VOLUME /data'] }, podman);
    await podman('push', `--creds=${username}:${password}`, request.image);
    await podman('rmi', request.image);
    await rejection(runtime.ensureImage({ ...request, auth: undefined }), Refused, /authentication required/);
    const { id, pulled } = await runtime.ensureImage(request);
    assert.ok(pulled);
    await guarded.kill();
    assert.match((await runtime.ensureImage(request)).pullFailure ?? '', 'connection refused');
    await runtime.keepImages?.('owner', [id]);
    assert.is(await runtime.removeImage(id), false);
    await runtime.keepImages?.('owner', []);
    assert.is(await runtime.removeImage(id), true);
  },
);

promise('a workload has its files, is measured, takes commands and can be attached to', async (bench) => {
  const runtime = bench.runtime as Required<typeof bench.runtime>;
  const files = [{ path: '/etc/key', contents: Buffer.from('key\n') }];
  const { id } = await bench.start(['sh'], { files, interactive: true });
  const over = new AbortController();
  assert.ok((await runtime.usage(id))?.memoryBytes);
  const request = { command: ['sh', '-c', 'cat; exit 3'], input: Readable.from([Buffer.from('in')]) };
  const output = await collect((await runtime.exec(id, request, over.signal)).output);
  assert.equal(output, [{ stream: 'stdout', bytes: Buffer.from('in') }, { exitCode: 3 }]);
  const terminal = await runtime.attach(id, over.signal);
  terminal.write('cat /etc/key; exit\n');
  assert.equal(await collect(terminal.lines), ['key']);
  over.abort();
});

promise('an image is built', async (bench, context) => {
  const folder = tempDir(context, { Dockerfile: 'FROM busybox\nCOPY word /\n', word: 'built' });
  const build = { context: folder } as any;
  const { id: image } = await bench.runtime.ensureImage({ image: 'made:1', pull: 'always', build });
  assert.equal(await bench.output('cat /word', { image }), ['built']);
});

promise('an agent that is not root removes what a container made', (bench) =>
  checkUnlocking(bench, podmanService.socketPath),
);

test('an agent runs an executor that calls it over gRPC', async (context) => {
  await importGrpcurl('docker.io/fullstorydev/grpcurl:latest-alpine', podman);
  const settings = { pipelines: { stopGraceMs: 500 } };
  const agent = await startTestAgent(context, { env: { DOCKER_HOST: podmanService.host }, settings });
  await agent.apply(readFileSync(new URL('../../../examples/grpc-executor.yaml', import.meta.url), 'utf8'));
  await agent.drop('shout/drop', 'hello');
  await until(async () => (await agent.results('shout/upper/loud')).length > 0, { timeoutMs: 60_000 });
  assert.equal(await agent.results('shout/upper/loud'), ['HELLO']);
});

test.run();
